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

// `finish` is + for functions that CUDA rounds correctly.
#define CUDA_DOUBLE_UNARY(name, finish)                                 \
  inline double name(double x) { return finish(__builtin_##name(x)); }  \
  inline float name(float x) { return finish(__builtin_##name##f(x)); } \
  inline float name##f(float x) { return name(x); }
#define CUDA_DOUBLE_BINARY(name, finish)                                            \
  inline double name(double x, double y) { return finish(__builtin_##name(x, y)); } \
  inline float name(float x, float y) { return finish(__builtin_##name##f(x, y)); } \
  inline float name##f(float x, float y) { return name(x, y); }
CUDA_DOUBLE_UNARY(ceil, +)
CUDA_DOUBLE_UNARY(fabs, +)
CUDA_DOUBLE_UNARY(floor, +)
CUDA_DOUBLE_UNARY(nearbyint, +)
CUDA_DOUBLE_UNARY(rint, +)
CUDA_DOUBLE_UNARY(round, +)
CUDA_DOUBLE_UNARY(sqrt, +)
CUDA_DOUBLE_UNARY(trunc, +)
CUDA_DOUBLE_UNARY(acos, cuda_double::blur)
CUDA_DOUBLE_UNARY(acosh, cuda_double::blur)
CUDA_DOUBLE_UNARY(asin, cuda_double::blur)
CUDA_DOUBLE_UNARY(asinh, cuda_double::blur)
CUDA_DOUBLE_UNARY(atan, cuda_double::blur)
CUDA_DOUBLE_UNARY(atanh, cuda_double::blur)
CUDA_DOUBLE_UNARY(cbrt, cuda_double::blur)
CUDA_DOUBLE_UNARY(cos, cuda_double::blur)
CUDA_DOUBLE_UNARY(cosh, cuda_double::blur)
CUDA_DOUBLE_UNARY(erf, cuda_double::blur)
CUDA_DOUBLE_UNARY(erfc, cuda_double::blur)
CUDA_DOUBLE_UNARY(exp, cuda_double::blur)
CUDA_DOUBLE_UNARY(exp2, cuda_double::blur)
CUDA_DOUBLE_UNARY(expm1, cuda_double::blur)
CUDA_DOUBLE_UNARY(lgamma, cuda_double::blur)
CUDA_DOUBLE_UNARY(log, cuda_double::blur)
CUDA_DOUBLE_UNARY(log10, cuda_double::blur)
CUDA_DOUBLE_UNARY(log1p, cuda_double::blur)
CUDA_DOUBLE_UNARY(log2, cuda_double::blur)
CUDA_DOUBLE_UNARY(sin, cuda_double::blur)
CUDA_DOUBLE_UNARY(sinh, cuda_double::blur)
CUDA_DOUBLE_UNARY(tan, cuda_double::blur)
CUDA_DOUBLE_UNARY(tanh, cuda_double::blur)
CUDA_DOUBLE_UNARY(tgamma, cuda_double::blur)
CUDA_DOUBLE_BINARY(copysign, +)
CUDA_DOUBLE_BINARY(fmax, +)
CUDA_DOUBLE_BINARY(fmin, +)
CUDA_DOUBLE_BINARY(fmod, +)
CUDA_DOUBLE_BINARY(nextafter, +)
CUDA_DOUBLE_BINARY(remainder, +)
CUDA_DOUBLE_BINARY(atan2, cuda_double::blur)
CUDA_DOUBLE_BINARY(hypot, cuda_double::blur)
CUDA_DOUBLE_BINARY(pow, cuda_double::blur)
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fmaf(float x, float y, float z) { return fma(x, y, z); }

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
