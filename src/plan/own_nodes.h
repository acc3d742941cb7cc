#pragma once

#include "graph/op.h"
#include "plan/plan.h"

// Nodes that a plan makes for itself. Errors and profiles attribute them to `original`.

namespace flowstone {

// One use of an elementwise op on inputs of one type.
const Node& add_elementwise_node(Plan& plan, const Node& original, std::string_view type,
                                 DType dtype, int num_inputs);

// The original with another type for its one output.
const Node& add_retyped_node(Plan& plan, const Node& original, DType dtype);

// The original with another shape rule and, unless that is null, another kernel.
const Node& add_variant_node(Plan& plan, const Node& original, void (*shape)(ShapeContext&),
                             void (*kernel)(KernelContext&) = nullptr);

}  // namespace flowstone
