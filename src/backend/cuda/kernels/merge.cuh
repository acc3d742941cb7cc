// One pass of a stable sort in descending order. An entry finds its own place by counting those
// that precede it in the runs beside its own, so threads never meet.

// Each row of `length` entries is made of sorted runs of `run` entries, the last perhaps fewer.
// Every `ways` of them become one, of which the first `keep` entries are written.
struct Arguments {
  const T* values;
  const int32_t* positions;  // null at first, when each entry is at its own
  T* merged_values;
  int32_t* merged_positions;
  int64_t rows, length, merged_length, run, ways, keep;
};

// NaN counts as the greatest value, which keeps the order total.
__device__ inline bool exceeds(T a, T b) { return !(a <= b) && b == b; }

extern "C" __global__ void run(Arguments a) {
  const int64_t at = thread_number();
  const int64_t row = at / a.length;
  if (row >= a.rows) return;
  const T* values = a.values + row * a.length;
  const int64_t i = at - row * a.length;
  const T value = values[i];
  const int64_t own = i / a.run;
  const int64_t group = own / a.ways;

  int64_t place = i - own * a.run;
  for (int64_t other = group * a.ways; other < (group + 1) * a.ways && place < a.keep; ++other) {
    if (other == own) continue;
    const int64_t start = other * a.run;
    int64_t low = start;
    int64_t high = start + a.run < a.length ? start + a.run : a.length;
    while (low < high) {
      const int64_t middle = (low + high) >> 1;
      if (other < own ? !exceeds(value, values[middle]) : exceeds(values[middle], value)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - start;
  }
  if (place >= a.keep) return;
  const int64_t to = row * a.merged_length + group * a.keep + place;
  a.merged_values[to] = value;
  a.merged_positions[to] = a.positions != nullptr ? a.positions[at] : int32_t(i);
}
