#pragma once

// Datasets that gather elements into groups.

#include "runtime/data/dataset.h"

namespace flowstone::data {

struct Padding {
  Shape shape;  // an unknown size is that of the batch's longest element
  Tensor value;
};

struct Batching {
  int64_t size;
  bool drops_remainder = false;
  // Whether an error costs the rest of its batch, as well as the part before it.
  bool keeps_boundaries = false;
  std::vector<Padding> paddings;  // none, or one for each component
};
Source batch(Source input, Batching how);

struct Windowing {
  int64_t size;
  int64_t shift;
  int64_t stride;
  bool drops_remainder;
};
// Each element has a dataset for each component of the input.
Source window(Source input, Windowing how);

// `reduce` gives a dataset for a key and a window of elements that have it.
Source group_by_window(Source input, Closure key, Closure reduce, Closure window_size);

}  // namespace flowstone::data
