#pragma once

#include <cstddef>

namespace flowstone {

// Adds a word to a hash. For tables in memory only: no file or result may depend on it.
constexpr std::size_t mix(std::size_t hash, std::size_t more) {
  hash = (hash + more) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 32;
}

}  // namespace flowstone
