#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/simd_targets.h"
#include "core/thread_pool.h"

namespace flowstone::primitive_testing {

template <class T>
Tensor vector_of(const std::vector<T>& values) {
  Tensor tensor(kDTypeOf<T>, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.data<T>());
  return tensor;
}

template <class T = float>
Tensor noise(const Shape& shape, double low = -2, double high = 2, unsigned seed = 1) {
  std::minstd_rand generator(seed * 7919);
  const double scale = (high - low) / std::minstd_rand::max();
  Tensor tensor(kDTypeOf<T>, shape);
  for (T& x : tensor.elements<T>())
    x = static_cast<T>(low + scale * static_cast<double>(generator()));
  return tensor;
}

// Where each element of a tensor of shape `to` lies in one of shape `from` that broadcasts to it.
inline std::vector<int64_t> broadcast_positions(const Shape& from, const Shape& to) {
  std::vector<int64_t> positions = {0};
  for (int axis = 0, own = from.rank() - to.rank(); axis < to.rank(); ++axis, ++own) {
    const int64_t size = own < 0 ? 1 : from[own];
    std::vector<int64_t> longer;
    for (const int64_t position : positions) {
      for (int64_t i = 0; i < to[axis]; ++i) longer.push_back(position * size + i % size);
    }
    positions = std::move(longer);
  }
  return positions;
}

inline void on_every_target(FunctionRef<void()> test) {
  struct Restore {
    ~Restore() { use_simd_target(""); }
  } const restore;
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    use_simd_target(target);
    test();
  }
}

// What `compute` gives, which must be the same bits with one thread and with several.
inline Tensor with_any_threads(FunctionRef<Tensor()> compute) {
  const ThreadLimit one(1);
  Tensor alone = compute();
  const ThreadLimit several(3);
  EXPECT_TRUE(compute().is_identical_to(alone)) << "threads changed the result";
  return alone;
}

inline std::string message_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace flowstone::primitive_testing
