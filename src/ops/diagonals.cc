// Ops that read or write the main diagonal of the last two axes, or of a whole tensor.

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

// Diag and DiagPart see a tensor of shape s + s as one square matrix.
View whole_diagonal_of(const Tensor& square, int64_t side) {
  return diagonal_of(square.reshaped({side, side}));
}

void whole_diag_rule(ShapeContext& c) { c.set_output(0, c.with_rank_at_least(0, 1) + c.input(0)); }

void whole_diag_kernel(KernelContext& k) {
  const int64_t side = k.input(0).size();
  insert(k, k.input(0).reshaped({side}),
         whole_diagonal_of(allocate_zeros(k, k.output_shape()), side));
}

void whole_diag_part_rule(ShapeContext& c) {
  const Shape& square = c.with_rank_at_least(0, 2);
  if (!square.has_rank()) return;
  require(square.rank() % 2 == 0, "the input must have an even rank, not {}", square.rank());
  c.set_output(0, merge(square.slice(0, square.rank() / 2), square.slice(square.rank() / 2)));
}

void whole_diag_part_kernel(KernelContext& k) {
  const Shape& shape = k.output_shape();
  k.set_output(0, extract(k, k.input(0), whole_diagonal_of(k.input(0), shape.size()), shape));
}

const OpDef kOps[] = {
    {.signature = "Diag(diagonal: T) -> (output: T); T: number",
     .shape = whole_diag_rule,
     .gradient = [](GradientContext& g) { g.set(0, g.op("DiagPart", {g.grad()})); },
     .kernel = whole_diag_kernel,
     .runs_on_device = true},
    {.signature = "DiagPart(input: T) -> (diagonal: T); T: number",
     .shape = whole_diag_part_rule,
     .gradient = [](GradientContext& g) { g.set(0, g.op("Diag", {g.grad()})); },
     .kernel = whole_diag_part_kernel,
     .runs_on_device = true},
    {.signature = "MatrixDiag(diagonal: T) -> (output: T); T: type",
     .shape = diag_rule,
     .gradient = [](GradientContext& g) { g.set(0, g.op("MatrixDiagPart", {g.grad()})); },
     .kernel = diag_kernel,
     .runs_on_device = true},
    {.signature = "MatrixDiagPart(input: T) -> (diagonal: T); T: type",
     .shape = [](ShapeContext& c) { c.set_output(0, diagonal_shape(c.with_rank_at_least(0, 2))); },
     .gradient =
         [](GradientContext& g) {
           g.set(0, g.op("MatrixSetDiag", {zeros_like(g.input(0)), g.grad()}));
         },
     .kernel = diag_part_kernel,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "MatrixSetDiag(input: T, diagonal: T) -> (output: T); T: type",
     .shape = set_diag_rule,
     .gradient = set_diag_gradient,
     .kernel = set_diag_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
