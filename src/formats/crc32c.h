#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace flowstone {

static_assert(std::endian::native == std::endian::little, "files are read as little-endian words");

// The Castagnoli checksum. `previous` is that of the bytes before these.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t previous = 0);

// The checksum of two texts in a row, from that of each.
std::uint32_t join_crcs(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);

// The form in which files store a checksum.
constexpr std::uint32_t masked_crc(std::uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8U; }

}  // namespace flowstone
