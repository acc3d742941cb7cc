#pragma once

#include <bit>
#include <cstdint>

namespace flowstone {

// The two 16-bit floating types, stored as their bits. Narrowing rounds to nearest, ties to even.

inline float from_float16(std::uint16_t bits) {
  const std::uint32_t sign = static_cast<std::uint32_t>(bits & 0x8000U) << 16;
  const std::uint32_t rest = bits & 0x7FFFU;
  std::uint32_t magnitude = (rest << 13) + (112U << 23);
  if (rest >= 0x7C00U) magnitude += 112U << 23;
  if (rest < 0x0400U) magnitude = std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  return std::bit_cast<float>(sign | magnitude);
}

inline std::uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const std::uint32_t rest = bits & 0x7FFFFFFFU;
  if (rest >= 143U << 23) return sign | (rest > 0x7F800000U ? 0x7E00U : 0x7C00U);
  if (rest < 113U << 23) {
    // Adding 0.5 leaves the subnormal, rounded, in the low bits.
    return sign | (std::bit_cast<std::uint32_t>(std::bit_cast<float>(rest) + 0.5F) & 0xFFFFU);
  }
  return sign | ((rest - (112U << 23) + 0xFFFU + ((rest >> 13) & 1U)) >> 13);
}

inline float from_bfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

inline std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

}  // namespace flowstone
