#pragma once

#include <span>

#include "core/tensor.h"

namespace flowstone::cpu {

// A position between two pixels of an axis.
struct Between {
  int64_t first;
  int64_t second;
  float way;
};

// Interpolates uint8 or float32 `images` [batch, height, width, channels] along the width and then
// the height, into float32 `out`. The caller has checked the positions.
void resize_bilinear(const Tensor& images, std::span<const Between> rows,
                     std::span<const Between> columns, Tensor& out);

}  // namespace flowstone::cpu
