// The random primitive. Every element's place in the stream is fixed, so threads change nothing.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/widen.h"
#include "backend/philox.h"
#include "backend/scalar_functions.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/random.cc"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Writes the 4 * blocks words that follow `stream`.
void draw_words(RandomStream stream, int64_t blocks, std::uint32_t* out) {
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  // A lane for each block. Words sit in the low halves, and what is above them is ignored.
  const hn::ScalableTag<std::uint64_t> d;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const bool carries = philox::advanced(stream, blocks).counter_high != stream.counter_high;
  auto counters = hn::Add(hn::Iota(d, 0), hn::Set(d, stream.counter_low));
  for (; !carries && done + lanes <= blocks; done += lanes) {
    auto w0 = counters;
    auto w1 = hn::ShiftRight<32>(w0);
    auto w2 = hn::Set(d, stream.counter_high);
    auto w3 = hn::ShiftRight<32>(w2);
#pragma GCC unroll 10
    for (std::uint64_t round = 0; round < philox::kRounds; ++round) {
      const auto first =
          hn::MulEven(hn::BitCast(halves, w0), hn::Set(halves, philox::kMultipliers[0]));
      const auto second =
          hn::MulEven(hn::BitCast(halves, w2), hn::Set(halves, philox::kMultipliers[1]));
      const auto key0 = hn::Set(d, stream.key + round * philox::kKeySteps[0]);
      const auto key1 = hn::Set(d, (stream.key >> 32) + round * philox::kKeySteps[1]);
      w0 = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(w1, key0));
      w2 = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(w3, key1));
      w1 = second;
      w3 = first;
    }
    const auto low = hn::Set(d, 0xFFFFFFFFU);
    hn::StoreInterleaved2(hn::Or(hn::And(w0, low), hn::ShiftLeft<32>(w1)),
                          hn::Or(hn::And(w2, low), hn::ShiftLeft<32>(w3)), d,
                          reinterpret_cast<std::uint64_t*>(out + 4 * done));
    counters = hn::Add(counters, hn::Set(d, lanes));
  }
#endif
  for (; done < blocks; ++done) {
    const auto words = philox::block_at(philox::advanced(stream, done));
    std::copy(words.begin(), words.end(), out + 4 * done);
  }
}

// Numbers in [0, 1) whose binary digits are the low `bits` of each word.
void to_fractions(const std::uint32_t* words, int64_t count, int bits, float* out) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int32_t mask = (1 << bits) - 1;
  const float scale = 1 / static_cast<float>(1 << bits);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto digits =
        hn::And(hn::LoadU(di, reinterpret_cast<const int32_t*>(words + i)), hn::Set(di, mask));
    hn::StoreU(hn::Mul(hn::ConvertTo(d, digits), hn::Set(d, scale)), d, out + i);
  }
  for (; i < count; ++i) out[i] = static_cast<float>(words[i] & mask) * scale;
}

template <class T>
void normals_in_pairs(const std::uint32_t* words, int64_t count, T* out) {
  for (int64_t i = 0; i < count; i += 2) {
    T pair[2];
    scalar::normal_pair(words + i * (sizeof(T) / 4), pair);
    out[i] = pair[0];
    if (i + 1 < count) out[i + 1] = pair[1];
  }
}

// The same, in loops that the compiler turns into vector code.
HWY_FLATTEN void to_normals(const std::uint32_t* words, int64_t count, float* out) {
  constexpr int64_t kPairs = 16;
  int64_t i = 0;
  for (; i + 2 * kPairs <= count; i += 2 * kPairs) {
    float squares[kPairs];
    float sines[kPairs];
    float cosines[kPairs];
    const std::uint32_t* own = words + i;
    for (int64_t j = 0; j < kPairs; ++j) {
      squares[j] = scalar::squared_radius<float>(own + 2 * j);
      scalar::direction(own + 2 * j + 1, sines[j], cosines[j]);
    }
    for (int64_t j = 0; j < kPairs; ++j) {
      const float radius = std::sqrt(squares[j]);
      out[i + 2 * j] = radius * sines[j];
      out[i + 2 * j + 1] = radius * cosines[j];
    }
  }
  normals_in_pairs(words + i, count - i, out + i);
}

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {
namespace {

HWY_EXPORT(draw_words);
HWY_EXPORT(to_fractions);
HWY_EXPORT(to_normals);

using std::uint32_t;

// An element takes as many bytes of the stream as it has.
template <class T>
constexpr int64_t kWordsFor = sizeof(T) / sizeof(uint32_t);
template <class T>
constexpr int64_t kPerBlock = 4 / kWordsFor<T>;

template <class T>
std::array<T, 2> normal_pair(const uint32_t* words) {
  std::array<T, 2> pair;
  scalar::normal_pair(words, pair.data());
  return pair;
}

// Calls convert(words, count, out) on consecutive stretches of the stream and of `out`.
template <class T, class Convert>
void fill(RandomStream stream, Tensor& out, int64_t cost, Convert convert) {
  constexpr int64_t kBlocks = 256;
  constexpr int64_t kStretch = kBlocks * kPerBlock<T>;
  const int64_t size = out.size();
  parallel_ranges(divide_up(size, kStretch), kThreadElements / (kStretch * cost),
                  [&](int64_t first, int64_t last) {
                    alignas(64) uint32_t words[4 * kBlocks];
                    for (int64_t i = first; i < last; ++i) {
                      const int64_t count = std::min(kStretch, size - i * kStretch);
                      HWY_DYNAMIC_DISPATCH(draw_words)
                      (philox::advanced(stream, i * kBlocks), divide_up(count, kPerBlock<T>),
                       words);
                      convert(words, count, out.data<T>() + i * kStretch);
                    }
                  });
}

template <class T>
void fill_bits(RandomStream stream, Tensor& out) {
  fill<T>(stream, out, 2, [](const uint32_t* words, int64_t count, T* to) {
    std::memcpy(to, words, count * sizeof(T));
  });
}

// A 16-bit type gets only as many digits as it holds, so that none rounds up to 1.
void fill_uniform_floats(RandomStream stream, DType meant, Tensor& out) {
  int bits = 23;
  if (meant != DType::kFloat32) bits = meant == DType::kFloat16 ? 10 : 7;
  fill<float>(stream, out, 2, [&](const uint32_t* words, int64_t count, float* to) {
    HWY_DYNAMIC_DISPATCH(to_fractions)(words, count, bits, to);
  });
}

void fill_uniform_doubles(RandomStream stream, Tensor& out) {
  fill<double>(stream, out, 4, [](const uint32_t* words, int64_t count, double* to) {
    for (int64_t i = 0; i < count; ++i) to[i] = scalar::fraction<double>(words + 2 * i);
  });
}

template <class T>
void fill_normal(RandomStream stream, Tensor& out) {
  if constexpr (std::is_same_v<T, float>) {
    fill<T>(stream, out, 8, [](const uint32_t* words, int64_t count, T* to) {
      HWY_DYNAMIC_DISPATCH(to_normals)(words, count, to);
    });
  } else {
    fill<T>(stream, out, 16, HWY_STATIC_DISPATCH(normals_in_pairs<T>));
  }
}

// Draws are rejected, so each block's worth of elements starts at a place of its own.
template <class T>
void fill_truncated_normal(RandomStream stream, Tensor& out) {
  constexpr int64_t kGroup = kPerBlock<T>;
  constexpr std::uint64_t kSpacing = kGroup * philox::kBlocksPerElement / 4;
  const int64_t size = out.size();
  T* to = out.data<T>();
  parallel_ranges(divide_up(size, kGroup), kThreadElements / 128, [&](int64_t first, int64_t last) {
    for (int64_t group = first; group < last; ++group) {
      int64_t next = group * kGroup;
      const int64_t end = std::min(size, next + kGroup);
      for (std::uint64_t block = group * kSpacing; next < end; ++block) {
        const auto words = philox::block_at(philox::advanced(stream, block));
        for (int64_t word = 0; word < 4 && next < end; word += 2 * kWordsFor<T>) {
          for (const T value : normal_pair<T>(&words[word])) {
            if (std::abs(value) < 2 && next < end) to[next++] = value;
          }
        }
      }
    }
  });
}

void fill_floating(Distribution distribution, RandomStream stream, DType meant, Tensor& out) {
  const bool single = out.dtype() == DType::kFloat32;
  if (distribution == Distribution::kUniform) {
    single ? fill_uniform_floats(stream, meant, out) : fill_uniform_doubles(stream, out);
  } else if (distribution == Distribution::kNormal) {
    single ? fill_normal<float>(stream, out) : fill_normal<double>(stream, out);
  } else {
    single ? fill_truncated_normal<float>(stream, out) : fill_truncated_normal<double>(stream, out);
  }
}

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::random(Distribution distribution, RandomStream stream, Tensor& out) const {
  const DType dtype = out.dtype();
  if (distribution == Distribution::kBits) {
    if (dtype == DType::kInt32) return cpu::fill_bits<int32_t>(stream, out);
    if (dtype == DType::kInt64) return cpu::fill_bits<int64_t>(stream, out);
  } else if (dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    return cpu::fill_floating(distribution, stream, dtype, out);
  } else if (is_floating(dtype)) {
    Tensor wide(DType::kFloat32, out.shape());
    cpu::fill_floating(distribution, stream, dtype, wide);
    return cpu::cast_into(wide, out);
  }
  fail(Code::kUnimplemented, "this distribution is not supported for {}", dtype);
}

}  // namespace flowstone
#endif
