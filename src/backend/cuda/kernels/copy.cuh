// A strided copy. Before this come PART, kParts, kTiled, kMostAxes, kThreads, kWordsPerThread,
// kSide and INDEX, a signed type that holds every count and offset.

using Index = INDEX;

struct alignas(kParts * sizeof(PART)) Word {
  PART parts[kParts];
};

struct Axis {
  Divisor size;
  int64_t from;  // the strides, in words
  int64_t to;
};

struct Arguments {
  const Word* from;
  Word* to;
  int64_t count;
  int64_t rank;
  Axis axes[kMostAxes];  // innermost first
};

struct Offsets {
  Index from;
  Index to;
};

// Of the place with this number, when the axes from kFirst on are counted through.
template <int kFirst>
__device__ inline Offsets offsets_of(Index number, const Arguments& a) {
  Offsets offsets = {0, 0};
#pragma unroll
  for (int i = kFirst; i < kMostAxes; ++i) {
    if (i >= a.rank) break;
    const Index outer = quotient(number, a.axes[i].size);
    const Index along = number - outer * Index(a.axes[i].size.value);
    offsets.from += along * Index(a.axes[i].from);
    offsets.to += along * Index(a.axes[i].to);
    number = outer;
  }
  return offsets;
}

// All of a thread's loads are under way before its first store waits for one.
__device__ inline void copy_words(const Arguments& a) {
  const Index first = Index(blockIdx.x) * (kThreads * kWordsPerThread) + Index(threadIdx.x);
  Word words[kWordsPerThread];
  Index targets[kWordsPerThread];
#pragma unroll
  for (int i = 0; i < kWordsPerThread; ++i) {
    if (first + i * kThreads >= Index(a.count)) continue;
    const Offsets offsets = offsets_of<0>(first + i * kThreads, a);
    words[i] = a.from[offsets.from];
    targets[i] = offsets.to;
  }
#pragma unroll
  for (int i = 0; i < kWordsPerThread; ++i) {
    if (first + i * kThreads < Index(a.count)) a.to[targets[i]] = words[i];
  }
}

// The target runs along the first axis and the source along the second. A block moves a square.
__device__ inline void copy_tile(const Arguments& a) {
  __shared__ Word tile[kSide][kSide + 1];  // the odd length spreads a column over the banks
  const Index columns = Index(a.axes[0].size.value);
  const Index rows = Index(a.axes[1].size.value);
  const uint32_t across = uint32_t((columns + kSide - 1) / kSide);
  const uint32_t down = uint32_t((rows + kSide - 1) / kSide);
  const Index left = Index(blockIdx.x % across) * kSide;
  const Index top = Index(blockIdx.x / across % down) * kSide;
  const Offsets plane = offsets_of<2>(Index(blockIdx.x / across / down), a);
  const int lane = int(threadIdx.x % kSide);
  const int warp = int(threadIdx.x / kSide);
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / kSide) {
    const Index column = left + warp + i;
    const Index row = top + lane;
    if (column >= columns || row >= rows) continue;
    tile[warp + i][lane] =
        a.from[plane.from + column * Index(a.axes[0].from) + row * Index(a.axes[1].from)];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / kSide) {
    const Index column = left + lane;
    const Index row = top + warp + i;
    if (column >= columns || row >= rows) continue;
    a.to[plane.to + column * Index(a.axes[0].to) + row * Index(a.axes[1].to)] =
        tile[lane][warp + i];
  }
}

extern "C" __global__ void run(const Arguments a) {
  if constexpr (kTiled) {
    copy_tile(a);
  } else {
    copy_words(a);
  }
}
