// Factorisations and solvers over batches of matrices. They run on the host, in float64.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/thread_pool.h"
#include "ops/common.h"
#include "ops/linalg/dense.h"
#include "ops/linalg/gradients.h"

namespace flowstone {
namespace {

using dense::Matrix;
using namespace linalg;

Shape square_input(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 2);
  require(Shape{input.dim(-2)}.is_compatible_with({input.dim(-1)}),
          "the matrices must be square, but the shape is {}", input);
  const int64_t side = merge_dim(input.dim(-2), input.dim(-1));
  return input.slice(0, -2) + Shape{side, side};
}

void square_rule(ShapeContext& c) { c.set_output(0, square_input(c)); }

// Input 1 holds the right-hand sides for matrices of this shape.
void set_solution_shape(ShapeContext& c, const Shape& matrices, bool is_square) {
  const Shape& rhs = c.with_rank_at_least(1, 2);
  const int64_t rows = merge_dim(matrices.dim(-2), rhs.dim(-2));
  c.set_output(0, merge(matrices.slice(0, -2), rhs.slice(0, -2)) +
                      Shape{is_square ? rows : matrices.dim(-1), rhs.dim(-1)});
}

void solve_rule(ShapeContext& c) { set_solution_shape(c, square_input(c), true); }

void least_squares_rule(ShapeContext& c) {
  c.with_rank(2, 0);
  set_solution_shape(c, c.with_rank_at_least(0, 2), false);
}

void tridiagonal_rule(ShapeContext& c) {
  const Shape& bands = c.with_rank_at_least(0, 2);
  require(bands.dim(-2) == 3 || bands.dim(-2) == kUnknown, "shape {} does not hold 3 diagonals",
          bands);
  set_solution_shape(c, bands.slice(0, -2) + Shape{bands.dim(-1), bands.dim(-1)}, true);
}

void determinant_rule(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, square_input(c).slice(0, -2));
}

void lu_rule(ShapeContext& c) {
  c.set_output(0, square_input(c));
  c.set_output(1, c.output(0).slice(0, -1));
}

void eigen_rule(ShapeContext& c) {
  const Shape input = square_input(c);
  c.set_output(0, input.slice(0, -1));
  c.set_output(1, c.attr("compute_v").as_bool() ? input : Shape{0});
}

// kUnknown is below every size, so it passes through min.
int64_t shorter_side(const Shape& matrices) { return std::min(matrices.dim(-2), matrices.dim(-1)); }

void qr_rule(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 2);
  const int64_t inner = c.attr("full_matrices").as_bool() ? input.dim(-2) : shorter_side(input);
  c.set_output(0, input.slice(0, -1) + Shape{inner});
  c.set_output(1, input.slice(0, -2) + Shape{inner, input.dim(-1)});
}

void svd_rule(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 2);
  const Shape batch = input.slice(0, -2);
  c.set_output(0, batch + Shape{shorter_side(input)});
  for (const int side : {1, 2}) {
    const int64_t size = input.dim(side - 3);
    const Shape vectors = {size, c.attr("full_matrices").as_bool() ? size : shorter_side(input)};
    c.set_output(side, c.attr("compute_uv").as_bool() ? batch + vectors : Shape{0});
  }
}

// One entry of the batch: the matrix inputs, and the outputs to fill.
struct Problem {
  int64_t index;
  Matrix a;
  Matrix b;
  std::array<Matrix, 3> out;

  void require_that(bool condition, std::string_view complaint) const {
    require(condition, "{} (matrix {} of the batch)", complaint, index);
  }
  void require_invertible(bool is) const { require_that(is, "Input matrix is not invertible"); }
};

Matrix entry_of(Tensor& x, int batch_rank, int64_t index) {
  if (!x || (x.size() == 0 && x.rank() <= batch_rank + 1)) return {};
  const int64_t rows = x.rank() > batch_rank ? x.dim(batch_rank) : 1;
  const int64_t columns = x.rank() > batch_rank + 1 ? x.dim(-1) : 1;
  return {x.data<double>() + index * rows * columns, rows, columns};
}

void for_each_problem(KernelContext& k, FunctionRef<void(const Problem&)> solve) {
  constexpr int64_t kElementsPerTask = 1 << 10;
  Tensor a = k.cast(k.input(0), DType::kFloat64);
  Tensor b = k.num_inputs() > 1 ? k.cast(k.input(1), DType::kFloat64) : Tensor();
  std::array<Tensor, 3> out;
  bool has_work = false;
  for (int i = 0; i < k.num_outputs(); ++i) {
    out[i] = Tensor(DType::kFloat64, k.output_shape(i));
    has_work = has_work || out[i].size() > 0;
  }
  const int rank = a.rank() - 2;
  const int64_t count = has_work ? a.shape().slice(0, rank).size() : 0;
  const int64_t grain = 1 + kElementsPerTask / std::max<int64_t>(a.shape().slice(rank).size(), 1);
  parallel_ranges(count, grain, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const auto entry = [&](Tensor& x) { return entry_of(x, rank, i); };
      solve({i, entry(a), entry(b), {entry(out[0]), entry(out[1]), entry(out[2])}});
    }
  });
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, k.cast(out[i], k.output_dtype(i)));
}

template <void (*kSolve)(const Problem&)>
void batched(KernelContext& k) {
  for_each_problem(k, [](const Problem& p) { kSolve(p); });
}

void cholesky(const Problem& p) {
  p.require_that(dense::cholesky(p.a, p.out[0]),
                 "Cholesky decomposition was not successful: the input is not positive definite");
}

void qr(const Problem& p) { dense::qr(p.a, p.out[0], p.out[1]); }
void svd(const Problem& p) { dense::svd(p.a, p.out[0], p.out[1], p.out[2]); }
void square_root(const Problem& p) { dense::square_root(p.a, p.out[0]); }

void eigen(const Problem& p) {
  p.require_that(dense::symmetric_eigen(p.a, p.out[0], p.out[1]),
                 "Self-adjoint eigen decomposition was not successful: the input must be finite");
}

void lu(const Problem& p) {
  dense::factor_lu(p.a, p.out[0], p.out[1]);
  for (int64_t i = 0; i < p.a.rows; ++i) p.require_invertible(std::abs(p.out[0](i, i)) > 0);
}

// fraction * 2^exponent, so that no partial product overflows.
struct Determinant {
  explicit Determinant(Matrix a) {
    std::vector<double> memory(a.size() + a.rows);
    const Matrix factors = {memory.data(), a.rows, a.rows};
    fraction = dense::factor_lu(a, factors, {memory.data() + a.size(), a.rows, 1});
    for (int64_t i = 0; i < a.rows; ++i) {
      int gained = 0;
      fraction = std::frexp(fraction * factors(i, i), &gained);
      exponent += gained;
    }
  }
  double fraction = 1;
  int exponent = 0;
};

void determinant(const Problem& p) {
  const Determinant value(p.a);
  p.out[0](0) = std::ldexp(value.fraction, value.exponent);
}

void log_determinant(const Problem& p) {
  const Determinant value(p.a);
  p.out[0](0) = value.fraction == 0 ? 0 : value.fraction / std::abs(value.fraction);
  p.out[1](0) = std::log(std::abs(value.fraction)) + value.exponent * std::log(2.0);
}

// Elimination that always pivots: a swap of rows spills into one more diagonal above.
void tridiagonal_solve(const Problem& p) {
  const Matrix x = p.out[0];
  const int64_t n = x.rows;
  std::copy_n(p.b.data, x.size(), x.data);
  std::vector<std::array<double, 3>> upper(n);  // each row from its diagonal on
  upper[0] = {p.a(1, 0), p.a(0, 0), 0};
  for (int64_t i = 0; i + 1 < n; ++i) {
    std::array<double, 3> next = {p.a(2, i + 1), p.a(1, i + 1), i + 2 < n ? p.a(0, i + 1) : 0};
    if (std::abs(next[0]) > std::abs(upper[i][0])) {
      std::swap(next, upper[i]);
      std::swap_ranges(&x(i), &x(i + 1), &x(i + 1));
    }
    const double ratio = next[0] / upper[i][0];
    upper[i + 1] = {next[1] - ratio * upper[i][1], next[2] - ratio * upper[i][2], 0};
    for (int64_t j = 0; j < x.columns; ++j) x(i + 1, j) -= ratio * x(i, j);
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    p.require_invertible(upper[i][0] != 0);
    for (int64_t j = 0; j < x.columns; ++j) {
      for (int d = 1; d < 3 && i + d < n; ++d) x(i, j) -= upper[i][d] * x(i + d, j);
      x(i, j) /= upper[i][0];
    }
  }
}

void solve_kernel(KernelContext& k) {
  const bool adjoint = k.attr("adjoint").as_bool();
  for_each_problem(k, [&](const Problem& p) {
    p.require_invertible(dense::solve(p.a, adjoint, p.b, p.out[0]));
  });
}

void triangular_solve_kernel(KernelContext& k) {
  const bool lower = k.attr("lower").as_bool();
  const bool adjoint = k.attr("adjoint").as_bool();
  for_each_problem(k, [&](const Problem& p) {
    p.require_invertible(dense::solve_triangular(p.a, lower, adjoint, p.b, p.out[0]));
  });
}

void inverse_kernel(KernelContext& k) {
  const bool adjoint = k.attr("adjoint").as_bool();
  for_each_problem(k, [&](const Problem& p) {
    p.require_that(dense::invert(p.a, adjoint, p.out[0]), "Input is not invertible");
  });
}

void least_squares_kernel(KernelContext& k) {
  const double ridge = k.input(2).double_at(0);
  require(ridge >= 0, "l2_regularizer must not be negative, but is {}", ridge);
  const bool fast = k.attr("fast").as_bool();
  // Rank is judged at the precision of the input.
  const double epsilon = k.output_dtype() == DType::kFloat64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  const double cutoff = epsilon * static_cast<double>(shorter_side(k.input(0).shape()));
  for_each_problem(k, [&](const Problem& p) {
    if (!fast) return dense::least_squares_by_svd(p.a, p.b, ridge, cutoff, p.out[0]);
    p.require_that(dense::least_squares_by_cholesky(p.a, p.b, ridge, p.out[0]),
                   "Input matrix is rank deficient: set fast=False or a positive l2_regularizer");
  });
}

const OpDef kOps[] = {
    {.signature = "Cholesky(input: T) -> (output: T); T: floating",
     .shape = square_rule,
     .gradient = cholesky_gradient,
     .kernel = batched<cholesky>},
    {.signature = "Lu(input: T) -> (lu: T, p: output_idx_type); T: floating; "
                  "output_idx_type: index = int32",
     .shape = lu_rule,
     .kernel = batched<lu>},
    {.signature = "Qr(input: T) -> (q: T, r: T); full_matrices: bool = false; T: floating",
     .shape = qr_rule,
     .gradient = qr_gradient,
     .kernel = batched<qr>},
    {.signature = "Svd(input: T) -> (s: T, u: T, v: T); compute_uv: bool = true; "
                  "full_matrices: bool = false; T: floating",
     .shape = svd_rule,
     .gradient = svd_gradient,
     .kernel = batched<svd>},
    {.signature = "SelfAdjointEigV2(input: T) -> (e: T, v: T); compute_v: bool = true; T: floating",
     .shape = eigen_rule,
     .gradient = eigen_gradient,
     .kernel = batched<eigen>},
    {.signature = "MatrixSquareRoot(input: T) -> (output: T); T: floating",
     .shape = square_rule,
     .gradient = square_root_gradient,
     .kernel = batched<square_root>},
    {.signature = "MatrixDeterminant(input: T) -> (output: T); T: floating",
     .shape = determinant_rule,
     .gradient = determinant_gradient,
     .kernel = batched<determinant>},
    {.signature = "LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T); "
                  "T: floating",
     .shape = determinant_rule,
     .gradient = log_determinant_gradient,
     .kernel = batched<log_determinant>},
    {.signature = "MatrixInverse(input: T) -> (output: T); adjoint: bool = false; T: floating",
     .shape = square_rule,
     .gradient = inverse_gradient,
     .kernel = inverse_kernel},
    {.signature = "MatrixSolve(matrix: T, rhs: T) -> (output: T); adjoint: bool = false; "
                  "T: floating",
     .shape = solve_rule,
     .gradient = solve_gradient,
     .kernel = solve_kernel},
    {.signature = "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T); lower: bool = true; "
                  "adjoint: bool = false; T: floating",
     .shape = solve_rule,
     .gradient = triangular_solve_gradient,
     .kernel = triangular_solve_kernel},
    {.signature = "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T); "
                  "T: floating; fast: bool = true",
     .shape = least_squares_rule,
     .gradient = least_squares_gradient,
     .kernel = least_squares_kernel},
    {.signature = "TridiagonalSolve(diagonals: T, rhs: T) -> (output: T); "
                  "partial_pivoting: bool = true; T: {float32, float64}",
     .shape = tridiagonal_rule,
     .gradient = tridiagonal_solve_gradient,
     .kernel = batched<tridiagonal_solve>},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
