#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace flowstone {

// One key's Features in a batch of examples, and the tensors that they make. Results have an axis
// for the examples if `is_batch`, and after it one for the steps of a FeatureList.
class FeatureColumn {
 public:
  struct Batch {
    bool is_batch;
    std::span<const std::string> names;  // for messages; may be empty
  };

  // `entries` are FeatureLists if `has_steps`, and otherwise Features.
  FeatureColumn(std::string_view key, DType dtype, std::span<const std::string_view> entries,
                bool has_steps, Batch batch);

  // Indices, values and dense shape.
  std::array<Tensor, 3> sparse() const;
  // All values, and where each example's start.
  std::array<Tensor, 2> ragged(DType splits_dtype) const;
  // `fallback` stands in for a missing Feature, unless it is empty.
  Tensor fixed(const Shape& shape, const Tensor& fallback) const;
  // Each Feature holds any number of blocks of this shape.
  Tensor padded(const Shape& block, const Tensor& padding) const;
  // Each step holds one block of this shape. Short sequences are padded with zeros.
  Tensor sequences(const Shape& block, bool allow_missing) const;
  Tensor sequence_lengths() const;

 private:
  struct Place {
    int64_t example;
    int64_t step;
  };

  std::span<const std::string_view> features() const {
    return has_steps_ ? std::span(steps_) : entries_;
  }
  // Checks the Features' types, and adds the key and the place to errors.
  void for_each(FunctionRef<void(std::string_view feature, Place place)> visit) const;
  [[noreturn]] void fail_at(int64_t example, int64_t step, std::string_view problem) const;
  // The most values that one Feature has, and their total.
  std::pair<int64_t, int64_t> count_values() const;
  Shape batch_shape() const;

  std::string_view key_;
  DType dtype_;
  std::span<const std::string_view> entries_;
  bool has_steps_;
  Batch batch_;
  std::vector<std::string_view> steps_;
  std::vector<int64_t> lengths_;
  int64_t longest_ = 0;
};

}  // namespace flowstone
