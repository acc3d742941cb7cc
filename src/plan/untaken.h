#pragma once

#include "core/function_ref.h"
#include "plan/guards.h"
#include "plan/subgraph.h"

namespace flowstone {

// The branches that a fetch needs, outermost first, and last the fetch's own guard. `guard_of`
// takes a tensor, or a node as a target.
std::vector<Plan::Need> needs_of(Output fetch, const Subgraph& subgraph, const Guards& guards,
                                 FunctionRef<int(Output)> guard_of);

}  // namespace flowstone
