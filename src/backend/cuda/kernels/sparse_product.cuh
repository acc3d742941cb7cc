// A thread sums one element of the result. T is unsigned for integers.

struct Arguments {
  const int64_t* starts;  // row r has the entries from starts[r] to starts[r + 1]
  const int64_t* entries;
  const int64_t* columns;
  const T* weights;  // or null
  const T* x;
  T* out;
  int64_t height, width;
};

extern "C" __global__ void run(Arguments a) {
  const int64_t at = thread_number();
  const int64_t row = at / a.width;
  if (row >= a.height) return;
  const T* x = a.x + (at - row * a.width);
  T sum = 0;
  for (int64_t place = a.starts[row], end = a.starts[row + 1]; place < end; ++place) {
    sum +=
        (a.weights != nullptr ? a.weights[a.entries[place]] : T(1)) * x[a.columns[place] * a.width];
  }
  a.out[at] = sum;
}
