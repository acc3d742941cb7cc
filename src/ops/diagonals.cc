// Ops that read or write the main diagonal of the last two axes.

#include <algorithm>

#include "ops/views.h"

namespace flowstone {
namespace {

Shape diagonal_shape(const Shape& matrices) {
  const int64_t rows = matrices.dim(-2);
  const int64_t columns = matrices.dim(-1);
  // kUnknown is the least of all, but nothing is shorter than 0.
  return matrices.slice(0, -2) + Shape{rows == 0 || columns == 0 ? 0 : std::min(rows, columns)};
}

View diagonal_of(const Tensor& matrices) {
  View diagonal(matrices);
  diagonal.dims = diagonal_shape(matrices.shape()).dims();
  diagonal.strides.pop_back();
  diagonal.strides.back() += 1;
  return diagonal;
}

void diag_rule(ShapeContext& c) {
  const Shape& diagonal = c.with_rank_at_least(0, 1);
  c.set_output(0, diagonal + diagonal.slice(-1));
}

void diag_kernel(KernelContext& k) {
  insert(k, k.input(0), diagonal_of(allocate_zeros(k, k.output_shape())));
}

void diag_part_kernel(KernelContext& k) {
  k.set_output(0, extract(k, k.input(0), diagonal_of(k.input(0)), k.output_shape()));
}

void set_diag_rule(ShapeContext& c) {
  const Shape& matrices = c.with_rank_at_least(0, 2);
  const Shape diagonal = merge(diagonal_shape(matrices), c.with_rank_at_least(1, 1));
  c.set_output(0, merge(matrices, diagonal.slice(0, -1) + Shape::of_rank(2)));
}

void set_diag_kernel(KernelContext& k) {
  const Tensor& out = k.allocate();
  insert(k, k.input(0), out);
  insert(k, k.input(1), diagonal_of(out));
}

void set_diag_gradient(GradientContext& g) {
  const Term grad = g.grad();
  if (g.needs(0)) g.set(0, g.op("MatrixSetDiag", {grad, zeros_like(g.input(1))}));
  if (g.needs(1)) g.set(1, g.op("MatrixDiagPart", {grad}));
}

const OpDef kOps[] = {
    {.signature = "MatrixDiag(diagonal: T) -> (output: T); T: type",
     .shape = diag_rule,
     .gradient = [](GradientContext& g) { g.set(0, g.op("MatrixDiagPart", {g.grad()})); },
     .kernel = diag_kernel},
    {.signature = "MatrixDiagPart(input: T) -> (diagonal: T); T: type",
     .shape = [](ShapeContext& c) { c.set_output(0, diagonal_shape(c.with_rank_at_least(0, 2))); },
     .gradient =
         [](GradientContext& g) {
           g.set(0, g.op("MatrixSetDiag", {zeros_like(g.input(0)), g.grad()}));
         },
     .kernel = diag_part_kernel,
     .rearranges = true},
    {.signature = "MatrixSetDiag(input: T, diagonal: T) -> (output: T); T: type",
     .shape = set_diag_rule,
     .gradient = set_diag_gradient,
     .kernel = set_diag_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
