#pragma once

#include <string>

#include "graph/graph.h"

namespace flowstone {

// Equal graphs give equal bytes. `add_shapes` gives each node the attr _output_shapes.
std::string serialize_graph_def(const Graph& graph, bool add_shapes = false);

std::string serialize_node_def(const Node& node);

}  // namespace flowstone
