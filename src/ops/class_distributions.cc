#include "ops/class_distributions.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

#include "formats/byte_stream.h"

namespace flowstone {
namespace {

class Uniform : public ClassDistribution {
 public:
  explicit Uniform(int64_t classes) : classes_(classes) {}

  int64_t draw(WordReader& words) const override {
    return static_cast<int64_t>(words.two_words() % classes_);
  }
  float probability(int64_t /*id*/) const override {
    return static_cast<float>(1 / static_cast<double>(classes_));
  }

 private:
  int64_t classes_;
};

// Zipf's law, for classes sorted by falling frequency.
class LogUniform : public ClassDistribution {
 public:
  explicit LogUniform(int64_t classes)
      : classes_(classes), log_range_(std::log1p(static_cast<double>(classes))) {}

  int64_t draw(WordReader& words) const override {
    const auto rank = static_cast<std::uint64_t>(std::exp(words.fraction() * log_range_));
    return static_cast<int64_t>((rank - 1) % classes_);
  }
  float probability(int64_t id) const override {
    return static_cast<float>(std::log1p(1 / static_cast<double>(id + 1)) / log_range_);
  }

 private:
  int64_t classes_;
  double log_range_;
};

// Walker's alias method: pick a slot, then either its own class or the one that tops it up.
class FixedUnigram : public ClassDistribution {
 public:
  explicit FixedUnigram(std::vector<float> weights)
      : weights_(std::move(weights)),
        total_(std::accumulate(weights_.begin(), weights_.end(), 0.0)) {
    require(total_ > 0 && std::isfinite(total_), "the unigrams' weights add up to {}", total_);
    const auto classes = static_cast<int64_t>(weights_.size());
    std::vector<double> shares;
    std::vector<int64_t> lacking;
    std::vector<int64_t> ample;
    for (int64_t id = 0; id < classes; ++id) {
      slots_.push_back({1, id});
      shares.push_back(static_cast<double>(weights_[id]) * static_cast<double>(classes) / total_);
      (shares[id] < 1 ? lacking : ample).push_back(id);
    }
    while (!lacking.empty() && !ample.empty()) {
      const int64_t taker = lacking.back();
      const int64_t giver = ample.back();
      lacking.pop_back();
      ample.pop_back();
      slots_[taker] = {static_cast<float>(shares[taker]), giver};
      shares[giver] -= 1 - shares[taker];
      (shares[giver] < 1 ? lacking : ample).push_back(giver);
    }
  }

  int64_t draw(WordReader& words) const override {
    const float height = words.single_fraction();
    const auto id = static_cast<int64_t>(words.word() % slots_.size());
    return height < slots_[id].own_share ? id : slots_[id].alias;
  }
  float probability(int64_t id) const override { return static_cast<float>(weights_[id] / total_); }

 private:
  struct Slot {
    float own_share;
    int64_t alias;
  };

  std::vector<float> weights_;
  double total_;
  std::vector<Slot> slots_;
};

// One more than the number of times each class was seen, in a Fenwick tree.
class LearnedUnigram : public ClassDistribution {
 public:
  explicit LearnedUnigram(int64_t classes)
      : counts_(classes, 1), sums_(classes + 1), total_(classes) {
    for (int64_t i = 1; i <= classes; ++i) sums_[i] = i & -i;
  }

  int64_t draw(WordReader& words) const override {
    std::uint64_t rest = below_total(words);
    std::size_t id = 0;
    for (std::size_t step = std::bit_floor(counts_.size()); step > 0; step /= 2) {
      if (id + step < sums_.size() && sums_[id + step] <= rest) {
        id += step;
        rest -= sums_[id];
      }
    }
    return static_cast<int64_t>(id);
  }
  float probability(int64_t id) const override {
    return static_cast<float>(counts_[id]) / static_cast<float>(total_);
  }
  void observe(std::span<const int64_t> ids) override {
    for (const int64_t id : ids) {
      ++counts_[id];
      for (int64_t i = id + 1; i < std::ssize(sums_); i += i & -i) ++sums_[i];
    }
    total_ += ids.size();
  }

 private:
  std::uint64_t below_total(WordReader& words) const {
    if (total_ > INT32_MAX) return words.two_words() % total_;
    // Without the lowest few words, every remainder is as likely as the others.
    const std::uint64_t surplus = (std::uint64_t{1} << 32) % total_;
    std::uint64_t word = words.word();
    while (word < surplus) word = words.word();
    return word % total_;
  }

  std::vector<std::uint64_t> counts_;
  std::vector<std::uint64_t> sums_;
  std::uint64_t total_;
};

// The last comma-separated field of each line that is not blank.
std::vector<float> read_counts(const std::string& path) {
  ByteStream file(path);
  std::vector<float> counts;
  std::string line;
  for (int64_t number = 1; file.read_line(line); ++number) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) continue;
    const std::size_t start =
        std::min(line.find_first_not_of(" \t", line.rfind(',') + 1), line.size());
    const char* end = line.data() + line.size();
    const auto parsed = std::from_chars(line.data() + start, end, counts.emplace_back());
    require(parsed.ec == std::errc() && parsed.ptr == end,
            "line {} of the vocab_file '{}' does not end in a number", number, path);
  }
  return counts;
}

std::vector<float> given_counts(const Node& node) {
  const std::string& path = node.attr("vocab_file").as_string();
  const Attr& unigrams = node.attr("unigrams");
  require(path.empty() != (unigrams.size() == 0),
          "exactly one of vocab_file and unigrams must be given");
  if (!path.empty()) return read_counts(path);
  std::vector<float> counts(unigrams.size());
  for (int i = 0; i < unigrams.size(); ++i) counts[i] = unigrams.as_float(i);
  return counts;
}

int64_t range_of(const Node& node) { return node.attr("range_max").as_int(); }

}  // namespace

std::unique_ptr<ClassDistribution> uniform_classes(const Node& node) {
  return std::make_unique<Uniform>(range_of(node));
}

std::unique_ptr<ClassDistribution> log_uniform_classes(const Node& node) {
  return std::make_unique<LogUniform>(range_of(node));
}

std::unique_ptr<ClassDistribution> fixed_unigram_classes(const Node& node) {
  const int64_t shards = node.attr("num_shards").as_int();
  const int64_t shard = node.attr("shard").as_int();
  const int64_t reserved = node.attr("num_reserved_ids").as_int();
  require(shard >= 0 && shard < shards, "shard {} is not in [0, {})", shard, shards);
  require(reserved >= 0 && reserved / shards <= range_of(node) && reserved <= INT32_MAX,
          "num_reserved_ids is {}, but range_max is {}", reserved, range_of(node));
  const float distortion = node.attr("distortion").as_float();
  std::vector<float> weights(reserved / shards + (shard < reserved % shards ? 1 : 0));
  auto id = static_cast<int64_t>(weights.size());
  for (const float count : given_counts(node)) {
    require(count >= 0, "a unigram's count must not be negative, got {}", count);
    if (id++ % shards == shard) weights.push_back(std::pow(count, distortion));
  }
  require(std::ssize(weights) == range_of(node),
          "range_max is {}, but the reserved ids and the unigrams make {} classes", range_of(node),
          weights.size());
  return std::make_unique<FixedUnigram>(std::move(weights));
}

std::unique_ptr<ClassDistribution> learned_unigram_classes(const Node& node) {
  require(range_of(node) < INT32_MAX, "range_max {} is too large to keep a count of each class",
          range_of(node));
  return std::make_unique<LearnedUnigram>(range_of(node));
}

}  // namespace flowstone
