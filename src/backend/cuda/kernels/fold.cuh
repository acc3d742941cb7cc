// One pass of a reduction or, with SEARCH, of a search for the position of an extreme. SEARCH
// is the expression that says whether a is better than b.

// The threads of a block of 256 form teams of `columns` x `depth`, both powers of two. A team folds
// one piece of `columns` adjacent lines, from [outer, length, inner] to [outer, pieces, inner].
struct Arguments {
  const T* x;
  const int64_t* x_positions;  // of a search's earlier pass, or null
  T* out;
  int64_t* positions;
  int64_t outer, length, inner, piece, pieces, divisor;
  int32_t columns, depth;
};

#ifdef SEARCH
__device__ inline bool better(T a, T b) { return SEARCH; }

struct Value {
  T value;
  int64_t position;
};

__device__ inline Value exchange(Value v, int lanes) {
  return {exchange(v.value, lanes), exchange(v.position, lanes)};
}
// NaN is never better, so a line without a value better than the identity gives position 0.
__device__ inline Value nothing() { return {identity(), 0}; }
__device__ inline Value load(const Arguments& a, int64_t at, int64_t position) {
  const T value = a.x[at];
  if (a.x_positions != nullptr) position = a.x_positions[at];
  return better(value, identity()) ? Value{value, position} : nothing();
}
__device__ inline Value join(Value a, Value b) {
  return better(b.value, a.value) || (b.value == a.value && b.position < a.position) ? b : a;
}
__device__ inline void store(const Arguments& a, int64_t at, Value v) {
  a.out[at] = v.value;
  a.positions[at] = v.position;
}
#else
using Value = T;

template <class V>
__device__ inline V divided(V sum, int64_t count) {
  return V(sum / count);
}
__device__ inline float divided(float sum, int64_t count) { return float(sum / double(count)); }

__device__ inline Value nothing() { return identity(); }
__device__ inline Value load(const Arguments& a, int64_t at, int64_t /*position*/) {
  return a.x[at];
}
__device__ inline Value join(Value a, Value b) { return combine(a, b); }
__device__ inline void store(const Arguments& a, int64_t at, Value v) {
  a.out[at] = a.divisor == 1 ? v : divided(v, a.divisor);
}
#endif

extern "C" __global__ void run(Arguments a) {
  __shared__ Value shared[256];
  const int team = a.columns * a.depth;
  const int member = int(threadIdx.x) & (team - 1);
  const int row = member / a.columns;
  const int64_t task = int64_t(blockIdx.x) * (256 / team) + int(threadIdx.x) / team;
  const int64_t tiles = (a.inner + a.columns - 1) / a.columns;
  const int64_t part = task / tiles;
  const int64_t column = (task - part * tiles) * a.columns + (member & (a.columns - 1));
  const int64_t outer = part / a.pieces;
  const int64_t start = (part - outer * a.pieces) * a.piece;
  const bool has_line = outer < a.outer && column < a.inner;
  const int count = !has_line ? 0 : int(a.length - start < a.piece ? a.length - start : a.piece);
  const int64_t step = a.depth * a.inner;
  int64_t at = (outer * a.length + start + row) * a.inner + column;

  // Eight loads are in flight at once, and meet as a tree.
  Value total = nothing();
#pragma unroll 1
  for (int i = row; i < count;) {
    Value v[8];
#pragma unroll
    for (int j = 0; j < 8; ++j, i += a.depth, at += step) {
      v[j] = i < count ? load(a, at, start + i) : nothing();
    }
    total = join(total, join(join(join(v[0], v[1]), join(v[2], v[3])),
                             join(join(v[4], v[5]), join(v[6], v[7]))));
  }
  total = across_team(total, a.columns, team, shared, [](Value x, Value y) { return join(x, y); });
  if (has_line && row == 0) store(a, part * a.inner + column, total);
}
