// What plans rely on when they fuse and cut products: which results have the very same bits.

#include "product_checks.h"

namespace flowstone::product_checks {
namespace {

Tensor product(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b) {
  const Shape matrix = {a.dim(transpose_a ? -1 : -2), b.dim(transpose_b ? -2 : -1)};
  Tensor out(a.dtype(), a.rank() == 3 ? Shape{a.dim(0)} + matrix : matrix);
  cpu_backend().matmul(a, transpose_a, b, transpose_b, out, {});
  return out;
}

Shape matrix(int64_t rows, int64_t columns, bool transposed) {
  return transposed ? Shape{columns, rows} : Shape{rows, columns};
}

template <class T>
void finish_by_loops(const Epilogue& e, Tensor& sums) {
  for (int64_t i = 0; i < sums.size(); ++i) {
    T& x = sums.data<T>()[i];
    const int64_t j = i % sums.dim(-1);
    if (e.shift != nullptr) x -= e.shift->data<T>()[j];
    if (e.scale != nullptr) x *= e.scale->data<T>()[j];
    if (e.bias != nullptr) x += e.bias->data<T>()[j];
    if (e.addend != nullptr) x += e.addend->data<T>()[i];
    if (e.rectifies && x < 0) x = 0;
    if (e.gate != nullptr && !(e.gate->data<T>()[i] > 0)) x = 0;
  }
}

template <class T>
void check_epilogue(Draws& draws, const Tensor& a, bool transpose_a, const Tensor& b,
                    bool transpose_b) {
  Tensor expected = product(a, transpose_a, b, transpose_b);
  std::array<Tensor, 5> operands;
  const auto maybe = [&](int i, const Shape& shape) -> const Tensor* {
    operands[i] = draws.floats(a.dtype(), shape);
    for (const T special : {T{0}, -T{0}, std::numeric_limits<T>::quiet_NaN()})
      operands[i].data<T>()[draws.between(0, shape.size() - 1)] = special;
    return draws.coin() ? &operands[i] : nullptr;
  };
  const Shape row = {expected.dim(-1)};
  const Epilogue epilogue = {maybe(0, row), maybe(1, row),
                             maybe(2, row), maybe(3, expected.shape()),
                             draws.coin(),  maybe(4, expected.shape())};
  finish_by_loops<T>(epilogue, expected);
  Tensor out = draws.coin() ? operands[3] : operands[4];
  cpu_backend().matmul(a, transpose_a, b, transpose_b, out, epilogue);
  EXPECT_TRUE(out.is_identical_to(expected));
}

TEST(MatmulBits, AnEpilogueEqualsItsStepsOneByOne) {
  Draws draws(3);
  const int64_t shapes[][4] = {{1, 5, 0, 7},     {1, 33, 20, 21}, {1, 40, 600, 150},
                               {1, 1, 300, 200}, {1, 70, 300, 1}, {1, 9, 2100, 19},
                               {3, 7, 9, 33},    {2, 20, 200, 20}};
  on_every_target([&] {
    for (const auto& [batch, rows, depth, columns] : shapes) {
      for (int i = 0; i < 12; ++i) {
        SCOPED_TRACE(text("{} x {} x {}, case {}", rows, depth, columns, i));
        const DType dtype = draws.floating_type();
        const Tensor a = draws.floats(dtype, Shape{batch} + matrix(rows, depth, (i & 1) != 0));
        const Tensor b = draws.floats(dtype, Shape{batch} + matrix(depth, columns, (i & 2) != 0));
        const auto check =
            dtype == DType::kFloat32 ? check_epilogue<float> : check_epilogue<double>;
        check(draws, a, (i & 1) != 0, b, (i & 2) != 0);
      }
    }
  });
}

TEST(MatmulBits, AnEpilogueThatDoesNotFitIsRefused) {
  const Tensor a = Tensor::zeros(DType::kFloat32, {2, 2});
  Tensor out(DType::kFloat32, {2, 2});
  EXPECT_THROW(cpu_backend().matmul(a, false, a, false, out, {.bias = &a}), Error);
}

TEST(MatmulBits, RowsAndMatricesDoNotDependOnHowManyThereAre) {
  Draws draws(4);
  const int64_t shapes[][2] = {{20, 20}, {300, 1}, {500, 10}, {2100, 17}, {300, 200}, {3, 200}};
  on_every_target([&] {
    for (const auto& [depth, columns] : shapes) {
      for (const bool transpose_b : {false, true}) {
        SCOPED_TRACE(text("{} x {} ({})", depth, columns, transpose_b));
        const DType dtype = draws.floating_type();
        const Tensor a = draws.floats(dtype, {300, depth});
        const Tensor b = draws.floats(dtype, matrix(depth, columns, transpose_b));
        const auto check = [&](const Tensor& left, const Tensor& right, const Dims& counts) {
          const Tensor all = product(left, false, right, transpose_b);
          for (const int64_t count : counts) {
            EXPECT_TRUE(product(left.rows(3, 3 + count), false, right, transpose_b)
                            .is_identical_to(all.rows(3, 3 + count)));
          }
        };
        check(a, b, {16, 25, 70});
        const Tensor batch = a.rows(0, 40).reshaped({20, 2, depth});
        check(batch, b, {1, 3});
        check(batch, b.reshaped(Shape{1} + b.shape()), {1, 3});
      }
    }
  });
}

TEST(MatmulBits, ASmallProductOfATransposeIsTheSumOfItsPieces) {
  Draws draws(5);
  const int64_t shapes[][3] = {
      {20, 2000, 20}, {1, 300, 1}, {64, 129, 64}, {20, 700, 1}, {2, 17000, 3}};
  on_every_target([&] {
    for (const auto& [rows, depth, columns] : shapes) {
      const DType dtype = draws.floating_type();
      const Tensor a = draws.floats(dtype, {depth, rows});
      const Tensor b = draws.floats(dtype, {depth, columns});
      Tensor stacked(dtype, {(depth + 127) / 128, rows, columns});
      for (int64_t i = 0; i < stacked.dim(0); ++i) {
        const int64_t last = std::min(depth, 128 * (i + 1));
        Tensor piece = stacked.rows(i, i + 1).reshaped({rows, columns});
        cpu_backend().matmul(a.rows(128 * i, last), true, b.rows(128 * i, last), false, piece, {});
      }
      Tensor sum(dtype, {rows, columns});
      cpu_backend().reduce(Combine::kSum, stacked, {0}, sum);
      EXPECT_TRUE(product(a, true, b, false).is_identical_to(sum)) << depth;
    }
  });
}

TEST(MatmulBits, KeptWeightsGiveTheSameBitsUntilTheyChange) {
  Draws draws(6);
  const int64_t shapes[][3] = {
      {25, 256, 200}, {1, 300, 150}, {7, 600, 70}, {40, 20, 20}, {30, 300, 3}};
  on_every_target([&] {
    for (const auto& [rows, depth, columns] : shapes) {
      for (const bool transpose_b : {false, true}) {
        const DType dtype = draws.floating_type();
        const Tensor a = draws.floats(dtype, {rows, depth});
        Tensor b = draws.floats(dtype, matrix(depth, columns, transpose_b));
        for (int change = 0; change < 2; ++change) {
          const Tensor expected = product(a, false, b.clone(), transpose_b);
          b.mark_lasting();
          for (int use = 0; use < 3; ++use)
            EXPECT_TRUE(product(a, false, b, transpose_b).is_identical_to(expected)) << rows;
          ASSERT_TRUE(b.claim());
          std::fill_n(b.data(), 64, std::byte{0});
        }
      }
    }
  });
}

}  // namespace
}  // namespace flowstone::product_checks
