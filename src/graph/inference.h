#pragma once

#include <span>

#include "backend/scalar_program.h"
#include "graph/shape_context.h"

// What can be learnt of a node's outputs from what is known of its inputs. Graphs use this when a
// node is made, plans when feeds are known, and the executor on the real shapes.

namespace flowstone {

using InputInfos = SmallVector<const TensorInfo*, 8>;

// The node's outputs with their dtypes and nothing else.
std::vector<TensorInfo> blank_outputs(const Node& node);

// Runs the op's shape rule. Its errors are given the inputs' shapes.
void apply_shape_rule(ShapeContext& context);

// Gives resource outputs what is known of the tensors behind input 0, unless they have their own.
void pass_held_info(const InputInfos& inputs, std::span<TensorInfo> outputs);

bool runs_as_map(const ShapeContext& context);
Expr apply_map(const Node& node, std::span<const Expr> inputs);

struct FoldLimit {
  int64_t elements;         // of each output
  bool needs_known_shapes;  // or may the op be run to find them, as Unique must be
};

// Computes the outputs' values, whole or in part, if the inputs and the limit allow it. An op that
// fails is left to fail when it runs.
void fold_outputs(const Node& node, const InputInfos& inputs, std::span<TensorInfo> outputs,
                  FoldLimit limit);

}  // namespace flowstone
