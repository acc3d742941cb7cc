// What every kernel may use. The text of backend/scalar_formulas.h follows it.

#define FLOWSTONE_SHARED __device__ inline

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;
static_assert(sizeof(int64_t) == 8, "kernels take the host's structs as they lie in memory");

template <class To, class From>
__device__ inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  union {
    From from;
    To to;
  } both = {from};
  return both.to;
}

// The 16-bit floating types convert to and from float with the very bits of core/half.h.
struct Float16 {
  Float16() = default;
  __device__ explicit Float16(float value) {
    const uint32_t word = bit_cast<uint32_t>(value);
    const uint32_t rest = word & 0x7FFFFFFFU;
    uint32_t magnitude = (rest - (112U << 23) + 0xFFFU + ((rest >> 13) & 1U)) >> 13;
    if (rest >= 143U << 23) magnitude = rest > 0x7F800000U ? 0x7E00U : 0x7C00U;
    if (rest < 113U << 23) magnitude = bit_cast<uint32_t>(bit_cast<float>(rest) + 0.5F);
    bits = uint16_t(((word >> 16) & 0x8000U) | magnitude);
  }
  __device__ explicit operator float() const {
    const uint32_t rest = bits & 0x7FFFU;
    uint32_t magnitude = (rest << 13) + (rest >= 0x7C00U ? 224U << 23 : 112U << 23);
    if (rest < 0x0400U) magnitude = bit_cast<uint32_t>(float(rest) * 0x1p-24F);
    return bit_cast<float>((bits & 0x8000U) << 16 | magnitude);
  }

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  __device__ explicit BFloat16(float value) {
    const uint32_t word = bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits = uint16_t(is_nan ? 0x7FC0U : (word + 0x7FFFU + ((word >> 16) & 1U)) >> 16);
  }
  __device__ explicit operator float() const { return bit_cast<float>(uint32_t(bits) << 16); }

  uint16_t bits;
};

// Made by cuda::Divisor, whose layout this is.
struct Divisor {
  int64_t value;
  uint32_t multiplier;
  uint32_t shift;
};

// For n and a divisor below 2^31.
__device__ inline uint32_t quotient(uint32_t n, const Divisor& by) {
  return (__umulhi(n, by.multiplier) + n) >> by.shift;
}
__device__ inline int32_t quotient(int32_t n, const Divisor& by) {
  return int32_t(quotient(uint32_t(n), by));
}
// For any n that is not negative.
__device__ inline int64_t quotient(int64_t n, const Divisor& by) {
  return (n | by.value) >> 31 == 0 ? int64_t(quotient(uint32_t(n), by)) : n / by.value;
}

__device__ inline double log_gamma(double x) { return lgamma(x); }
