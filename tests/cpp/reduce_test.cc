#include <cfloat>
#include <cmath>

#include "primitive_testing.h"

namespace flowstone::primitive_testing {
namespace {

using enum Combine;

Tensor reduced(Combine how, const Tensor& x, const Dims& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return with_any_threads([&] {
    Tensor out(x.dtype(), shape);
    cpu_backend().reduce(how, x, axes, out);
    return out;
  });
}

// Small integers add up exactly in every type and order.
template <class T>
void check_reductions(const Shape& shape, const Dims& axes) {
  SCOPED_TRACE(text("{} {} over {}", kDTypeOf<T>, shape, axes));
  Tensor x = noise<T>(shape, -50, 50);
  for (T& value : x.elements<T>()) value = static_cast<T>(static_cast<int>(value));
  Shape kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  Tensor sum = Tensor::zeros(x.dtype(), kept);
  Tensor least = noise<T>(kept, 99, 99);
  const std::vector<int64_t> positions = broadcast_positions(kept, shape);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    sum.data<T>()[positions[i]] += x.data<T>()[i];
    least.data<T>()[positions[i]] = std::min(least.data<T>()[positions[i]], x.data<T>()[i]);
  }
  on_every_target([&] {
    EXPECT_TRUE(reduced(kSum, x, axes).is_identical_to(sum));
    EXPECT_TRUE(reduced(kMin, x, axes).is_identical_to(least));
  });
}

TEST(Reduce, OverEverySetOfAxes) {
  for (const Shape& shape : {Shape{}, Shape{3, 1, 5, 2}, Shape{2, 3, 2, 3, 19}, Shape{301, 2, 37},
                             Shape{3, 4500}, Shape{131, 1100}}) {
    for (int set = 0; set < 1 << shape.rank(); ++set) {
      Dims axes;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if ((set >> axis & 1) != 0) axes.push_back(axis);
      }
      check_reductions<float>(shape, axes);
      set % 2 == 0 ? check_reductions<double>(shape, axes)
                   : check_reductions<std::int16_t>(shape, axes);
    }
  }
}

// One running float32 sum would be off by about 1%.
TEST(Reduce, LongSumsStayAccurate) {
  const Tensor x = noise({500'000, 4}, 0.1, 0.1);
  on_every_target([&] {
    EXPECT_NEAR(reduced(kMean, x, {0, 1}).double_at(0), 0.1, 1e-6);
    EXPECT_NEAR(reduced(kMean, x, {0}).double_at(3), 0.1, 1e-6);
  });
}

TEST(Reduce, NanSpreadsFromAnyPlace) {
  on_every_target([] {
    for (int64_t place = 0; place < 99; ++place) {
      Tensor x = noise({3, 33});
      x.data<float>()[place] = NAN;
      EXPECT_TRUE(std::isnan(reduced(kMax, x, {0, 1}).double_at(0)));
      EXPECT_TRUE(std::isnan(reduced(kMin, x, {0}).double_at(place % 33)));
    }
  });
}

TEST(Reduce, EdgesOfEachType) {
  EXPECT_EQ(reduced(kMax, noise({0, 2}), {0}).double_at(1), -INFINITY);
  EXPECT_EQ(reduced(kProd, noise({0}), {0}).double_at(0), 1);
  EXPECT_TRUE(std::isnan(reduced(kMean, noise({0}), {0}).double_at(0)));
  EXPECT_EQ(reduced(kMean, noise<int32_t>({0}), {0}).int_at(0), 0);
  EXPECT_EQ(reduced(kMax, noise<std::int8_t>({0}), {0}).int_at(0), -128);
  EXPECT_EQ(reduced(kMin, noise<std::uint16_t>({0}), {0}).int_at(0), 65535);
  EXPECT_EQ(reduced(kMean, vector_of<int32_t>({INT32_MAX, INT32_MAX}), {0}).int_at(0), INT32_MAX);
  const Tensor flags = vector_of<bool>({true, false, true, true}).reshaped({2, 2});
  EXPECT_EQ(reduced(kMin, flags, {1}).to_ints(), Dims({0, 1}));
  EXPECT_THROW(reduced(kSum, flags, {1}), Error);
}

TEST(ArgReduce, FindsTheFirstBestAndSkipsNan) {
  const Tensor x = vector_of<float>({NAN, 1, 1, 3, 1, 3}).reshaped({2, 3});
  Tensor of_rows(DType::kInt32, {2});
  cpu_backend().arg_reduce(kMax, x, 1, of_rows);
  EXPECT_EQ(of_rows.to_ints(), Dims({1, 0}));
  Tensor of_columns(DType::kInt64, {3});
  cpu_backend().arg_reduce(kMin, x, 0, of_columns);
  EXPECT_EQ(of_columns.to_ints(), Dims({1, 0, 0}));
  EXPECT_THROW(cpu_backend().arg_reduce(kMin, noise({0, 3}), 0, of_columns), Error);
}

TEST(Scan, InEveryDirection) {
  const Tensor x = noise<int32_t>({5, 70, 257}, -9, 9);
  for (int variant = 0; variant < 12; ++variant) {
    const int axis = variant / 4;
    const bool exclusive = (variant & 1) != 0;
    const bool reverse = (variant & 2) != 0;
    Tensor out(x.dtype(), x.shape());
    cpu_backend().scan(kSum, x, axis, exclusive, reverse, out);
    const int64_t stride = strides_of(x.shape())[axis];
    for (int64_t i = 0; i < x.size(); i += 7) {
      const bool first = i / stride % x.dim(axis) == (reverse ? x.dim(axis) - 1 : 0);
      const int64_t previous = reverse ? i + stride : i - stride;
      const int64_t before =
          first ? 0 : out.int_at(previous) + (exclusive ? x.int_at(previous) : 0);
      ASSERT_EQ(out.int_at(i), before + (exclusive ? 0 : x.int_at(i))) << variant;
    }
  }
}

TEST(Softmax, ARowDependsOnNoOther) {
  for (const int64_t length : {1, 2, 7, 16, 17, 64, 100}) {
    for (Tensor x : {noise({37, length}, -30, 30), noise<double>({37, length}, -30, 30)}) {
      const DType dtype = x.dtype();
      for (const double special : {INFINITY, -INFINITY, NAN}) {
        const int64_t row = std::isnan(special) ? 3 : special > 0 ? 5 : 7;
        copy_elements(dtype, Tensor::scalar(dtype, special).data(), x.rows(row, 37).data(), 1);
      }
      on_every_target([&] {
        Tensor all = x.clone();
        cpu_backend().softmax(all, false, all);
        for (int64_t row = 0; row < 37; ++row) {
          Tensor one(dtype, {1, length});
          cpu_backend().softmax(x.rows(row, row + 1), false, one);
          ASSERT_TRUE(one.is_identical_to(all.rows(row, row + 1))) << length;
          const bool is_undefined = row == 3 || row == 5 || (row == 7 && length == 1);
          ASSERT_EQ(std::isnan(one.double_at(length - 1)), is_undefined) << length << " " << row;
        }
      });
    }
  }
}

TEST(Softmax, ShortAndLongRows) {
  for (const Shape& shape : {Shape{700, 1}, Shape{4001, 10}, Shape{9, 333}, Shape{5, 10'001}}) {
    const Tensor x = noise(shape, 990, 1000);
    const int64_t length = shape[1];
    std::vector<double> sums(shape[0]);
    for (int64_t i = 0; i < x.size(); ++i) sums[i / length] += std::exp(x.double_at(i) - 1000);
    on_every_target([&] {
      for (const bool logarithm : {false, true}) {
        const Tensor y = with_any_threads([&] {
          Tensor out(x.dtype(), shape);
          cpu_backend().softmax(x, logarithm, out);
          return out;
        });
        for (int64_t i = 0; i < x.size(); i += 3) {
          const double exact = std::exp(x.double_at(i) - 1000) / sums[i / length];
          const double expected = logarithm ? std::log(exact) : exact;
          ASSERT_NEAR(y.double_at(i), expected,
                      8 * FLT_EPSILON * (logarithm ? 1 - expected : expected));
        }
      }
    });
  }
}

}  // namespace
}  // namespace flowstone::primitive_testing
