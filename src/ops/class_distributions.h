#pragma once

#include <memory>
#include <span>

#include "ops/random_stream.h"

namespace flowstone {

// Where a candidate sampler's classes come from. They are numbered from 0.
class ClassDistribution {
 public:
  virtual ~ClassDistribution() = default;
  virtual int64_t draw(WordReader& words) const = 0;
  virtual float probability(int64_t id) const = 0;
  // Told each run's true classes, after the draws.
  virtual void observe(std::span<const int64_t> /*ids*/) {}
};

// Each is made from the attrs of its sampler's node.
std::unique_ptr<ClassDistribution> uniform_classes(const Node& node);
std::unique_ptr<ClassDistribution> log_uniform_classes(const Node& node);
std::unique_ptr<ClassDistribution> fixed_unigram_classes(const Node& node);
std::unique_ptr<ClassDistribution> learned_unigram_classes(const Node& node);

}  // namespace flowstone
