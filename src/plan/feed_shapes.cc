#include "plan/feed_shapes.h"

#include <array>
#include <map>

namespace flowstone {

FeedShapes FeedShapes::of(std::span<const Tensor> feeds) {
  FeedShapes known;
  for (const Tensor& feed : feeds) known.shapes.push_back(feed.shape());
  return known;
}

bool FeedShapes::covers(std::span<const Tensor> feeds) const {
  if (feeds.size() != shapes.size()) return false;
  SmallVector<int64_t, 16> sizes;  // by label
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Shape& fed = feeds[i].shape();
    if (!shapes[i].covers(fed)) return false;
    for (int axis = 0; !labels.empty() && axis < shapes[i].rank(); ++axis) {
      const int64_t label = labels[i][axis];
      if (label >= std::ssize(sizes)) sizes.resize(label + 1, kUnknown);
      if (sizes[label] != kUnknown && sizes[label] != fed[axis]) return false;
      sizes[label] = fed[axis];
    }
  }
  return true;
}

void FeedShapes::widen(std::span<const Tensor> feeds) {
  if (labels.empty()) {
    for (const Shape& shape : shapes) labels.push_back(shape.dims());
  }
  std::map<std::array<int64_t, 2>, int64_t> new_labels;
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Shape& fed = feeds[i].shape();
    shapes[i] = relax(shapes[i], fed);
    for (int axis = 0; axis < shapes[i].rank(); ++axis) {
      int64_t& label = labels[i][axis];
      label = new_labels.try_emplace({label, fed[axis]}, std::ssize(new_labels)).first->second;
    }
  }
}

}  // namespace flowstone
