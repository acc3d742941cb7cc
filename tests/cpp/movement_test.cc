#include <algorithm>

#include "primitive_testing.h"

namespace flowstone::primitive_testing {
namespace {

void copy_one_by_one(const View& from, const View& to, std::size_t axis, int64_t source,
                     int64_t target) {
  const auto size = static_cast<int64_t>(size_of(from.dtype));
  if (axis == from.dims.size())
    return copy_elements(from.dtype, from.data + source * size, to.data + target * size, 1);
  for (int64_t i = 0; i < from.dims[axis]; ++i) {
    copy_one_by_one(from, to, axis + 1, source + i * from.strides[axis],
                    target + i * to.strides[axis]);
  }
}

TEST(Copy, FollowsAnyStrides) {
  std::minstd_rand random(3);
  constexpr int64_t kSizes[] = {1, 2, 3, 5, 9, 16, 40, 131, 5000};
  constexpr DType kTypes[] = {DType::kUInt8, DType::kInt16,      DType::kInt32, DType::kFloat32,
                              DType::kInt64, DType::kComplex128, DType::kString};
  for (int trial = 0; trial < 800; ++trial) {
    const DType dtype = kTypes[trial % std::size(kTypes)];
    Shape shape;
    for (int axis = 0; axis < trial % 5; ++axis) {
      const int64_t size = kSizes[random() % std::size(kSizes)];
      if (shape.size() * size <= (is_plain(dtype) ? 250'000 : 6000)) shape.dims().push_back(size);
    }
    Tensor x(dtype, shape);
    if (is_plain(dtype)) {
      std::generate_n(x.data<std::uint8_t>(), x.bytes(), std::ref(random));
    } else {
      for (std::string& word : x.elements<std::string>()) word = std::to_string(random());
    }
    View from(x);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t size = from.dims[axis];
      const auto change = random() % 8;
      if (change == 0) from.narrow(axis, size - 1, size, -1);
      if (change == 1) from.narrow(axis, 0, (size + 1) / 2, 2);
      if (change == 2) from.strides[axis] = 0;
      if (change < 5) continue;
      std::swap(from.dims[axis], from.dims[axis / 2]);
      std::swap(from.strides[axis], from.strides[axis / 2]);
    }
    // Every other target has a margin, which must stay as it is.
    Shape padded = from.dims;
    for (int64_t& size : padded.dims()) size += trial % 2;
    const auto window = [&](const Tensor& tensor) {
      View view(tensor);
      for (int axis = 0; axis < shape.rank(); ++axis) view.narrow(axis, trial % 2, from.dims[axis]);
      return view;
    };
    const Tensor expected = Tensor::zeros(dtype, padded);
    copy_one_by_one(from, window(expected), 0, 0, 0);
    on_every_target([&] {
      const Tensor actual = Tensor::zeros(dtype, padded);
      cpu_backend().copy(from, window(actual));
      ASSERT_TRUE(actual.is_identical_to(expected))
          << text("{} {} {}", dtype, from.dims, from.strides);
    });
  }
}

TEST(Gather, PicksAlongAnyAxis) {
  const Tensor x = noise<int32_t>({7, 9, 50}, 0, 1e6);
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor indices = noise<int64_t>({20, 31}, 0, static_cast<double>(x.dim(axis)));
    const int64_t inner = x.shape().slice(axis + 1).size();
    const Tensor out = with_any_threads([&] {
      Tensor result(x.dtype(),
                    x.shape().slice(0, axis) + indices.shape() + x.shape().slice(axis + 1));
      cpu_backend().gather(x, axis, indices, result);
      return result;
    });
    for (int64_t i = 0; i < out.size(); ++i) {
      const int64_t row = i / inner;
      const int64_t source =
          row / indices.size() * x.dim(axis) + indices.int_at(row % indices.size());
      ASSERT_EQ(out.int_at(i), x.int_at(source * inner + i % inner));
    }
  }
}

TEST(Gather, QuotesABadIndex) {
  Tensor out(DType::kFloat32, {1, 2});
  const Tensor indices = vector_of<int32_t>({0, 5}).reshaped({1, 2});
  EXPECT_EQ(message_of([&] { cpu_backend().gather(noise({2}), 0, indices, out); }),
            "indices[0,1] = 5 is not in [0, 2)");
}

Tensor scattered(Combine how, const Tensor& indices, const Tensor& updates, const Tensor& start) {
  Tensor target = start.clone();
  cpu_backend().scatter(how, indices, updates, target);
  return target;
}

TEST(Scatter, AddsInTheOrderOfTheIndices) {
  const Tensor start = noise({11, 101});
  const Tensor indices = noise<int32_t>({2000}, 0, 11);
  const Tensor updates = noise({2000, 101}, -1, 1, 2);
  Tensor expected = start.clone();
  for (int64_t i = 0; i < updates.size(); ++i) {
    expected.data<float>()[indices.int_at(i / 101) * 101 + i % 101] += updates.data<float>()[i];
  }
  on_every_target([&] {
    EXPECT_TRUE(with_any_threads([&] {
                  return scattered(Combine::kSum, indices, updates, start);
                }).is_identical_to(expected));
  });
}

TEST(Scatter, SharesAScalarAndWidensNarrowTypes) {
  const Tensor start = vector_of<std::int8_t>({8, 9, 1, 2}).reshaped({2, 2});
  const Tensor twice = vector_of<int64_t>({0, 0});
  const Tensor two = Tensor::scalar(std::int8_t{2});
  EXPECT_EQ(scattered(Combine::kReplace, twice, two, start).to_ints(), Dims({2, 2, 1, 2}));
  EXPECT_EQ(scattered(Combine::kSub, twice, two, start).to_ints(), Dims({4, 5, 1, 2}));
  EXPECT_EQ(scattered(Combine::kProd, twice, two, start).to_ints(), Dims({32, 36, 1, 2}));
}

TEST(Scatter, WritesNothingIfItFails) {
  Tensor target = vector_of<int32_t>({8, 9});
  const Tensor updates = vector_of<int32_t>({2, 0});
  EXPECT_THROW(cpu_backend().scatter(Combine::kSum, vector_of<int32_t>({0, -1}), updates, target),
               Error);
  EXPECT_THROW(cpu_backend().scatter(Combine::kDiv, vector_of<int32_t>({0, 1}), updates, target),
               Error);
  EXPECT_EQ(target.to_ints(), Dims({8, 9}));
}

}  // namespace
}  // namespace flowstone::primitive_testing
