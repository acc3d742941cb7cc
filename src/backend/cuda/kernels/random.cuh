// A thread makes the elements that one block of the stream has room for. Before this come ELEMENT,
// DRAWN (the type in which it is drawn), kDigits (of a uniform number), the flags kIsUniform,
// kIsNormal and kIsTruncated (none for raw words), and the constants of backend/philox.h.

struct Stream {
  uint64_t key;
  uint64_t counter_low;
  uint64_t counter_high;
};

struct Arguments {
  const Stream* stream;
  ELEMENT* out;
  int64_t size;
};

constexpr int kWordsEach = sizeof(DRAWN) / 4;
constexpr int kGroup = 4 / kWordsEach;

__device__ inline void draw_block(const Stream& stream, uint64_t block, uint32_t* words) {
  const uint64_t low = stream.counter_low + block;
  const uint64_t high = stream.counter_high + (low < block ? 1 : 0);
  words[0] = uint32_t(low);
  words[1] = uint32_t(low >> 32);
  words[2] = uint32_t(high);
  words[3] = uint32_t(high >> 32);
#pragma unroll
  for (uint32_t i = 0; i < kRounds; ++i) {
    const uint64_t first = uint64_t(kFirstMultiplier) * words[0];
    const uint64_t second = uint64_t(kSecondMultiplier) * words[2];
    words[0] = uint32_t(second >> 32) ^ words[1] ^ (uint32_t(stream.key) + i * kFirstKeyStep);
    words[1] = uint32_t(second);
    words[2] = uint32_t(first >> 32) ^ words[3] ^ (uint32_t(stream.key >> 32) + i * kSecondKeyStep);
    words[3] = uint32_t(first);
  }
}

template <class T>
__device__ inline void draw_group(const Stream& stream, uint64_t block, T* values) {
  uint32_t words[4];
  draw_block(stream, block, words);
#pragma unroll
  for (int i = 0; i < kGroup; ++i) {
    const uint32_t* own = words + i * kWordsEach;
    if constexpr (kIsNormal || kIsTruncated) {
      if (i % 2 == 0) normal_pair(own, values + i);
    } else if constexpr (kIsUniform) {
      const uint32_t scaled = own[0] << (23 - kDigits);
      values[i] = fraction<T>(sizeof(T) == 4 ? &scaled : own);
    } else {
      values[i] = T(uint64_t(own[kWordsEach - 1]) << 32 | own[0]);
    }
  }
}

struct alignas(kGroup * sizeof(ELEMENT)) Group {
  ELEMENT at[kGroup];
};

extern "C" __global__ void run(const Arguments a) {
  const int64_t group = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64_t left = a.size - group * kGroup;
  if (left <= 0) return;
  const int count = left < kGroup ? int(left) : kGroup;
  const Stream stream = *a.stream;
  ELEMENT* out = a.out + group * kGroup;
  DRAWN values[kGroup];

  if constexpr (kIsTruncated) {
    // Draws are rejected, so each group starts at a place of its own.
    int done = 0;
    for (uint64_t block = group * (kGroup * kBlocksPerElement / 4); done < count; ++block) {
      draw_group(stream, block, values);
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        if (values[i] > -2 && values[i] < 2 && done < count) out[done++] = ELEMENT(values[i]);
      }
    }
  } else {
    draw_group(stream, group, values);
    Group elements;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) elements.at[i] = ELEMENT(values[i]);
    if (count == kGroup && reinterpret_cast<uint64_t>(out) % sizeof(Group) == 0) {
      *reinterpret_cast<Group*>(out) = elements;
    } else {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        if (i < count) out[i] = elements.at[i];
      }
    }
  }
}
