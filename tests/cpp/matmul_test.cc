#include "core/half.h"
#include "product_checks.h"

namespace flowstone::product_checks {
namespace {

// [a_batch, 1] matrices times [b_batch] matrices.
void check_matmul(Draws& draws, int64_t rows, int64_t depth, int64_t columns, bool transpose_a,
                  bool transpose_b, int64_t a_batch = 1, int64_t b_batch = 1) {
  const DType dtype = draws.floating_type();
  const Tensor a = draws.floats(
      dtype, Shape{a_batch, 1} + (transpose_a ? Shape{depth, rows} : Shape{rows, depth}));
  const Tensor b = draws.floats(
      dtype, Shape{b_batch} + (transpose_b ? Shape{columns, depth} : Shape{depth, columns}));
  SCOPED_TRACE(
      text("{} {} ({}) by {} ({})", dtype, a.shape(), transpose_a, b.shape(), transpose_b));
  const std::vector<double> left = doubles_of(a);
  const std::vector<double> right = doubles_of(b);
  std::vector<double> expected;
  for (int64_t batch = 0; batch < a_batch * b_batch; ++batch) {
    const double* x = left.data() + batch / b_batch * rows * depth;
    const double* y = right.data() + batch % b_batch * depth * columns;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t row = i / columns;
      const int64_t column = i % columns;
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += x[transpose_a ? k * rows + row : row * depth + k] *
               y[transpose_b ? column * depth + k : k * columns + column];
      }
      expected.push_back(sum);
    }
  }
  expect_everywhere(dtype, {a_batch, b_batch, rows, columns}, expected, [&](Tensor& out) {
    cpu_backend().matmul(a, transpose_a, b, transpose_b, out, {});
  });
}

TEST(Matmul, MatchesLoopsOnRandomShapes) {
  Draws draws(1);
  const auto size = [&] {
    return draws.between(0, 2) == 0 ? draws.between(0, 3) : draws.between(1, 90);
  };
  for (int i = 0; i < 200; ++i) {
    const std::array sizes = {size(), size(), size()};
    check_matmul(draws, sizes[0], sizes[1], sizes[2], (i & 1) != 0, (i & 2) != 0,
                 i % 5 == 0 ? 2 : 1, i % 7 == 0 ? 3 : 1);
  }
}

TEST(Matmul, MatchesLoopsWhereWorkIsBlockedAndShared) {
  Draws draws(2);
  const int64_t shapes[][3] = {{50, 300, 150}, {1100, 20, 21}, {20, 4500, 19}, {1, 40000, 1},
                               {1, 500, 300},  {500, 300, 1},  {3, 300, 400},  {130, 1, 700}};
  for (const auto& shape : shapes) {
    for (int i = 0; i < 4; ++i)
      check_matmul(draws, shape[0], shape[1], shape[2], (i & 1) != 0, (i & 2) != 0);
  }
  check_matmul(draws, 7, 333, 217, false, false);
  check_matmul(draws, 140, 150, 1024, false, false);
  check_matmul(draws, 5, 6, 7, false, true, 20, 30);
  check_matmul(draws, 70, 80, 110, true, false, 1, 3);
}

TEST(Matmul, MatchesLoopsWithAFewColumnsBeyondWholeVectors) {
  Draws draws(7);
  for (int i = 0; i < 96; ++i) {
    const int64_t rows = draws.between(16, 45);
    const int64_t depth = draws.between(1, 40);
    check_matmul(draws, rows, depth, i / 4 % 2 * 16 + draws.between(1, 4), (i & 1) != 0,
                 (i & 2) != 0);
  }
}

TEST(Matmul, KeepsInfinitiesToTheirRowsAmongOddColumns) {
  Tensor a = Tensor::zeros(DType::kFloat32, {16, 5});
  Tensor b(DType::kFloat32, {5, 18});
  std::fill_n(b.data<float>(), b.size(), 1.0F);
  a.data<float>()[5] = INFINITY;
  a.data<float>()[9] = INFINITY;
  std::vector<double> expected(std::size_t{16} * 18);
  std::fill_n(expected.begin() + 18, 18, INFINITY);
  expect_everywhere(DType::kFloat32, {16, 18}, expected,
                    [&](Tensor& out) { cpu_backend().matmul(a, false, b, false, out, {}); });
}

TEST(Matmul, KeepsNanToItsRowAndColumn) {
  Tensor a = Tensor::zeros(DType::kFloat32, {2, 3});
  Tensor b = Tensor::zeros(DType::kFloat32, {3, 2});
  a.data<float>()[3] = NAN;
  b.data<float>()[1] = INFINITY;
  expect_everywhere(DType::kFloat32, {2, 2}, {0, NAN, NAN, NAN},
                    [&](Tensor& out) { cpu_backend().matmul(a, false, b, false, out, {}); });
}

TEST(Matmul, IntegersAreExactAndWrapAround) {
  const int64_t big = (int64_t{1} << 60) + 1;
  Tensor out(DType::kInt64, {1, 2});
  cpu_backend().matmul(Tensor::of_ints(DType::kInt64, {1, 2}, Dims{big, -2}), false,
                       Tensor::of_ints(DType::kInt64, {2, 2}, Dims{1, 3, 16, 0}), true, out, {});
  EXPECT_EQ(out.to_ints(), (Dims{big - 6, 16}));

  const Tensor x = Tensor::of_ints(DType::kInt32, {2, 1}, Dims{65536, -3});
  out = Tensor(DType::kInt32, {1, 1});
  cpu_backend().matmul(x, true, x, false, out, {});
  EXPECT_EQ(out.int_at(0), 9);
}

TEST(Matmul, HalvesAreSummedInSinglePrecision) {
  Tensor ones(DType::kFloat16, {1, 3000});
  std::fill_n(ones.data<std::uint16_t>(), ones.size(), to_float16(1));
  Tensor out(DType::kFloat16, {1, 1});
  cpu_backend().matmul(ones, false, ones, true, out, {});
  EXPECT_EQ(out.double_at(0), 3000);
}

TEST(SimdTargets, AnUnknownNameIsRefused) { EXPECT_THROW(use_simd_target("MMX"), Error); }

}  // namespace
}  // namespace flowstone::product_checks
