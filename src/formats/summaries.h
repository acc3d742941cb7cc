#pragma once

// Serialised Summary messages.

#include <span>
#include <string>

#include "core/tensor.h"

namespace flowstone {

// One value for each tag.
std::string scalar_summary(std::span<const std::string> tags, std::span<const float> values);

// In TensorFlow's buckets. NaN and infinity are errors.
std::string histogram_summary(const std::string& tag, std::span<const float> values);
std::string histogram_summary(const std::string& tag, std::span<const double> values);

// Of uint8 [height, width, channels].
std::string image_summary(const std::string& tag, const Tensor& image);
// Of float32 [frames, channels].
std::string audio_summary(const std::string& tag, const Tensor& samples, float sample_rate);
// `metadata` is a serialised SummaryMetadata, which names the plugin that shows the tensor.
std::string tensor_summary(const std::string& tag, const Tensor& tensor, std::string_view metadata);

// A tag that occurs twice is an error.
std::string merge_summaries(std::span<const std::string> summaries);

}  // namespace flowstone
