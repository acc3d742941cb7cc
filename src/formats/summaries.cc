#include "formats/summaries.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <unordered_set>
#include <vector>

#include "core/error.h"
#include "formats/images.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "formats/wav.h"

namespace flowstone {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();

// A bucket holds the values below its limit and not below the previous one. Limits grow by a tenth
// from 1e-12 to 1e20, and are mirrored about zero.
class Buckets {
 public:
  Buckets() {
    std::vector<double> positive;
    for (double limit = kSmallest; limit < kTop; limit *= 1.1) positive.push_back(limit);
    positive.push_back(kLargest);
    for (auto it = positive.rbegin(); it != positive.rend(); ++it) limits_.push_back(-*it);
    zero_ = static_cast<int>(limits_.size());
    limits_.push_back(0);
    limits_.insert(limits_.end(), positive.begin(), positive.end());

    for (std::uint64_t cell = cell_of(kSmallest); cell <= cell_of(kTop); ++cell) {
      const auto start = std::bit_cast<double>(cell << kCellShift);
      limits_below_.push_back(std::lower_bound(positive.begin(), positive.end(), start) -
                              positive.begin());
    }
  }

  const std::vector<double>& limits() const { return limits_; }

  // A binary search would mispredict at most of its steps.
  int index_of(double value) const {
    const double size = std::min(std::abs(value), kTop);
    const int below = limits_below_[cell_of(std::max(size, kSmallest)) - cell_of(kSmallest)];
    const double next = limits_[zero_ + 1 + below];
    const int upwards = zero_ + 1 + below + static_cast<int>(size >= next);
    const int downwards = zero_ - below - static_cast<int>(size > next);
    return value < 0 ? downwards : upwards;
  }

 private:
  static constexpr double kSmallest = 1e-12;
  static constexpr double kTop = 1e20;
  // Sixteen cells to an octave: each is narrower than a bucket, so it holds at most one limit.
  static constexpr int kCellShift = 48;

  static std::uint64_t cell_of(double size) {
    return std::bit_cast<std::uint64_t>(size) >> kCellShift;
  }

  std::vector<double> limits_;
  int zero_ = 0;                   // the position of the limit 0
  std::vector<int> limits_below_;  // how many positive limits precede each cell
};

template <class T>
std::string histogram_of(const std::string& tag, std::span<const T> values) {
  static const Buckets buckets;
  std::vector<int64_t> counts(buckets.limits().size());
  double least = kLargest;
  double most = -kLargest;
  double sum = 0;
  double sum_of_squares = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      fail(Code::kInvalidArgument, "{} in summary histogram for: {}",
           std::isnan(value) ? "Nan" : "Infinity", tag);
    }
    ++counts[buckets.index_of(value)];
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    sum_of_squares += value * value;
  }

  proto::Summary summary;
  proto::Summary::Value& entry = *summary.add_value();
  entry.set_tag(tag);
  proto::HistogramProto& histogram = *entry.mutable_histo();
  histogram.set_min(least);
  histogram.set_max(most);
  histogram.set_num(static_cast<double>(values.size()));
  histogram.set_sum(sum);
  histogram.set_sum_squares(sum_of_squares);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    // A run of empty buckets is written as its last one.
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    histogram.add_bucket_limit(buckets.limits()[i]);
    histogram.add_bucket(static_cast<double>(counts[i]));
  }
  return serialize(summary);
}

}  // namespace

std::string scalar_summary(std::span<const std::string> tags, std::span<const float> values) {
  require(tags.size() == values.size(), "{} tags for {} values", tags.size(), values.size());
  proto::Summary summary;
  for (std::size_t i = 0; i < tags.size(); ++i) {
    proto::Summary::Value& entry = *summary.add_value();
    entry.set_tag(tags[i]);
    entry.set_simple_value(values[i]);
  }
  return serialize(summary);
}

std::string histogram_summary(const std::string& tag, std::span<const float> values) {
  return histogram_of(tag, values);
}

std::string histogram_summary(const std::string& tag, std::span<const double> values) {
  return histogram_of(tag, values);
}

std::string image_summary(const std::string& tag, const Tensor& image) {
  proto::Summary summary;
  proto::Summary::Value& entry = *summary.add_value();
  entry.set_tag(tag);
  proto::Summary::Image& message = *entry.mutable_image();
  message.set_encoded_image_string(encode_png(image));
  message.set_height(static_cast<int>(image.dim(0)));
  message.set_width(static_cast<int>(image.dim(1)));
  message.set_colorspace(static_cast<int>(image.dim(2)));
  return serialize(summary);
}

std::string audio_summary(const std::string& tag, const Tensor& samples, float sample_rate) {
  require(sample_rate > 0 && sample_rate < 1e9F, "Cannot play audio at {} Hz", sample_rate);
  proto::Summary summary;
  proto::Summary::Value& entry = *summary.add_value();
  entry.set_tag(tag);
  proto::Summary::Audio& message = *entry.mutable_audio();
  message.set_sample_rate(sample_rate);
  message.set_num_channels(samples.dim(1));
  message.set_length_frames(samples.dim(0));
  message.set_encoded_audio_string(encode_wav({samples, std::max(std::lrint(sample_rate), 1L)}));
  message.set_content_type("audio/wav");
  return serialize(summary);
}

std::string tensor_summary(const std::string& tag, const Tensor& tensor,
                           std::string_view metadata) {
  proto::Summary summary;
  proto::Summary::Value& entry = *summary.add_value();
  entry.set_tag(tag);
  to_proto(tensor, *entry.mutable_tensor());
  require(parse(metadata, *entry.mutable_metadata()), "The metadata is not a SummaryMetadata");
  return serialize(summary);
}

std::string merge_summaries(std::span<const std::string> summaries) {
  std::unordered_set<std::string> tags;
  std::string merged;
  proto::Summary summary;
  for (const std::string& bytes : summaries) {
    require(parse(bytes, summary), "Could not parse one of the summary inputs");
    for (const proto::Summary::Value& entry : summary.value()) {
      require(entry.tag().empty() || tags.insert(entry.tag()).second,
              "Duplicate tag {} found in summary inputs", entry.tag());
    }
    merged += bytes;  // joining messages joins their repeated fields
  }
  return merged;
}

}  // namespace flowstone
