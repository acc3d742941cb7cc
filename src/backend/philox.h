#pragma once

#include <array>
#include <cstdint>

#include "backend/backend.h"

// Philox-4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Each
// value of the counter gives a block of four words.
namespace flowstone::philox {

inline constexpr int kRounds = 10;
inline constexpr std::array<std::uint32_t, 2> kMultipliers = {0xD2511F53U, 0xCD9E8D57U};
inline constexpr std::array<std::uint32_t, 2> kKeySteps = {0x9E3779B9U, 0xBB67AE85U};

// How many blocks a draw of a tensor sets aside for each element, used or not.
inline constexpr std::uint64_t kBlocksPerElement = 256;

inline RandomStream advanced(RandomStream stream, std::uint64_t blocks) {
  stream.counter_low += blocks;
  if (stream.counter_low < blocks) ++stream.counter_high;
  return stream;
}

inline std::array<std::uint32_t, 4> block_at(RandomStream stream) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const auto high = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32); };
  std::array<std::uint32_t, 4> words = {low(stream.counter_low), high(stream.counter_low),
                                        low(stream.counter_high), high(stream.counter_high)};
#pragma GCC unroll 10
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    const std::uint64_t first = std::uint64_t{kMultipliers[0]} * words[0];
    const std::uint64_t second = std::uint64_t{kMultipliers[1]} * words[2];
    words = {high(second) ^ words[1] ^ (low(stream.key) + round * kKeySteps[0]), low(second),
             high(first) ^ words[3] ^ (high(stream.key) + round * kKeySteps[1]), low(first)};
  }
  return words;
}

}  // namespace flowstone::philox
