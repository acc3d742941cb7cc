// A thread walks one piece of a line, with a running total of type T. Pieces are numbered in the
// order of the walk.

using Element = ELEMENT;

struct Arguments {
  const Element* x;
  const T* carries;  // [outer, pieces, inner], or null
  T* totals;         // likewise; if given, they are all that is written
  Element* out;
  int64_t outer, length, inner, piece, pieces;
  bool exclusive, reverse;
};

extern "C" __global__ void run(Arguments a) {
  const int64_t task = thread_number();
  const int64_t part = task / a.inner;
  const int64_t outer = part / a.pieces;
  if (outer >= a.outer) return;
  const int64_t start = (part - outer * a.pieces) * a.piece;
  const int64_t count = a.length - start < a.piece ? a.length - start : a.piece;
  const int64_t step = a.reverse ? -a.inner : a.inner;
  const int64_t origin =
      (outer * a.length + (a.reverse ? a.length - 1 - start : start)) * a.inner + task % a.inner;
  const Element* x = a.x + origin;

  T total = a.carries != nullptr ? a.carries[task] : identity();
  for (int64_t first = 0; first < count; first += 8) {
    T v[8];
#pragma unroll
    for (int j = 0; j < 8; ++j) v[j] = first + j < count ? T(x[(first + j) * step]) : identity();
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const T before = total;
      total = combine(total, v[j]);
      if (a.totals == nullptr && first + j < count) {
        a.out[origin + (first + j) * step] = Element(a.exclusive ? before : total);
      }
    }
  }
  if (a.totals != nullptr) a.totals[task] = total;
}
