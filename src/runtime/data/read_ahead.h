#pragma once

#include "runtime/data/dataset.h"

namespace flowstone::data {

struct ReadAhead {
  int64_t capacity = 1;  // elements that are ready or being made
  int64_t threads = 1;
  // Changes each element, in several threads at once. False gives an end in its place.
  std::function<bool(Element&, Pull&)> step;
  bool starts_now = false;  // or when the first element is asked for
};

// Gives what `input` gives, in its order, made by other threads before it is asked for.
IteratorPtr read_ahead(Pipeline& pipeline, IteratorPtr input, ReadAhead how);

Source prefetch(Source input, int64_t buffer_size);

}  // namespace flowstone::data
