// Of the threads that share an index and a column, one applies all their updates in order. Without
// COMBINE, the last replaces the element.

struct Arguments {
  const T* updates;
  T* target;
  IndexList sorted;          // either way, with equal indices in their first order
  const int32_t* positions;  // where each of those was, or null if none has moved
  int64_t width;
  int64_t varies;  // 0 if one update serves for all
};

__device__ inline int32_t position_at(const Arguments& a, int64_t place) {
  return a.positions != nullptr ? a.positions[place] : int32_t(place);
}

__device__ inline T update_at(const Arguments& a, int32_t i, int64_t column) {
  return a.updates[(i * a.width + column) * a.varies];
}

// The place after the last that has `index`, by steps that double and then halve.
__device__ inline int64_t end_of_equals(const IndexList& sorted, int64_t place, int64_t index) {
  const auto is_equal = [&](int64_t i) { return i < sorted.count && index_at(sorted, i) == index; };
  int64_t step = 1;
  for (; is_equal(place + step); step *= 2) place += step;
  for (step /= 2; step > 0; step /= 2) {
    if (is_equal(place + step)) place += step;
  }
  return place + 1;
}

extern "C" __global__ void run(Arguments a) {
  const int64_t place = thread_number() / a.width;
  const int64_t column = thread_number() - place * a.width;
  if (place >= a.sorted.count) return;
  if (column == 0) check_index(a.sorted, index_at(a.sorted, place));
  // If any index is bad, one at an end is.
  if (!is_within(a.sorted, index_at(a.sorted, 0)) ||
      !is_within(a.sorted, index_at(a.sorted, a.sorted.count - 1))) {
    return;
  }
  const int64_t index = index_at(a.sorted, place);
  if (place > 0 && index_at(a.sorted, place - 1) == index) return;
  const int64_t end = end_of_equals(a.sorted, place, index);
  T& target = a.target[index * a.width + column];
#ifndef COMBINE
  target = update_at(a, position_at(a, end - 1), column);
#else
  constexpr int kBatch = 16;  // loads in flight
  T total = target;
  int64_t next = place;
  for (; next + kBatch <= end; next += kBatch) {
    int32_t i[kBatch];
    T v[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) i[j] = position_at(a, next + j);
#pragma unroll
    for (int j = 0; j < kBatch; ++j) v[j] = update_at(a, i[j], column);
#pragma unroll
    for (int j = 0; j < kBatch; ++j) total = combine(total, v[j]);
  }
  for (; next < end; ++next) total = combine(total, update_at(a, position_at(a, next), column));
  target = total;
#endif
}
