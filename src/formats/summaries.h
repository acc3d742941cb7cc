#pragma once

// Serialised Summary messages.

#include <span>
#include <string>

namespace flowstone {

// One value for each tag.
std::string scalar_summary(std::span<const std::string> tags, std::span<const float> values);

// In TensorFlow's buckets. NaN and infinity are errors.
std::string histogram_summary(const std::string& tag, std::span<const float> values);
std::string histogram_summary(const std::string& tag, std::span<const double> values);

// A tag that occurs twice is an error.
std::string merge_summaries(std::span<const std::string> summaries);

}  // namespace flowstone
