// What the kernels that fold, sort and follow indices share. Leading lines define TYPE and perhaps
// IDENTITY and COMBINE, an expression of the scalar table.

using T = TYPE;

#ifdef COMBINE
__device__ inline T identity() { return IDENTITY; }
__device__ inline T combine(T a, T b) {
  using U [[maybe_unused]] = UNSIGNED_TYPE;
  return COMBINE;
}
#endif

__device__ inline int64_t thread_number() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

struct IndexList {
  const void* data;
  int64_t count;
  int64_t bytes;  // of one: 4 or 8
  int64_t limit;
  unsigned long long* offender;  // null if the host has checked them
};

__device__ inline int64_t index_at(const IndexList& list, int64_t i) {
  return list.bytes == 4 ? static_cast<const int32_t*>(list.data)[i]
                         : static_cast<const int64_t*>(list.data)[i];
}

__device__ inline bool is_within(const IndexList& list, int64_t index) {
  return index >= 0 && index < list.limit;
}

// The host finds out which one it was.
__device__ inline void check_index(const IndexList& list, int64_t index) {
  if (list.offender != nullptr && !is_within(list, index)) atomicMin(list.offender, 0ULL);
}

template <class V>
__device__ inline V exchange(V value, int lanes) {
  return __shfl_xor_sync(0xFFFFFFFFU, value, lanes);
}
__device__ inline bool exchange(bool value, int lanes) { return exchange(int(value), lanes) != 0; }

// Joins the values of threads that are `stride` apart within a team of `team` adjacent threads, and
// gives each the result. Both are powers of two, stride <= 32, and `shared` has room for a value of
// each thread. EVERY thread of the block must call this, with the same stride and team.
template <class V, class Join>
__device__ inline V across_team(V value, int stride, int team, V* shared, Join join) {
  for (int lanes = stride; lanes < team && lanes < 32; lanes *= 2) {
    value = join(value, exchange(value, lanes));
  }
  if (team <= 32) return value;
  const int thread = int(threadIdx.x);
  shared[thread] = value;
  __syncthreads();
  const int first = (thread & -team) + thread % 32;
  value = shared[first];
  for (int at = 32; at < team; at += 32) value = join(value, shared[first + at]);
  return value;
}
