// A thread moves one word. A bad index gives zeros.

// Rows are `width` words of `word` bytes.
struct Arguments {
  const void* x;
  void* out;
  IndexList indices;
  int64_t outer, width, word;
};

struct alignas(16) Quad {
  uint64_t halves[2];
};

template <class Word>
__device__ inline void move_word(const Arguments& a, int64_t from, int64_t to) {
  Word word = {};
  if (from >= 0) word = static_cast<const Word*>(a.x)[from];
  static_cast<Word*>(a.out)[to] = word;
}

extern "C" __global__ void run(Arguments a) {
  const int64_t to = thread_number();
  const int64_t row = to / a.width;
  const int64_t outer = row / a.indices.count;
  if (outer >= a.outer) return;
  const int64_t index = index_at(a.indices, row - outer * a.indices.count);
  if (outer == 0 && to == row * a.width) check_index(a.indices, index);
  const int64_t from = is_within(a.indices, index)
                           ? (outer * a.indices.limit + index) * a.width + (to - row * a.width)
                           : -1;
  if (a.word == 16) return move_word<Quad>(a, from, to);
  if (a.word == 8) return move_word<uint64_t>(a, from, to);
  if (a.word == 4) return move_word<uint32_t>(a, from, to);
  if (a.word == 2) return move_word<uint16_t>(a, from, to);
  move_word<uint8_t>(a, from, to);
}
