#pragma once

// Shared by the families of arithmetic ops.

#include "ops/common.h"

namespace flowstone::math {

// The maps of ops that are one scalar step.
template <ScalarOp kOp>
void unary_map(MapContext& m) {
  m.set(apply(kOp, m[0]));
}
template <ScalarOp kOp>
void binary_map(MapContext& m) {
  m.set(apply(kOp, m[0], m[1]));
}

// Whether maps can compute in this type.
bool is_computable(DType dtype);

// For host loops: the element of a tensor shaped `from` that broadcasts to element `i` of `to`.
int64_t broadcast_source(const Shape& from, const Shape& to, int64_t i);

// Adds the node type(x, rest...).
template <class... Terms>
Term call(std::string_view type, Term x, Terms... rest) {
  return x.builder->op(type, {x, rest...});
}

// Selections in which all three operands broadcast. What is not selected, even NaN, has no effect.
Term choose(Term condition, Term a, Term b);
Term zero_unless(Term condition, Term x);
Term zero_where(Term condition, Term x);

// Sums the gradient `dense` down to the shape of `x`, which was broadcast to it.
Term sum_to_shape_of(Term x, Term dense);

// Whether this Sqrt or Pow is the last step of tf.norm. A norm has the subgradient 0 at the origin,
// where the chain rule gives 0 * inf.
bool is_root_of_norm(const Node& node);
// Whether this Pow gives the terms that such a root sums.
bool is_power_in_norm(const Node& node);

}  // namespace flowstone::math
