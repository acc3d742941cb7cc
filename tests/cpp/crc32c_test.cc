#include "formats/crc32c.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace flowstone {
namespace {

TEST(Crc32c, LongTextsAgreeWithByteByByteAndWithTheirParts) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283U);
  std::mt19937 random(1);
  std::string bytes(70000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  const std::string_view all = bytes;
  std::uint32_t expected = 0;
  for (std::size_t size = 1; size <= all.size(); ++size) {
    expected = crc32c(all.substr(size - 1, 1), expected);
    if (size % 331 != 0) continue;
    const std::string_view first = all.substr(0, size / 3);
    const std::string_view second = all.substr(first.size(), size - first.size());
    EXPECT_EQ(crc32c(all.substr(0, size)), expected);
    EXPECT_EQ(crc32c(second, crc32c(first)), expected);
    EXPECT_EQ(join_crcs(crc32c(first), crc32c(second), second.size()), expected);
  }
}

}  // namespace
}  // namespace flowstone
