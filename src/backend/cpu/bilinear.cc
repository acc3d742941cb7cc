// Pixels are too short for wide vectors, so this uses the four lanes that every target has.

#include <array>
#include <cstring>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace {

constexpr int64_t kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

void mix_lanes(const float* first, const float* second, float way, float* out) {
  Lanes a;
  Lanes b;
  std::memcpy(&a, first, sizeof(a));
  std::memcpy(&b, second, sizeof(b));
  a += (b - a) * way;
  std::memcpy(out, &a, sizeof(a));
}

// The compiler vectorises a loop of a fixed length.
void widen_bytes(const std::uint8_t* __restrict in, int64_t count, float* __restrict out) {
  constexpr int kBlock = 16;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int j = 0; j < kBlock; ++j) out[i + j] = in[i + j];
  }
  for (; i < count; ++i) out[i] = in[i];
}

// Source rows at the new width, of which the last two are kept. A vector may run past a pixel's
// end, so the buffers are padded.
class StretchedRows {
 public:
  StretchedRows(const Tensor& images, std::span<const Between> columns)
      : images_(images), columns_(columns), source_(images.dim(2) * images.dim(3) + kLanes) {
    for (auto& row : kept_) row.resize(columns.size() * images.dim(3) + kLanes);
  }

  // Leaves the row `other` in place, if it is kept.
  const float* get(int64_t row, int64_t other) {
    const int slot = held_[0] == row ? 0 : held_[1] == row || held_[0] == other ? 1 : 0;
    if (std::exchange(held_[slot], row) != row) stretch(row, kept_[slot].data());
    return kept_[slot].data();
  }

 private:
  void stretch(int64_t row, float* out) {
    const int64_t channels = images_.dim(3);
    const int64_t length = images_.dim(2) * channels;
    const float* in = source_.data();
    if (images_.dtype() == DType::kUInt8) {
      widen_bytes(images_.data<std::uint8_t>() + row * length, length, source_.data());
    } else if ((row + 1) * length + kLanes <= images_.size()) {
      in = images_.data<float>() + row * length;
    } else {
      std::memcpy(source_.data(), images_.data<float>() + row * length, length * sizeof(float));
    }
    constexpr int64_t kRgb = 3;
    if (channels == kRgb) return mix_columns(in, kRgb, out);
    mix_columns(in, channels, out);
  }

  // Inlined, so that a constant number of channels leaves no inner loop.
  [[gnu::always_inline]] void mix_columns(const float* in, int64_t channels, float* out) const {
    for (const Between column : columns_) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        mix_lanes(in + column.first * channels + c, in + column.second * channels + c, column.way,
                  out + c);
      }
      out += channels;
    }
  }

  const Tensor& images_;
  std::span<const Between> columns_;
  std::vector<float> source_;
  std::array<std::vector<float>, 2> kept_;
  std::array<int64_t, 2> held_ = {-1, -1};
};

}  // namespace

void CpuBackend::resize_bilinear(const Tensor& images, std::span<const Between> rows,
                                 std::span<const Between> columns, Tensor& out) const {
  constexpr int64_t kGrainElements = int64_t{1} << 16;
  if (out.size() == 0) return;
  const int64_t height = out.dim(1);
  const int64_t length = out.dim(2) * out.dim(3);
  parallel_ranges(out.dim(0) * height, kGrainElements / length + 1,
                  [&](int64_t first, int64_t last) {
                    StretchedRows stretched(images, columns);
                    for (int64_t y = first; y < last; ++y) {
                      const Between row = rows[y % height];
                      const int64_t start = y / height * images.dim(1);
                      const float* top = stretched.get(start + row.first, start + row.second);
                      const float* bottom = stretched.get(start + row.second, start + row.first);
                      float* line = out.data<float>() + y * length;
                      int64_t i = 0;
                      for (; i + kLanes <= length; i += kLanes)
                        mix_lanes(top + i, bottom + i, row.way, line + i);
                      for (; i < length; ++i) line[i] = top[i] + (bottom[i] - top[i]) * row.way;
                    }
                  });
}

}  // namespace flowstone
