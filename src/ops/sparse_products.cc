// Sums of chosen rows of a dense tensor: the sparse matrix product, and sparse segment reductions.

#include "backend/arithmetic_type.h"
#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

Tensor product(KernelContext& k, const Ints& rows, const Ints& columns, const Tensor& weights,
               const Tensor& x, int64_t height) {
  if (!is_floating(x.dtype()) && !is_integer(x.dtype())) {
    fail(Code::kUnimplemented, "sparse products are not supported for {}", x.dtype());
  }
  const DType wide = is_floating(x.dtype()) ? arithmetic_type(x.dtype()) : DType::kInt64;
  Tensor result = k.temporary(wide, Shape{height} + x.shape().slice(1));
  k.backend().sparse_product(rows, columns, weights ? k.cast(weights, wide) : weights,
                             k.cast(x, wide), result);
  return k.cast(result, x.dtype());
}

// Column `column` of a matrix of indices, or all of a vector, each checked to be below `limit`.
Ints checked(const Tensor& given, int column, int64_t limit, std::string_view name) {
  const Tensor indices = given.on_host();
  const int64_t step = indices.rank() == 2 ? 2 : 1;
  const bool is_wide = indices.dtype() == DType::kInt64;
  Ints result(indices.dim(0));
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const int64_t at = i * step + column;
    result[i] = is_wide ? indices.data<int64_t>()[at] : indices.data<int32_t>()[at];
    require(result[i] >= 0 && result[i] < limit, "{}[{}] = {} is out of range [0, {})", name, i,
            result[i], limit);
  }
  return result;
}

void matmul_shape(ShapeContext& c) {
  const int64_t rank = check_parts(c, 0);
  require(rank == 2 || rank == kUnknown, "the sparse operand must be a matrix, not of rank {}",
          rank);
  const Shape a = merge(c.as_shape(2), Shape::of_rank(2));
  const Shape b = c.with_rank(3, 2);
  const int a_row = c.attr("adjoint_a").as_bool() ? 1 : 0;
  const int b_row = c.attr("adjoint_b").as_bool() ? 1 : 0;
  require(Shape{a[1 - a_row]}.is_compatible_with({b[b_row]}),
          "cannot multiply {} by {}: the inner sizes are {} and {}", a, b, a[1 - a_row], b[b_row]);
  c.set_output(0, {a[a_row], b[1 - b_row]});
}

void matmul_kernel(KernelContext& k) {
  const Shape a = to_shape(k.input(2).on_host());
  const Ints indices[] = {checked(k.input(0), 0, a[0], "the row of indices"),
                          checked(k.input(0), 1, a[1], "the column of indices")};
  const int row = k.attr("adjoint_a").as_bool() ? 1 : 0;
  const Tensor b = k.attr("adjoint_b").as_bool() ? k.transposed(k.input(3), {1, 0}) : k.input(3);
  k.set_output(0, product(k, indices[row], indices[1 - row], k.input(1), b, a[row]));
}

void matmul_gradient(GradientContext& g) {
  const bool adjoint_a = g.attr("adjoint_a").as_bool();
  const auto as_b = [&](Term x) {
    return g.attr("adjoint_b").as_bool() ? call("Transpose", x, g.ints({1, 0})) : x;
  };
  if (g.needs(1)) {
    const Term rows = gather(g.input(0), g.integer(adjoint_a ? 1 : 0), 1);
    const Term columns = gather(g.input(0), g.integer(adjoint_a ? 0 : 1), 1);
    g.set(1, reduce_sum(gather(g.grad(), rows) * gather(as_b(g.input(3)), columns), g.integer(1)));
  }
  if (g.needs(3)) {
    g.set(3, as_b(g.op("SparseTensorDenseMatMul", {g.input(0), g.input(1), g.input(2), g.grad()},
                       {{"adjoint_a", !adjoint_a}})));
  }
}

// What a segment's sum is divided by.
enum class Divisor { kOne, kSize, kRootOfSize };

void segment_shape(ShapeContext& c) {
  merge(c.with_rank(1, 1), c.with_rank(2, 1));
  std::optional<int64_t> count;
  if (c.num_inputs() > 3) {
    c.with_rank(3, 0);
    count = c.integer(3);
  }
  if (count) require(*count >= 0, "the number of rows must not be negative, but is {}", *count);
  c.set_output(0, Shape{count.value_or(kUnknown)} + c.with_rank_at_least(0, 1).slice(1));
}

Tensor divided(KernelContext& k, Divisor divisor, const Tensor& x, const Ints& segments) {
  if (divisor == Divisor::kOne) return x;
  Dims column(x.rank(), 1);
  column[0] = x.dim(0);
  Tensor counts = Tensor::zeros(DType::kInt64, column);
  for (const int64_t segment : segments) ++counts.data<int64_t>()[segment];
  const auto by_size = [](Expr sum, Expr n) { return sum / cast(max(n, 1), sum.dtype()); };
  const auto by_root = [](Expr sum, Expr n) { return sum / sqrt(cast(max(n, 1), sum.dtype())); };
  return divisor == Divisor::kSize ? k.map(by_size, x, counts) : k.map(by_root, x, counts);
}

void reduce_segments(KernelContext& k, Divisor divisor) {
  const bool has_count = k.num_inputs() > 3;
  int64_t count = has_count ? k.input(3).int_at(0) : INT32_MAX;
  const Ints segments = checked(k.input(2), 0, count, "segment_ids");
  for (std::size_t i = 1; i < segments.size(); ++i) {
    require(segments[i] >= segments[i - 1], "segment ids are not increasing: {} follows {}",
            segments[i], segments[i - 1]);
  }
  if (!has_count) count = segments.empty() ? 0 : segments.back() + 1;
  const Ints rows = checked(k.input(1), 0, k.input(0).dim(0), "indices");
  k.set_output(0, divided(k, divisor, product(k, segments, rows, {}, k.input(0), count), segments));
}

template <Divisor kDivisor>
void segment_kernel(KernelContext& k) {
  reduce_segments(k, kDivisor);
}

template <Divisor kDivisor>
void segment_grad_kernel(KernelContext& k) {
  const int64_t height = k.input(3).int_at(0);
  const Ints targets = checked(k.input(1), 0, height, "indices");
  const Ints segments = checked(k.input(2), 0, k.input(0).dim(0), "segment_ids");
  const Tensor shares = divided(k, kDivisor, k.input(0), segments);
  k.set_output(0, product(k, targets, segments, {}, shares, height));
}

Term input_height(GradientContext& g) { return gather(shape_of(g.input(0)), g.integer(0)); }

// `type` is the forward op's adjoint.
void set_adjoint(GradientContext& g, std::string_view type) {
  g.set(0, call(type, g.grad(), g.input(1), g.input(2), input_height(g)));
}

void sum_gradient(GradientContext& g) {
  g.set(0, call("UnsortedSegmentSum", gather(g.grad(), g.input(2)), g.input(1), input_height(g)));
}

void mean_gradient(GradientContext& g) { set_adjoint(g, "SparseSegmentMeanGrad"); }

void root_gradient(GradientContext& g) { set_adjoint(g, "SparseSegmentSqrtNGrad"); }

#define FLOATS "T: {float32, float64}"
#define SEGMENTS(types) \
  "(data: T, indices: Tidx, segment_ids: int32) -> (output: T); " types "; Tidx: index = int32"
#define COUNTED_SEGMENTS(types)                                                                 \
  "WithNumSegments(data: T, indices: Tidx, segment_ids: int32, num_segments: Tnumsegments) -> " \
  "(output: T); " types "; Tidx: index = int32; Tnumsegments: index = int32"
#define SEGMENTS_GRAD                                                                            \
  "Grad(grad: T, indices: Tidx, segment_ids: int32, output_dim0: int32) -> (output: T); " FLOATS \
  "; Tidx: index = int32"

const OpDef kOps[] = {
    {.signature = "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) "
                  "-> (product: T); T: type; Tindices: index = int64; adjoint_a: bool = false; "
                  "adjoint_b: bool = false",
     .shape = matmul_shape,
     .gradient = matmul_gradient,
     .kernel = matmul_kernel,
     .runs_on_device = true},
    {.signature = "SparseSegmentSum" SEGMENTS("T: real"),
     .shape = segment_shape,
     .gradient = sum_gradient,
     .kernel = segment_kernel<Divisor::kOne>,
     .runs_on_device = true},
    {.signature = "SparseSegmentSum" COUNTED_SEGMENTS("T: real"),
     .shape = segment_shape,
     .gradient = sum_gradient,
     .kernel = segment_kernel<Divisor::kOne>,
     .runs_on_device = true},
    {.signature = "SparseSegmentMean" SEGMENTS(FLOATS),
     .shape = segment_shape,
     .gradient = mean_gradient,
     .kernel = segment_kernel<Divisor::kSize>,
     .runs_on_device = true},
    {.signature = "SparseSegmentMean" COUNTED_SEGMENTS(FLOATS),
     .shape = segment_shape,
     .gradient = mean_gradient,
     .kernel = segment_kernel<Divisor::kSize>,
     .runs_on_device = true},
    {.signature = "SparseSegmentMean" SEGMENTS_GRAD,
     .shape = segment_shape,
     .gradient = [](GradientContext& g) { set_adjoint(g, "SparseSegmentMeanWithNumSegments"); },
     .kernel = segment_grad_kernel<Divisor::kSize>,
     .runs_on_device = true},
    {.signature = "SparseSegmentSqrtN" SEGMENTS(FLOATS),
     .shape = segment_shape,
     .gradient = root_gradient,
     .kernel = segment_kernel<Divisor::kRootOfSize>,
     .runs_on_device = true},
    {.signature = "SparseSegmentSqrtN" COUNTED_SEGMENTS(FLOATS),
     .shape = segment_shape,
     .gradient = root_gradient,
     .kernel = segment_kernel<Divisor::kRootOfSize>,
     .runs_on_device = true},
    {.signature = "SparseSegmentSqrtN" SEGMENTS_GRAD,
     .shape = segment_shape,
     .gradient = [](GradientContext& g) { set_adjoint(g, "SparseSegmentSqrtNWithNumSegments"); },
     .kernel = segment_grad_kernel<Divisor::kRootOfSize>,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
