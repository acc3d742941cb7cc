#pragma once

#include "graph/graph.h"

// The parts of a while loop, in the order in which they are built. Each takes a site whose context
// is the loop. More variables can be added at any time, also to a loop that is finished.

namespace flowstone {

// Returns the variable as the condition sees it. `shape` must hold in every iteration. Only here
// do the site's control inputs count, and they come from outside the loop.
Output add_loop_variable(Graph& graph, const Site& site, Output initial, const Shape& shape);

void set_loop_condition(Graph& graph, const Site& site, Output condition);

// Returns the variable as the body sees it.
Output enter_loop_body(Graph& graph, const Site& site, Output variable);

// Gives the variable its next value, and returns its value after the loop.
Output close_loop_variable(Graph& graph, const Site& site, Output variable, Output next);

// The value of a loop variable after its loop.
Output exit_of(Graph& graph, const Site& site, Output variable);

}  // namespace flowstone
