#pragma once

// Datasets that call a function on each element.

#include "runtime/data/dataset.h"

namespace flowstone::data {

// For a buffer size or a number of calls: leaves the choice to the runtime.
inline constexpr int64_t kAutotune = -1;

struct Mapping {
  // Otherwise an OutOfRange error in the function ends the dataset.
  bool preserves_cardinality = false;
  int64_t parallel_calls = 0;  // 0: in the thread that asks
  int64_t buffer_size = 0;     // at least one for each call
};
Source map(Source input, Closure function, Mapping how);

Source filter(Source input, Closure predicate);

// The default is a flat map.
struct Interleaving {
  int64_t cycle_length = 1;
  int64_t block_length = 1;
  int64_t buffer_size = 0;  // how far a thread reads ahead in each open dataset; 0: no threads
  // Whether the next place finishes the block of one that ends with nothing to replace it.
  bool hands_on_blocks = false;
};
Source interleave(Source input, Closure function, Interleaving how);

}  // namespace flowstone::data
