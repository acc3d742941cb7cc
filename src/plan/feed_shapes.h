#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

namespace flowstone {

// What a plan assumes of its feeds.
struct FeedShapes {
  std::vector<Shape> shapes;
  // For each feed, a label from 0 up for each axis. Unknown sizes with one label are equal. Empty
  // if no sizes are taken to be equal.
  std::vector<Dims> labels;

  static FeedShapes of(std::span<const Tensor> feeds);

  bool covers(std::span<const Tensor> feeds) const;
  // Gives up the assumptions that these feeds break. Sizes that were equal and still are stay tied.
  void widen(std::span<const Tensor> feeds);
};

}  // namespace flowstone
