#include "autodiff/branches.h"

#include "autodiff/accumulate.h"

namespace flowstone {
namespace {

Gradient zeros_on_side(GradientContext& g, int side, const Gradient& like) {
  if (g.input(0).dtype() == DType::kVariant) {
    return {zeros_like(g.outputs("Switch", {g.input(0), g.input(1)})[side]), {}, {}};
  }
  const DType shape_dtype = like.dense_shape ? like.dense_shape.dtype() : DType::kInt32;
  const Term shape = g.outputs("Switch", {shape_of(g.input(0), shape_dtype), g.input(1)})[side];
  const DType dtype = like.values.dtype();
  if (!like.is_sparse())
    return {g.op("Fill", {shape, g.constant(Tensor::zeros(dtype, {}))}), {}, {}};
  Gradient none = no_slices(g, dtype, shape, like.indices.dtype());
  none.indices = g.outputs("Switch", {g.term(none.indices), g.input(1)})[side];
  return none;
}

}  // namespace

void switch_gradient(GradientContext& g) {
  std::array<Gradient, 2> sides = {g.incoming(0), g.incoming(1)};
  for (int side = 0; side < 2; ++side) {
    if (!sides[side]) sides[side] = zeros_on_side(g, side, sides[1 - side]);
  }
  const auto merged = [&](Output a, Output b) -> Output {
    return g.op("Merge", {g.term(a), cast(g.term(b), a.dtype())});
  };
  if (!sides[0].is_sparse() || !sides[1].is_sparse()) {
    const Term if_false = to_dense(g, sides[0]);
    g.set(0, g.term(merged(if_false, to_dense(g, sides[1]))));
    return;
  }
  g.set(0, Gradient{merged(sides[0].values, sides[1].values),
                    merged(sides[0].indices, sides[1].indices), shape_of(g.input(0))});
}

void merge_gradient(GradientContext& g, int input) {
  const Term was_alive = g.op("Equal", {g.output(1), g.integer(input)});
  Gradient gradient = g.incoming(0);
  for (Output* part : {&gradient.values, &gradient.indices, &gradient.dense_shape}) {
    if (*part) *part = g.outputs("Switch", {g.term(*part), was_alive})[1];
  }
  g.set(input, gradient);
}

}  // namespace flowstone
