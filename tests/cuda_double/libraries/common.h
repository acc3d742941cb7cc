// What the stand-ins for cuBLAS and cuDNN share. They compute in float64 and round once.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "../double.h"

namespace cuda_double {

struct Refusal {
  int status;
  std::string cause;
};

inline void require(bool condition, int status, const char* cause) {
  if (!condition) throw Refusal{status, cause};
}

// The status of a library's function whose body may throw a Refusal.
template <class Status, class Body>
Status answer(const char* call, Status requested_failure, const Body& body) {
  if (should_fail(call)) return requested_failure;
  try {
    body();
    return Status{};
  } catch (const Refusal& refusal) {
    report(call, refusal.cause);
    return static_cast<Status>(refusal.status);
  }
}

// A floating type, whose value is its size in bytes.
enum Type { kHalf = 2, kFloat = 4, kDouble = 8 };

inline double from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  const double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

inline std::uint16_t to_half(double value) {
  if (std::isnan(value)) return 0x7e00;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::abs(value) >= 65520) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(value), -14);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), 10 - exponent)));
  return sign | (((exponent + 14) << 10) + steps);
}

inline double load(const void* data, Type type, std::int64_t i) {
  if (type == kHalf) return from_half(static_cast<const std::uint16_t*>(data)[i]);
  return type == kFloat ? static_cast<const float*>(data)[i] : static_cast<const double*>(data)[i];
}

inline void store(void* data, Type type, std::int64_t i, double value) {
  if (type == kHalf) static_cast<std::uint16_t*>(data)[i] = to_half(value);
  if (type == kFloat) static_cast<float*>(data)[i] = static_cast<float>(value);
  if (type == kDouble) static_cast<double*>(data)[i] = value;
}

// Keeps ten bits of the fraction.
inline double to_tf32(double value) {
  if (!std::isfinite(value)) return value;
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return std::bit_cast<float>((bits + 0x1000U) & ~0x1fffU);
}

// alpha * result + beta * destination, where a beta of zero leaves the destination unread.
struct Blend {
  double alpha = 1, beta = 0;

  void into(void* data, Type type, std::int64_t i, double result) const {
    store(data, type, i, beta == 0 ? alpha * result : alpha * result + beta * load(data, type, i));
  }
};

inline Blend read_blend(const void* alpha, const void* beta, Type type, int refusal) {
  require(alpha && beta && !is_device_address(alpha) && !is_device_address(beta), refusal,
          "alpha and beta must be on the host");
  return {load(alpha, type, 0), load(beta, type, 0)};
}

inline bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  const auto x = reinterpret_cast<std::uintptr_t>(a), y = reinterpret_cast<std::uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && x < y + b_bytes && y < x + a_bytes;
}

// Leaves NaNs at both ends of a workspace, to spoil whatever else is kept there.
inline void use_workspace(void* address, std::size_t bytes, std::size_t alignment) {
  if (bytes == 0) return;
  auto* data = static_cast<char*>(translate(address, bytes, alignment));
  const std::size_t end = std::min<std::size_t>(bytes, 4096);
  std::memset(data, 0xff, end);
  std::memset(data + bytes - end, 0xff, end);
}

// A library's handle, which belongs to the device that was current when it was made.
struct Handle {
  int device = current_device();
  CUstream stream = nullptr;

  void run(const char* call, int refusal, std::function<void()> work) const {
    require(device == current_device(), refusal, "the handle's device is not the current one");
    require(stream != nullptr, refusal, "the handle is still on the default stream");
    require(enqueue(stream, call, std::move(work)) == CUDA_SUCCESS, refusal,
            "the stream took no work");
  }
};

template <class Context>
void create_handle(const char* call, Context** handle, int refusal) {
  require(handle != nullptr, refusal, "the result is null");
  require(current_device() >= 0, refusal, "no context is current");
  require(unsafe_during_capture(call) == CUDA_SUCCESS, refusal, "a stream is being captured");
  *handle = new Context;
}

}  // namespace cuda_double
