// Put before a kernel's source, this makes it host C++. It has no standard headers: NVRTC has none
// either, and they would take most of the time.
#pragma once

#include "kernel_abi.h"

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static
#define __syncthreads() cuda_double::synchronize_block(__LINE__)

extern "C" {
extern const cuda_double::Index threadIdx, blockIdx, blockDim, gridDim;
// From the linker.
extern __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];
}
constexpr int warpSize = 32;

#define CUDA_DOUBLE_SHUFFLE(name, kind)                                                         \
  template <class T>                                                                            \
  auto name(unsigned mask, T value, int operand, int width = 32, int line = __builtin_LINE()) { \
    union {                                                                                     \
      unsigned long bits;                                                                       \
      decltype(+value) number;                                                                  \
    } both = {0};                                                                               \
    both.number = value;                                                                        \
    both.bits = shuffle(cuda_double::Shuffle::kind, mask, both.bits, operand, width, line);     \
    return both.number;                                                                         \
  }
CUDA_DOUBLE_SHUFFLE(__shfl_sync, kIndex)
CUDA_DOUBLE_SHUFFLE(__shfl_up_sync, kUp)
CUDA_DOUBLE_SHUFFLE(__shfl_down_sync, kDown)
CUDA_DOUBLE_SHUFFLE(__shfl_xor_sync, kXor)

// Threads take turns only at barriers and shuffles, so plain code is atomic.
#define CUDA_DOUBLE_ATOMIC(T, name, result) \
  inline T name(T* address, T value) {      \
    const T old = *address;                 \
    *address = result;                      \
    return old;                             \
  }
#define CUDA_DOUBLE_ORDER(T)                                  \
  CUDA_DOUBLE_ATOMIC(T, atomicMin, value < old ? value : old) \
  CUDA_DOUBLE_ATOMIC(T, atomicMax, value > old ? value : old) \
  inline T min(T a, T b) { return b < a ? b : a; }            \
  inline T max(T a, T b) { return b > a ? b : a; }
#define CUDA_DOUBLE_INTEGER(T)                          \
  CUDA_DOUBLE_ORDER(T)                                  \
  CUDA_DOUBLE_ATOMIC(T, atomicAdd, old + value)         \
  CUDA_DOUBLE_ATOMIC(T, atomicOr, old | value)          \
  CUDA_DOUBLE_ATOMIC(T, atomicExch, value)              \
  inline T atomicCAS(T* address, T expected, T value) { \
    const T old = *address;                             \
    if (old == expected) *address = value;              \
    return old;                                         \
  }
CUDA_DOUBLE_INTEGER(int)
CUDA_DOUBLE_INTEGER(unsigned)
CUDA_DOUBLE_INTEGER(unsigned long long)
CUDA_DOUBLE_ORDER(long long)
inline long min(long a, long b) { return b < a ? b : a; }
inline long max(long a, long b) { return b > a ? b : a; }
inline void __threadfence() {}

inline unsigned __umulhi(unsigned a, unsigned b) { return (0UL + a) * b >> 32; }

#define CUDA_DOUBLE_UNARY(name)             \
  extern "C" double name(double) noexcept;  \
  extern "C" float name##f(float) noexcept; \
  inline float name(float x) { return name##f(x); }
#define CUDA_DOUBLE_BINARY(name)                   \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  inline float name(float x, float y) { return name##f(x, y); }
CUDA_DOUBLE_UNARY(acos)
CUDA_DOUBLE_UNARY(acosh)
CUDA_DOUBLE_UNARY(asin)
CUDA_DOUBLE_UNARY(asinh)
CUDA_DOUBLE_UNARY(atan)
CUDA_DOUBLE_UNARY(atanh)
CUDA_DOUBLE_UNARY(cbrt)
CUDA_DOUBLE_UNARY(ceil)
CUDA_DOUBLE_UNARY(cos)
CUDA_DOUBLE_UNARY(cosh)
CUDA_DOUBLE_UNARY(erf)
CUDA_DOUBLE_UNARY(erfc)
CUDA_DOUBLE_UNARY(exp)
CUDA_DOUBLE_UNARY(exp2)
CUDA_DOUBLE_UNARY(expm1)
CUDA_DOUBLE_UNARY(fabs)
CUDA_DOUBLE_UNARY(floor)
CUDA_DOUBLE_UNARY(lgamma)
CUDA_DOUBLE_UNARY(log)
CUDA_DOUBLE_UNARY(log10)
CUDA_DOUBLE_UNARY(log1p)
CUDA_DOUBLE_UNARY(log2)
CUDA_DOUBLE_UNARY(nearbyint)
CUDA_DOUBLE_UNARY(rint)
CUDA_DOUBLE_UNARY(round)
CUDA_DOUBLE_UNARY(sin)
CUDA_DOUBLE_UNARY(sinh)
CUDA_DOUBLE_UNARY(sqrt)
CUDA_DOUBLE_UNARY(tan)
CUDA_DOUBLE_UNARY(tanh)
CUDA_DOUBLE_UNARY(tgamma)
CUDA_DOUBLE_UNARY(trunc)
CUDA_DOUBLE_BINARY(atan2)
CUDA_DOUBLE_BINARY(copysign)
CUDA_DOUBLE_BINARY(fmax)
CUDA_DOUBLE_BINARY(fmin)
CUDA_DOUBLE_BINARY(fmod)
CUDA_DOUBLE_BINARY(hypot)
CUDA_DOUBLE_BINARY(nextafter)
CUDA_DOUBLE_BINARY(pow)
CUDA_DOUBLE_BINARY(remainder)
extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }

#define CUDA_DOUBLE_PREDICATE(name)                         \
  inline bool name(float x) { return __builtin_##name(x); } \
  inline bool name(double x) { return __builtin_##name(x); }
CUDA_DOUBLE_PREDICATE(isfinite)
CUDA_DOUBLE_PREDICATE(isinf)
CUDA_DOUBLE_PREDICATE(isnan)
CUDA_DOUBLE_PREDICATE(signbit)

namespace cuda_double {

template <class Argument>
Argument argument_of(void (*kernel)(Argument));

template <auto kKernel>
constexpr Entry entry_of(unsigned long max_threads) {
  using Argument = decltype(argument_of(kKernel));
  const auto run = [](const void* bytes) { kKernel(*static_cast<const Argument*>(bytes)); };
  return {run, sizeof(Argument), max_threads, __ehdr_start, __bss_start, _end};
}

}  // namespace cuda_double
