#pragma once

#include <array>

#include "ops/common.h"

namespace flowstone {

// How a convolution or a pool moves over its images: the node's strides, dilations, padding and
// data_format, checked. Sizes may be unknown until the op runs.
class Sliding {
 public:
  // `filter` has a known rank: the spatial axes, and then two of channels.
  static Sliding of_convolution(const Node& node, const Shape& filter);
  // `sizes` and `strides` have a number for each of the `rank` axes of an image.
  static Sliding of_pool(const Node& node, int rank, const Dims& sizes, const Dims& strides);
  // By the node's ksizes, strides and rates.
  static Sliding of_patches(const Node& node);

  int channel_axis() const { return channel_axis_; }
  // Whether an image's last axis is the back end's too.
  bool keeps_channels_last() const { return channel_axis_ != 1 && !slides_over_channels_; }
  // `image` with its sliding axes resized. The channels are the caller's to change.
  Shape output_shape(Shape image) const;
  Window window(const Shape& image) const;

  // `image` as the back end wants it: [batch, depth, height, width, channels].
  Tensor for_backend(const KernelContext& k, const Tensor& image) const;
  // Has `compute` fill such a tensor, and makes that output 0 in the node's own layout.
  void produce(KernelContext& k, FunctionRef<void(Tensor&)> compute) const;

 private:
  struct Axis {
    int position = 0;
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    std::array<int64_t, 2> padding = {0, 0};  // unless it is SAME

    int64_t reach() const;  // from the window's first element to its last
  };

  Sliding(const Node& node, int rank);
  void add_axis(Axis axis);
  Shape backend_shape(const Shape& image) const;
  bool needs_transpose() const { return channel_axis_ == 1 && !slides_over_channels_; }

  SmallVector<Axis, 3> axes_;
  int channel_axis_;
  bool is_same_;
  bool slides_over_channels_ = false;
};

// Overwrites each pixel of `to` with the one at `place` in its window on `image`, unless that lies
// in the padding. Both have the back end's five axes.
void sample_windows(const Backend& backend, const Window& window,
                    const std::array<int64_t, 3>& place, View image, View to);

}  // namespace flowstone
