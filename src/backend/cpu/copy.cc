// The copy primitive. Any copy is a series of planes, and each plane is cut into tiles.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/row_kernels.h"
#include "core/contains.h"
#include "core/rounding.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace {

constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kTransposedSide = 32;
// The least number of bytes that pays for handing them to another thread.
constexpr int64_t kThreadBytes = 128 << 10;

using Axis = cpu::CopyAxis;
using Axes = SmallVector<Axis, 8>;

// The axes that matter, innermost of the target first, and merged where both views allow.
Axes collapse(const View& from, const View& to, int64_t element) {
  Axes sorted;
  for (std::size_t i = 0; i < from.dims.size(); ++i) {
    if (from.dims[i] == 1) continue;
    const Axis axis = {from.dims[i], from.strides[i] * element, to.strides[i] * element};
    std::size_t position = 0;
    while (position < sorted.size() && std::abs(sorted[position].to) < std::abs(axis.to))
      ++position;
    sorted.insert(position, axis);
  }
  Axes merged;
  for (const Axis& axis : sorted) {
    if (!merged.empty() && axis.from == merged.back().from * merged.back().size &&
        axis.to == merged.back().to * merged.back().size) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

template <int64_t kBytes>
void fill_row(const std::byte* element, std::byte* to, int64_t count) {
  constexpr int64_t kGroup = 64 / kBytes;
  std::byte group[64];
  for (int64_t i = 0; i < kGroup; ++i) std::memcpy(group + i * kBytes, element, kBytes);
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) std::memcpy(to + i * kBytes, group, sizeof group);
  std::memcpy(to + i * kBytes, group, (count - i) * kBytes);
}

template <int64_t kBytes>
void copy_tile(const std::byte* from, std::byte* to, Axis columns, Axis rows, DType) {
  const bool whole_runs = columns.to == kBytes && columns.size * kBytes >= 16;
  if (whole_runs && columns.from == kBytes) {
    return cpu::row_kernels().copy(from, to, columns.size * kBytes, rows);
  }
  if (whole_runs && kBytes == 4 && columns.from == 0) {
    return cpu::row_kernels().fill(from, to, columns.size, rows);
  }
  if (whole_runs && kBytes == 4 && rows.from == kBytes && columns.size >= 8) {
    return cpu::row_kernels().transpose(from, columns.from, to, columns.size, rows);
  }
  const bool fills = whole_runs && columns.from == 0;
  if (!fills && columns.size < 8 && rows.size > columns.size) std::swap(columns, rows);
  for (int64_t row = 0; row < rows.size; ++row) {
    const std::byte* source = from + row * rows.from;
    std::byte* target = to + row * rows.to;
    if (fills) {
      fill_row<kBytes>(source, target, columns.size);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.size; ++i) {
        std::memcpy(target + i * columns.to, source + i * columns.from, kBytes);
      }
    }
  }
}

void copy_objects(const std::byte* from, std::byte* to, Axis columns, Axis rows, DType dtype) {
  for (int64_t row = 0; row < rows.size; ++row) {
    for (int64_t i = 0; i < columns.size; ++i) {
      copy_elements(dtype, from + row * rows.from + i * columns.from,
                    to + row * rows.to + i * columns.to, 1);
    }
  }
}

auto tile_copier(DType dtype) {
  if (!is_plain(dtype)) return copy_objects;
  switch (size_of(dtype)) {
    case 1:
      return copy_tile<1>;
    case 2:
      return copy_tile<2>;
    case 4:
      return copy_tile<4>;
    case 8:
      return copy_tile<8>;
    default:
      return copy_tile<16>;
  }
}

// If the source runs along another axis than the target, makes that the second and says so.
bool pair_for_transpose(Axes& axes) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (axes[i].from != 0 && std::abs(axes[i].from) < std::abs(axes[best].from)) best = i;
  }
  if (best != 0) std::rotate(axes.begin() + 1, axes.begin() + best, axes.begin() + best + 1);
  return best != 0;
}

}  // namespace

void CpuBackend::copy(const View& from, const View& to) const {
  require(from.dtype == to.dtype && from.dims == to.dims, "cannot copy {} {} to {} {}", from.dtype,
          from.dims, to.dtype, to.dims);
  if (contains(from.dims, 0)) return;
  const auto element = static_cast<int64_t>(size_of(from.dtype));
  Axes axes = collapse(from, to, element);
  while (axes.size() < 2) axes.push_back({1, 0, 0});
  const bool transposes = pair_for_transpose(axes);
  const Axis columns = axes[0];
  const Axis rows = axes[1];
  const auto copier = tile_copier(from.dtype);
  if (axes.size() == 2 && columns.size * rows.size * element <= kTileBytes) {
    return copier(from.data, to.data, columns, rows, from.dtype);
  }

  const int64_t area = kTileBytes / element;
  const int64_t width =
      std::min(columns.size, transposes ? std::max(kTransposedSide, area / 4 / rows.size) : area);
  const int64_t height = std::min(rows.size, area / width);
  const int64_t across = divide_up(columns.size, width);
  const int64_t down = divide_up(rows.size, height);
  // From here on the first two axes count tiles.
  axes[0] = {across, columns.from * width, columns.to * width};
  axes[1] = {down, rows.from * height, rows.to * height};
  int64_t tiles = 1;
  for (const Axis& axis : axes) tiles *= axis.size;

  parallel_ranges(
      tiles, kThreadBytes / (width * height * element), [&](int64_t first, int64_t last) {
        Dims index(axes.size());
        int64_t source = 0;
        int64_t target = 0;
        int64_t rest = first;
        for (std::size_t i = 0; i < axes.size(); rest /= axes[i++].size) {
          index[i] = rest % axes[i].size;
          source += index[i] * axes[i].from;
          target += index[i] * axes[i].to;
        }
        for (int64_t tile = first; tile < last; ++tile) {
          copier(from.data + source, to.data + target,
                 {std::min(width, columns.size - index[0] * width), columns.from, columns.to},
                 {std::min(height, rows.size - index[1] * height), rows.from, rows.to}, from.dtype);
          for (std::size_t i = 0; i < axes.size(); ++i) {
            source += axes[i].from;
            target += axes[i].to;
            if (++index[i] < axes[i].size) break;
            index[i] = 0;
            source -= axes[i].size * axes[i].from;
            target -= axes[i].size * axes[i].to;
          }
        }
      });
}

}  // namespace flowstone
