#include "core/allocator.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/poison.h"
#include "core/quotas.h"

namespace flowstone {
namespace {

TEST(Allocator, ABlockReturnsToTheThreadThatUsedIt) {
  if (kChecksAddresses) GTEST_SKIP() << "nothing is pooled";
  release_unused_memory();
  void* block = allocate(5000);
  std::thread([&] { deallocate(block, 5000); }).join();
  void* again = allocate(5000);
  EXPECT_EQ(again, block);
  deallocate(again, 5000);
}

// Nothing is touched, so this takes no memory.
TEST(Allocator, RefusesBlocksThatAreTooLargeOnlyTogether) {
  if (kChecksAddresses) GTEST_SKIP() << "nothing is pooled";
  const std::size_t bytes = usable_memory() / 5 * 2;
  void* first = allocate(bytes);
  void* second = allocate(bytes);
  EXPECT_THROW(allocate(bytes), Error);
  deallocate(first, bytes);
  deallocate(allocate(bytes), bytes);
  deallocate(second, bytes);
  release_unused_memory();
}

TEST(Allocator, BlocksAreAlignedAndApartOnEitherSideOfEachLimit) {
  std::vector<std::pair<unsigned char*, std::size_t>> blocks;
  for (int round = 0; round < 2; ++round) {
    for (std::size_t power = 1024; power <= std::size_t{1} << 20; power *= 2) {
      for (const std::size_t bytes : {power, power + 1, 2 * power - 64, 2 * power - 63}) {
        auto* block = static_cast<unsigned char*>(allocate(bytes));
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 64, 0U);
        std::memset(block, static_cast<int>(blocks.size()), bytes);
        blocks.emplace_back(block, bytes);
      }
    }
    for (; !blocks.empty(); blocks.pop_back()) {
      const auto [block, bytes] = blocks.back();
      EXPECT_EQ(block[0], blocks.size() - 1);
      EXPECT_EQ(block[bytes - 1], blocks.size() - 1);
      deallocate(block, bytes);
    }
  }
}

}  // namespace
}  // namespace flowstone
