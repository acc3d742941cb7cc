#pragma once

#include "graph/op.h"
#include "plan/plan.h"

// Nodes that a plan makes for itself. Errors and profiles attribute them to `original`.

namespace flowstone {

// An op on these slots. It has one output of type T, and no attrs but those that its inputs settle.
const Node& add_node(Plan& plan, const Node& original, std::string_view type, const Ids& inputs);

// The original with another shape rule and, unless that is null, another kernel.
const Node& add_variant_node(Plan& plan, const Node& original, void (*shape)(ShapeContext&),
                             void (*kernel)(KernelContext&) = nullptr);

}  // namespace flowstone
