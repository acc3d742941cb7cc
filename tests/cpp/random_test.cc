#include <cmath>

#include "backend/philox.h"
#include "primitive_testing.h"

namespace flowstone::primitive_testing {
namespace {

Tensor drawn(Distribution distribution, RandomStream stream, DType dtype, int64_t size) {
  return with_any_threads([&] {
    Tensor out(dtype, {size});
    cpu_backend().random(distribution, stream, out);
    return out;
  });
}

// The known answer of Random123 for a key and a counter of zeros.
TEST(Random, IsPhilox) {
  const std::array<std::uint32_t, 4> expected = {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8};
  EXPECT_EQ(philox::block_at({}), expected);
}

TEST(Random, VectorsFollowTheCounterThroughCarries) {
  on_every_target([] {
    for (const std::uint64_t start : {0ULL, 0xFFFFFFF3ULL, ~0ULL - 300}) {
      const RandomStream stream = {0xFEDCBA9876543210, start, 0x1FFFFFFFF};
      const Tensor words = drawn(Distribution::kBits, stream, DType::kInt32, 40'003);
      for (int64_t i = 0; i < words.size(); ++i) {
        ASSERT_EQ(words.data<std::uint32_t>()[i],
                  philox::block_at(philox::advanced(stream, i / 4))[i % 4]);
      }
    }
  });
}

TEST(Random, DistributionsHaveTheirMomentsAndBounds) {
  struct Case {
    Distribution distribution;
    double mean;
    double mean_square;
    double limit;
  };
  constexpr int64_t kCount = 100'001;
  for (const Case test :
       {Case{Distribution::kUniform, 0.5, 1.0 / 3, std::nextafter(1.0, 0.0)},
        Case{Distribution::kNormal, 0, 1, 6}, Case{Distribution::kTruncatedNormal, 0, 0.7737, 2}}) {
    for (const DType dtype :
         {DType::kBFloat16, DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
      const Tensor x = drawn(test.distribution, {1, 2, 3}, dtype, kCount);
      double sum = 0;
      double squares = 0;
      for (int64_t i = 0; i < kCount; ++i) {
        const double value = x.double_at(i);
        ASSERT_LE(std::abs(value), test.limit);
        sum += value;
        squares += value * value;
      }
      EXPECT_NEAR(sum / kCount, test.mean, 0.015);
      EXPECT_NEAR(squares / kCount, test.mean_square, 0.015);
    }
  }
}

}  // namespace
}  // namespace flowstone::primitive_testing
