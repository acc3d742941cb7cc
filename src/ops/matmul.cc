// Products of matrices and of batches of them.

#include "graph/row_context.h"
#include "ops/math_support.h"

namespace flowstone::math {
namespace {

// The two attrs that ask for transposed operands.
using FlagNames = std::array<const char*, 2>;
constexpr FlagNames kTransposeFlags = {"transpose_a", "transpose_b"};
constexpr FlagNames kAdjointFlags = {"adj_x", "adj_y"};

// The last two axes of the product.
Shape matrix_shape(const ShapeContext& c, const FlagNames& flags) {
  const bool transpose_a = c.attr(flags[0]).as_bool();
  const bool transpose_b = c.attr(flags[1]).as_bool();
  const Shape& a = c.with_rank_at_least(0, 2);
  const Shape& b = c.with_rank_at_least(1, 2);
  const int64_t columns = a.dim(transpose_a ? -2 : -1);
  const int64_t rows = b.dim(transpose_b ? -1 : -2);
  require(columns == rows || columns == kUnknown || rows == kUnknown,
          "the inner dimensions must be equal, but are {} and {}", columns, rows);
  return {a.dim(transpose_a ? -1 : -2), b.dim(transpose_b ? -2 : -1)};
}

void matmul_shape(ShapeContext& c) {
  c.with_rank(0, 2);
  c.with_rank(1, 2);
  c.set_output(0, matrix_shape(c, kTransposeFlags));
}

template <Shape (*kJoinBatches)(const Shape&, const Shape&)>
void batch_shape(ShapeContext& c) {
  const Shape matrix = matrix_shape(c, kAdjointFlags);
  c.set_output(0, kJoinBatches(c.input(0).slice(0, -2), c.input(1).slice(0, -2)) + matrix);
}

template <const FlagNames& kFlags>
double product_flops(const ShapeContext& c) {
  const int64_t depth = c.input(0).dim(c.attr(kFlags[0]).as_bool() ? -2 : -1);
  return 2 * static_cast<double>(depth) * static_cast<double>(c.output(0).size());
}

void multiply(KernelContext& k, const Tensor& a, const Tensor& b, const FlagNames& flags) {
  k.backend().matmul(a, k.attr(flags[0]).as_bool(), b, k.attr(flags[1]).as_bool(), k.allocate(),
                     k.epilogue());
}

void batch_kernel(KernelContext& k) { multiply(k, k.input(0), k.input(1), kAdjointFlags); }

// Its sparsity attrs are only hints.
void sparse_kernel(KernelContext& k) {
  multiply(k, k.cast(k.input(0), DType::kFloat32), k.cast(k.input(1), DType::kFloat32),
           kTransposeFlags);
}

// The gradient of input i, with the product's batch axes. No operand is transposed in memory.
Term operand_gradient(GradientContext& g, int i, const FlagNames& flags) {
  const auto product = [&](Term a, bool transpose_a, Term b, bool transpose_b) {
    return g.op(g.forward().type(), {a, b}, {{flags[0], transpose_a}, {flags[1], transpose_b}});
  };
  const bool transpose_a = g.attr(flags[0]).as_bool();
  const bool transpose_b = g.attr(flags[1]).as_bool();
  if (i == 0) {
    return transpose_a ? product(g.input(1), transpose_b, g.grad(), true)
                       : product(g.grad(), false, g.input(1), !transpose_b);
  }
  return transpose_b ? product(g.grad(), true, g.input(0), transpose_a)
                     : product(g.input(0), !transpose_a, g.grad(), false);
}

void matmul_gradient(GradientContext& g) {
  for (const int i : {0, 1}) {
    // SparseMatMul gives float32 for bfloat16 operands.
    if (g.needs(i)) g.set(i, cast(operand_gradient(g, i, kTransposeFlags), g.input(i).dtype()));
  }
}

void batch_gradient(GradientContext& g) {
  for (const int i : {0, 1}) {
    if (g.needs(i)) g.set(i, sum_to_shape_of(g.input(i), operand_gradient(g, i, kAdjointFlags)));
  }
}

// Blocks that each read larger weights are slower than threads that share them out.
constexpr int64_t kMostBlockWeights = 1 << 17;
// Larger partial sums would take as much memory as their operands.
constexpr int64_t kMostSummedElements = 4096;

bool sums_rows(const ShapeContext& c) {
  const int64_t depth = c.input(0).dim(0);
  return c.attr("transpose_a").as_bool() && !c.attr("transpose_b").as_bool() &&
         (depth == kUnknown || depth > RowUse::kSummedRows) && c.output(0).is_known() &&
         c.output(0).size() <= kMostSummedElements;
}

void matmul_rows(RowContext& c) {
  if (c.dtype(0) != DType::kFloat32 && c.dtype(0) != DType::kFloat64) return;
  if (sums_rows(c)) {
    c.cut(0, 2);
    c.use.kind = RowUse::Kind::kProductSum;
  } else if (!c.attr("transpose_a").as_bool() && c.input(1).size() <= kMostBlockWeights) {
    c.cut(0);
    c.use.multiplies = true;
  }
}

void batch_rows(RowContext& c) {
  if (c.input(0).rank() > 2 && c.input(0).slice(0, -2) == c.input(1).slice(0, -2)) c.cut(0, 2);
}

const OpDef kOps[] = {
    {.signature = "MatMul(a: T, b: T) -> (product: T); transpose_a: bool = false; "
                  "transpose_b: bool = false; T: {floating, complex, index}",
     .shape = matmul_shape,
     .gradient = matmul_gradient,
     .kernel = [](KernelContext& k) { multiply(k, k.input(0), k.input(1), kTransposeFlags); },
     .rows = matmul_rows,
     .flops = product_flops<kTransposeFlags>,
     .takes_epilogue = always,
     .runs_on_device = true},
    {.signature = "SparseMatMul(a: Ta, b: Tb) -> (product: float32); transpose_a: bool = false; "
                  "transpose_b: bool = false; a_is_sparse: bool = false; "
                  "b_is_sparse: bool = false; Ta: {float32, bfloat16} = float32; "
                  "Tb: {float32, bfloat16} = float32",
     .shape = matmul_shape,
     .gradient = matmul_gradient,
     .kernel = sparse_kernel,
     .flops = product_flops<kTransposeFlags>,
     .runs_on_device = true},
    {.signature = "BatchMatMul(x: T, y: T) -> (output: T); T: {floating, complex, index}; "
                  "adj_x: bool = false; adj_y: bool = false",
     .shape = batch_shape<merge>,
     .gradient = batch_gradient,
     .kernel = batch_kernel,
     .rows = batch_rows,
     .flops = product_flops<kAdjointFlags>,
     .takes_epilogue = always,
     .runs_on_device = true},
    {.signature = "BatchMatMulV2(x: T, y: T) -> (output: T); T: {floating, complex, index}; "
                  "adj_x: bool = false; adj_y: bool = false",
     .shape = batch_shape<broadcast>,
     .gradient = batch_gradient,
     .kernel = batch_kernel,
     .rows = batch_rows,
     .flops = product_flops<kAdjointFlags>,
     .takes_epilogue = always,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
