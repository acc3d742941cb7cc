#pragma once

// Shared by the ops on datasets and on iterators.

#include "ops/common.h"
#include "runtime/data/dataset.h"

// The attrs that describe a dataset's elements, for signatures.
#define FLOWSTONE_STRUCTURE "output_types: list(type); output_shapes: list(shape)"

namespace flowstone::data {

// From a node's attrs. Empty if it has none.
Structure structure_of(const Node& node);

// The inputs that make up the argument with this name, retained.
Element inputs_named(const KernelContext& k, std::string_view name);

Closure closure_of(const KernelContext& k, std::string_view function = "f",
                   std::string_view captured = "other_arguments");

}  // namespace flowstone::data
