// A thread interpolates one channel of one pixel.

struct Arguments {
  const float* images;
  const int64_t* neighbours;  // two for each row, and then for each column
  const float* ways;          // one for each
  float* out;
  int64_t batch, source_height, source_width, height, width, channels;
};

__device__ inline float mix(float first, float second, float way) {
  return first + (second - first) * way;
}

extern "C" __global__ void run(Arguments a) {
  const int64_t at = thread_number();
  const int64_t pixel = at / a.channels;
  const int64_t line = pixel / a.width;
  const int64_t image = line / a.height;
  if (image >= a.batch) return;
  const int64_t row = line - image * a.height;
  const int64_t column = a.height + pixel - line * a.width;
  const auto stretched = [&](int64_t source_row) {
    const float* from = a.images + (at - pixel * a.channels) +
                        (image * a.source_height + source_row) * a.source_width * a.channels;
    return mix(from[a.neighbours[2 * column] * a.channels],
               from[a.neighbours[2 * column + 1] * a.channels], a.ways[column]);
  };
  a.out[at] =
      mix(stretched(a.neighbours[2 * row]), stretched(a.neighbours[2 * row + 1]), a.ways[row]);
}
