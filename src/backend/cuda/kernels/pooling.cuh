// Pooling and its gradients, a thread for each element written. The leading lines define ELEMENT,
// the type WIDE that it is computed in, and LOWEST, the least finite number of that type.

using T = ELEMENT;
using Wide = WIDE;

enum Task { kMaximum, kAverage, kFindWinners, kSpreadToWinners, kSpreadEvenly };

struct Axis {
  Divisor written;  // the extent of what is written
  Divisor stride;
  int image;
  int pooled;
  int size;
  int pad_before;
};

struct Arguments {
  const T* from;
  T* to;
  int* winners;  // for each pooled element, the place of its maximum within the window
  int64_t count;
  int64_t task;
  Divisor channels;
  Axis axes[3];
};

struct Range {
  int first;
  int last;  // just beyond
};

__device__ inline int corner_of(const Axis& axis, int window) {
  return window * int(axis.stride.value) - axis.pad_before;
}

__device__ inline Range pixels_of(const Axis& axis, int window) {
  const int first = corner_of(axis, window);
  const int last = first + axis.size;
  return {first < 0 ? 0 : first, last < axis.image ? last : axis.image};
}

__device__ inline int pixel_count(const Axis& axis, int window) {
  const Range pixels = pixels_of(axis, window);
  return pixels.last - pixels.first;
}

__device__ inline Range windows_over(const Axis& axis, int pixel) {
  const int padded = pixel + axis.pad_before;
  const int last = quotient(padded, axis.stride) + 1;
  return {padded < axis.size ? 0 : quotient(padded - axis.size, axis.stride) + 1,
          last < axis.pooled ? last : axis.pooled};
}

__device__ inline int place_within(const Axis* axes, int d, int h, int w) {
  return (d * axes[1].size + h) * axes[2].size + w;
}

// A maximum passes over NaN. The search for a winner starts from the first pixel, even if NaN.
__device__ inline void pool_window(const Arguments& a, int64_t index, int64_t image, const int* at,
                                   int64_t channel) {
  const Axis* axes = a.axes;
  const Range depths = pixels_of(axes[0], at[0]);
  const Range rows = pixels_of(axes[1], at[1]);
  const Range columns = pixels_of(axes[2], at[2]);
  Wide result = a.task == kAverage ? Wide(0) : LOWEST;
  int winner = -1;
  int taps = 0;
  for (int d = depths.first; d < depths.last; ++d) {
    for (int h = rows.first; h < rows.last; ++h) {
      const int64_t line = ((image * axes[0].image + d) * axes[1].image + h) * axes[2].image;
      for (int w = columns.first; w < columns.last; ++w, ++taps) {
        const Wide value = Wide(a.from[(line + w) * a.channels.value + channel]);
        if (a.task == kAverage) {
          result += value;
        } else if (result < value || (a.task == kFindWinners && taps == 0)) {
          result = value;
          winner = place_within(axes, d - corner_of(axes[0], at[0]), h - corner_of(axes[1], at[1]),
                                w - corner_of(axes[2], at[2]));
        }
      }
    }
  }
  if (a.task == kFindWinners) {
    a.winners[index] = winner;
  } else {
    a.to[index] = T(a.task == kAverage ? result / Wide(taps) : result);
  }
}

__device__ inline Wide collect_shares(const Arguments& a, int64_t image, const int* at,
                                      int64_t channel) {
  const Axis* axes = a.axes;
  const Range depths = windows_over(axes[0], at[0]);
  const Range rows = windows_over(axes[1], at[1]);
  const Range columns = windows_over(axes[2], at[2]);
  Wide sum = 0;
  for (int d = depths.first; d < depths.last; ++d) {
    for (int h = rows.first; h < rows.last; ++h) {
      const int64_t line = ((image * axes[0].pooled + d) * axes[1].pooled + h) * axes[2].pooled;
      for (int w = columns.first; w < columns.last; ++w) {
        const int64_t window = (line + w) * a.channels.value + channel;
        if (a.task == kSpreadEvenly) {
          const int taps =
              pixel_count(axes[0], d) * pixel_count(axes[1], h) * pixel_count(axes[2], w);
          sum += Wide(a.from[window]) / Wide(taps);
        } else if (a.winners[window] == place_within(axes, at[0] - corner_of(axes[0], d),
                                                     at[1] - corner_of(axes[1], h),
                                                     at[2] - corner_of(axes[2], w))) {
          sum += Wide(a.from[window]);
        }
      }
    }
  }
  return sum;
}

extern "C" __global__ void run(Arguments a) {
  const int64_t step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < a.count; i += step) {
    int64_t rest = quotient(i, a.channels);
    const int64_t channel = i - rest * a.channels.value;
    int at[3];
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t outer = quotient(rest, a.axes[axis].written);
      at[axis] = int(rest - outer * a.axes[axis].written.value);
      rest = outer;
    }
    if (a.task == kSpreadToWinners || a.task == kSpreadEvenly) {
      a.to[i] = T(collect_shares(a, rest, at, channel));
    } else {
      pool_window(a, i, rest, at, channel);
    }
  }
}
