#pragma once

// Datasets that choose, order and join elements without looking into them.

#include "runtime/data/dataset.h"

namespace flowstone::data {

// A negative count means no limit.
Source repeat(Source input, int64_t count);
Source take(Source input, int64_t count);
Source skip(Source input, int64_t count);
Source shard(Source input, int64_t shards, int64_t index);
Source zip(std::vector<Source> inputs);
Source concatenate(Source first, Source second);
Source ignore_errors(Source input);
// In memory, from the first time that an iterator reaches the end.
Source cache(Source input);

struct Shuffling {
  int64_t buffer_size;
  // Both 0 means a random choice.
  int64_t seed;
  int64_t seed2;
};
// Each iterator gives the same order: `epochs` epochs from one stream of random numbers.
Source shuffle(Source input, Shuffling how, int64_t epochs);
// Each of a pipeline's iterators with this `name` gives a new order.
Source reshuffle(Source input, Shuffling how, std::string name);

}  // namespace flowstone::data
