// What generated maps use. Before this come Index, kRank and kWidth, the number of neighbouring
// elements that a thread computes.

// Moves with one or two instructions.
template <class T>
struct alignas(kWidth * sizeof(T) < 16 ? kWidth * sizeof(T) : 16) Pack {
  T at[kWidth];
};

template <class T>
__device__ inline Pack<T> load(const T* from) {
  return *reinterpret_cast<const Pack<T>*>(from);
}

template <class T>
__device__ inline void store(T* to, const Pack<T>& pack) {
  *reinterpret_cast<Pack<T>*>(to) = pack;
}

// An element's place along each axis, innermost first.
struct Position {
  __device__ Position(Index element, const Divisor (&dims)[kRank]) {
#pragma unroll
    for (int axis = 0; axis + 1 < kRank; ++axis) {
      const Index outer = quotient(element, dims[axis]);
      along[axis] = element - outer * Index(dims[axis].value);
      element = outer;
    }
    along[kRank - 1] = element;
  }

  __device__ Index offset(const int64_t (&strides)[kRank]) const {
    Index sum = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) sum += along[axis] * Index(strides[axis]);
    return sum;
  }

  Index along[kRank];
};

// Lowers the check's word to the number that cuda/map.cc reads: the position and then the size of
// a zero or negative `value`, or the value alone, which then counts as last, if both do not fit.
__device__ inline void refuse(unsigned long long* check, Index element, int64_t value) {
  const uint64_t position = uint64_t(element) >> 32 == 0 ? uint64_t(element) : 0xFFFFFFFFU;
  const uint64_t word = value > -0x7FFFFFFF ? position << 31 | uint64_t(-value) : uint64_t(value);
  atomicMin(check, static_cast<unsigned long long>(word));
}
