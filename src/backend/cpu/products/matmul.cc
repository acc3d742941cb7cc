#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/widen.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace products {
namespace {

// Integers are multiplied as unsigned ones, whose overflow is defined.
void multiply_integers(const Gemm<std::uint64_t>& g) {
  parallel_ranges(g.rows, divide_up(kTaskWork / 16, g.columns * g.depth),
                  [&](int64_t first, int64_t last) {
                    for (int64_t i = first; i < last; ++i) {
                      std::uint64_t* c = g.c + i * g.columns;
                      std::fill_n(c, g.columns, 0);
                      for (int64_t k = 0; k < g.depth; ++k) {
                        const std::uint64_t factor = g.a[i][k * g.a_step];
                        for (int64_t j = 0; j < g.columns; ++j)
                          c[j] += factor * g.b[k * g.b_step + j * g.b_column_step];
                      }
                    }
                  });
}

// A small product of a transposed A, such as the gradient of a narrow layer's weights, is the
// reduction of the products of pieces of its operands. Whoever has only some of their rows at a
// time can so arrive at the same bits.
constexpr int64_t kPieceDepth = 128;
constexpr int64_t kMostPiecewiseElements = 4096;

template <class T>
void multiply_piecewise(const Gemm<T>& g) {
  const int64_t pieces = divide_up(g.depth, kPieceDepth);
  const int64_t size = g.rows * g.columns;
  Tensor stacked(kDTypeOf<T>, {pieces, size});
  const int64_t grain = kTaskWork / kPieceDepth / (g.rows * round_up(g.columns, 16));
  parallel_ranges(pieces, grain, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      Gemm<T> piece = g;
      piece.a.data += i * kPieceDepth * g.a_step;
      piece.b += i * kPieceDepth * g.b_step;
      piece.c = stacked.data<T>() + i * size;
      piece.depth = std::min(kPieceDepth, g.depth - i * kPieceDepth);
      piece.finish = {};
      piece.weights = nullptr;
      gemm(piece);
    }
  });
  Tensor sum(kDTypeOf<T>, {size});
  cpu_backend().reduce(Combine::kSum, stacked, {0}, sum);
  finish_rows(g.finish, sum.data<T>(), g.rows, g.columns, g.c);
}

template <class T>
void multiply(const Gemm<T>& g, bool is_piecewise) {
  if constexpr (std::is_integral_v<T>) {
    multiply_integers(g);
  } else if (is_piecewise) {
    multiply_piecewise(g);
  } else {
    gemm(g);
  }
}

// Which matrix of `operand` is broadcast to matrix `index` of `out`.
int64_t source_matrix(const Shape& operand, const Shape& out, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 3; back <= operand.rank(); ++back) {
    const int64_t size = out[out.rank() - back];
    if (operand[operand.rank() - back] == size) {
      source += index % size * stride;
      stride *= size;
    }
    index /= size;
  }
  return source;
}

template <class T>
void multiply_batches(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
                      Tensor& out, const Epilogue& epilogue) {
  const int64_t rows = out.dim(-2);
  const int64_t columns = out.dim(-1);
  const int64_t depth = a.dim(transpose_a ? -2 : -1);
  Gemm<T> first = {.a = {a.data<T>(), transpose_a ? 1 : depth},
                   .a_step = transpose_a ? rows : 1,
                   .b = b.data<T>(),
                   .b_step = transpose_b ? 1 : columns,
                   .b_column_step = transpose_b ? depth : 1,
                   .c = out.data<T>(),
                   .rows = rows,
                   .columns = columns,
                   .depth = depth,
                   .finish = Finish<T>::of(epilogue),
                   .as_many_rows = !transpose_a && a.rank() > 2 && b.rank() == 2,
                   .weights = b.size() == depth * columns ? &b : nullptr};
  const bool is_piecewise = transpose_a && !transpose_b && depth > kPieceDepth &&
                            rows * columns <= kMostPiecewiseElements;
  const int64_t batches = out.size() / (rows * columns);
  // Matrices are stacked only where that leaves their bits as they are.
  const bool stacks =
      b.size() == depth * columns && !transpose_a && (first.as_many_rows || rows >= kManyRows);
  if (batches == 1 || stacks) {
    first.rows *= batches;
    return multiply(first, is_piecewise);
  }
  const auto multiply_range = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Gemm<T> g = first;
      g.a.data += source_matrix(a.shape(), out.shape(), i) * rows * depth;
      g.b += source_matrix(b.shape(), out.shape(), i) * depth * columns;
      g.c += i * rows * columns;
      g.finish = g.finish.at(i * rows * columns, 0);
      multiply(g, is_piecewise);
    }
  };
  // A few large products are better shared out one by one. Starting one is worth 4096 terms.
  const int64_t grain = kTaskWork / (rows * columns) / depth;
  if (grain == 0 && batches < int64_t{4} * thread_count() && batches % thread_count() != 0)
    return multiply_range(0, batches);
  parallel_ranges(batches, std::min(grain, kTaskWork / 4096), multiply_range);
}

}  // namespace
}  // namespace products

void CpuBackend::matmul(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
                        Tensor& out, const Epilogue& epilogue) const {
  const DType wide =
      is_integer(out.dtype()) ? DType::kInt64 : products::floating_type_for(out.dtype(), "matmul");
  products::check_epilogue(epilogue, out);
  if (a.size() == 0 || b.size() == 0 || out.size() == 0) {
    Tensor zeros = products::room_for_sums(epilogue, out);
    products::settle_if_empty(a, b, zeros);
    return products::finish_all(epilogue, zeros, out);
  }
  const auto multiply = wide == DType::kFloat32   ? products::multiply_batches<float>
                        : wide == DType::kFloat64 ? products::multiply_batches<double>
                                                  : products::multiply_batches<std::uint64_t>;
  products::compute_as(wide, a, b, out,
                       [&](const Tensor& left, const Tensor& right, Tensor& result) {
                         multiply(left, transpose_a, right, transpose_b, result, epilogue);
                       });
}

}  // namespace flowstone
