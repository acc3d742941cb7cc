#pragma once

// Reads serialised Examples and SequenceExamples in place. Malformed ones are InvalidArgument.

#include <span>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace flowstone {

// The fields of the two messages.
enum class FeatureMap { kFeatures = 1, kFeatureLists = 2 };

// Finds the entries of some keys in each of a batch of messages.
class FeatureIndex {
 public:
  FeatureIndex(std::span<const std::string> messages, FeatureMap map,
               std::span<const std::string_view> keys);

  // One Feature or FeatureList for each message. Where it is missing, data() is null.
  std::span<const std::string_view> entries(std::size_t key) const {
    return std::span(entries_).subspan(key * batch_, batch_);
  }

 private:
  std::size_t batch_;
  std::vector<std::string_view> entries_;
};

// Appends the Features of a FeatureList.
void append_steps(std::string_view feature_list, std::vector<std::string_view>& features);

// The type of a Feature's list; kInvalid if it has none.
DType feature_dtype(std::string_view feature);

// Stores at most `limit` of a Feature's values, from element `first` of `into`, and gives the
// number that it has. `into` has the feature's dtype.
int64_t read_feature(std::string_view feature, Tensor& into, int64_t first, int64_t limit);

}  // namespace flowstone
