// A team reads its row three times, the last two from the caches. combine() is the maximum.
// `out` may be `x`: a thread reads only the elements that it writes.

struct Arguments {
  const T* x;
  T* out;
  int64_t rows;
  int64_t length;  // at most 2^30
  int32_t depth;  // threads for each row, a power of two
  bool logarithm;
};

constexpr int kBatch = 4;  // loads in flight

// Beyond the end there is minus infinity, which adds nothing to either fold.
__device__ inline void load_batch(const T* x, int first, int step, int end, T* batch) {
#pragma unroll
  for (int j = 0; j < kBatch; ++j) {
    batch[j] = first + j * step < end ? x[first + j * step] : identity();
  }
}

extern "C" __global__ void __launch_bounds__(1024) run(Arguments a) {
  __shared__ T maxima[1024];
  __shared__ T sums[1024];
  const int64_t row = thread_number() / a.depth;
  const int end = row < a.rows ? int(a.length) : 0;
  const T* x = a.x + row * end;
  T* out = a.out + row * end;
  const int start = int(threadIdx.x) & (a.depth - 1);
  const int step = kBatch * a.depth;
  T v[kBatch];

  T greatest = identity();
#pragma unroll 1
  for (int i = start; i < end; i += step) {
    load_batch(x, i, a.depth, end, v);
    greatest = combine(greatest, combine(combine(v[0], v[1]), combine(v[2], v[3])));
  }
  greatest = across_team(greatest, 1, a.depth, maxima, [](T p, T q) { return combine(p, q); });

  double own = 0;
#pragma unroll 1
  for (int i = start; i < end; i += step) {
    load_batch(x, i, a.depth, end, v);
    own += (exp(v[0] - greatest) + exp(v[1] - greatest)) +
           (exp(v[2] - greatest) + exp(v[3] - greatest));
  }
  const T sum = across_team(T(own), 1, a.depth, sums, [](T p, T q) { return p + q; });

  const T factor = a.logarithm ? log(sum) : 1 / sum;
#pragma unroll 1
  for (int i = start; i < end; i += step) {
    load_batch(x, i, a.depth, end, v);
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const T shifted = v[j] - greatest;
      const int at = i + j * a.depth;
      if (at < end) out[at] = a.logarithm ? shifted - factor : exp(shifted) * factor;
    }
  }
}
