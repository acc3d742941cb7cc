#pragma once

#include "ops/common.h"

namespace flowstone {

// The channel axis of a tensor of known rank, by the node's data_format.
class Channels {
 public:
  Channels(const Node& node, int rank) : rank_(rank), axis_(are_first(node) ? 1 : rank - 1) {}

  // Whether they come before the spatial axes.
  static bool are_first(const Node& node) {
    const Attr* format = find_attr(node.attrs, "data_format");
    return format != nullptr && format->as_string().starts_with("NC");
  }

  int axis() const { return axis_; }

  Dims other_axes() const {
    Dims axes;
    for (int i = 0; i < rank_; ++i) {
      if (i != axis_) axes.push_back(i);
    }
    return axes;
  }

  // The sizes with which one number for each of `count` channels broadcasts.
  Dims spread_dims(int64_t count) const {
    Dims dims(rank_ - axis_, 1);
    dims[0] = count;
    return dims;
  }
  Tensor spread(const Tensor& vector) const { return vector.reshaped(spread_dims(vector.size())); }

 private:
  int rank_;
  int axis_;
};

}  // namespace flowstone
