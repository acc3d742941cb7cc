// Negative examples for sampled losses. With the same seeds they are TensorFlow 1.14's.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>
#include <vector>

#include "ops/class_distributions.h"
#include "ops/common.h"

namespace flowstone {
namespace {

using MakeClasses = std::unique_ptr<ClassDistribution> (*)(const Node&);

// How far each sample moves the stream, however much is read.
constexpr std::uint64_t kBlocksPerSample = 512;
// Weights may be too small ever to be drawn, so the search for distinct classes has to end.
constexpr int64_t kMostRepeatsInARow = int64_t{1} << 26;

struct Sampler : Resource {
  Sampler(const Node* node, MakeClasses make) : generator(node), classes(make(*node)) {}

  Generator generator;
  std::mutex mutex;
  std::unique_ptr<ClassDistribution> classes;
};

// The last position that each of some ids was given, in an open-addressed table.
class Positions {
 public:
  static constexpr int64_t kNone = -1;

  explicit Positions(std::size_t most_ids) : entries_(std::bit_ceil(2 * most_ids + 1)) {}

  int64_t find(int64_t id) { return entry(id).position; }
  void set(int64_t id, int64_t position) { entry(id) = {id, position}; }

 private:
  struct Entry {
    int64_t id = 0;
    int64_t position = kNone;
  };

  Entry& entry(int64_t id) {
    for (std::uint64_t i = static_cast<std::uint64_t>(id) * 0x9E3779B97F4A7C15U >> 32;; ++i) {
      Entry& found = entries_[i & (entries_.size() - 1)];
      if (found.position == kNone || found.id == id) return found;
    }
  }

  std::vector<Entry> entries_;
};

int64_t positive_attr(const ShapeContext& c, std::string_view name) {
  const int64_t value = c.attr(name).as_int();
  require(value >= 1, "{} must be at least 1, got {}", name, value);
  return value;
}

Shape true_classes_shape(const ShapeContext& c) {
  const Shape shape = c.with_rank(0, 2);
  const int64_t num_true = positive_attr(c, "num_true");
  require(shape[1] == kUnknown || shape[1] == num_true,
          "true_classes must have num_true = {} columns, got {}", num_true, shape[1]);
  return {shape[0], num_true};
}

void candidates_shape(ShapeContext& c) {
  const int64_t samples = positive_attr(c, "num_sampled");
  c.set_output(0, {samples});
  c.set_output(1, true_classes_shape(c));
  c.set_output(2, {samples});
}

void ranged_candidates_shape(ShapeContext& c) {
  positive_attr(c, "range_max");
  candidates_shape(c);
}

// Returns the number of draws that it took.
int64_t draw_distinct(const ClassDistribution& classes, WordReader& words, std::span<int64_t> ids) {
  Positions seen(ids.size());
  int64_t draws = 0;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    int64_t repeats = 0;
    for (; seen.find(ids[i] = classes.draw(words)) != Positions::kNone; ++repeats) {
      require(repeats < kMostRepeatsInARow,
              "{} unique samples are wanted, but only {} classes have enough weight to be drawn",
              ids.size(), i);
    }
    seen.set(ids[i], i);
    draws += repeats + 1;
  }
  return draws;
}

template <MakeClasses kMake>
void sample_candidates(KernelContext& k) {
  const std::span<const int64_t> true_ids = k.input(0).elements<int64_t>();
  const int64_t range = k.attr("range_max").as_int();
  const int64_t samples = k.output_shape(0)[0];
  const bool unique = k.attr("unique").as_bool();
  require(!unique || samples <= range, "cannot draw {} unique samples from range_max = {} classes",
          samples, range);
  for (const int64_t id : true_ids) {
    require(id >= 0 && id < range, "true class {} is not in [0, {})", id, range);
  }
  const std::span<int64_t> ids = k.allocate(0).elements<int64_t>();

  auto& sampler = k.state<Sampler>(&k.node(), kMake);
  const std::lock_guard lock(sampler.mutex);
  ClassDistribution& classes = *sampler.classes;
  WordReader words(sampler.generator.reserve(samples * kBlocksPerSample));
  if (!unique) std::generate(ids.begin(), ids.end(), [&] { return classes.draw(words); });
  const int64_t draws = unique ? draw_distinct(classes, words, ids) : samples;

  // Once repeats are dropped, a class's expected count is its chance of coming up at all.
  const auto expected_count = [&](int64_t id) {
    const float p = classes.probability(id);
    const auto n = static_cast<float>(draws);
    return draws == samples ? p * n : -std::expm1(n * std::log1p(-p));
  };
  std::transform(true_ids.begin(), true_ids.end(), k.allocate(1).data<float>(), expected_count);
  std::transform(ids.begin(), ids.end(), k.allocate(2).data<float>(), expected_count);
  classes.observe(true_ids);
}

void all_candidates(KernelContext& k) {
  const std::span<int64_t> ids = k.allocate(0).elements<int64_t>();
  for (const int64_t id : k.input(0).elements<int64_t>()) {
    require(id >= 0 && id < std::ssize(ids), "true class {} is not in [0, {})", id, ids.size());
  }
  std::iota(ids.begin(), ids.end(), 0);
  k.fill(k.allocate(1), Tensor::scalar(1.0F));
  k.fill(k.allocate(2), Tensor::scalar(1.0F));
}

void accidental_hits_shape(ShapeContext& c) {
  true_classes_shape(c);
  c.with_rank(1, 1);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, {kUnknown});
}

void accidental_hits(KernelContext& k) {
  const std::span<const int64_t> true_ids = k.input(0).elements<int64_t>();
  const std::span<const int64_t> sampled = k.input(1).elements<int64_t>();
  Positions positions(sampled.size());
  for (int64_t i = 0; i < std::ssize(sampled); ++i) positions.set(sampled[i], i);
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  for (int64_t i = 0; i < std::ssize(true_ids); ++i) {
    const int64_t column = positions.find(true_ids[i]);
    if (column == Positions::kNone) continue;
    rows.push_back(i / k.input(0).dim(1));
    columns.push_back(column);
  }
  const Shape shape = {static_cast<int64_t>(rows.size())};
  k.set_output(0, Tensor::of_ints(DType::kInt32, shape, rows));
  k.set_output(1, Tensor::of_ints(DType::kInt64, shape, columns));
  k.fill(k.allocate(2, shape), Tensor::scalar(std::numeric_limits<float>::lowest()));
}

#define SAMPLER_SIGNATURE(name, attrs)                                                \
  name "(true_classes: int64) -> (sampled_candidates: int64, true_expected_count: "   \
       "float32, sampled_expected_count: float32); num_true: int; num_sampled: int; " \
       "unique: bool; " attrs "seed: int = 0; seed2: int = 0"

const OpDef kOps[] = {
    {.signature = SAMPLER_SIGNATURE("UniformCandidateSampler", "range_max: int; "),
     .shape = ranged_candidates_shape,
     .kernel = sample_candidates<uniform_classes>,
     .effect = Effect::kStateful},
    {.signature = SAMPLER_SIGNATURE("LogUniformCandidateSampler", "range_max: int; "),
     .shape = ranged_candidates_shape,
     .kernel = sample_candidates<log_uniform_classes>,
     .effect = Effect::kStateful},
    {.signature = SAMPLER_SIGNATURE(
         "FixedUnigramCandidateSampler",
         "range_max: int; vocab_file: string = ''; distortion: float = 1; num_reserved_ids: int = "
         "0; num_shards: int = 1; shard: int = 0; unigrams: list(float) = []; "),
     .shape = ranged_candidates_shape,
     .kernel = sample_candidates<fixed_unigram_classes>,
     .effect = Effect::kStateful},
    {.signature = SAMPLER_SIGNATURE("LearnedUnigramCandidateSampler", "range_max: int; "),
     .shape = ranged_candidates_shape,
     .kernel = sample_candidates<learned_unigram_classes>,
     .effect = Effect::kStateful},
    {.signature = SAMPLER_SIGNATURE("ThreadUnsafeUnigramCandidateSampler", "range_max: int; "),
     .shape = ranged_candidates_shape,
     .kernel = sample_candidates<learned_unigram_classes>,
     .effect = Effect::kStateful},
    {.signature = SAMPLER_SIGNATURE("AllCandidateSampler", ""),
     .shape = candidates_shape,
     .kernel = all_candidates,
     .effect = Effect::kStateful},
    {.signature = "ComputeAccidentalHits(true_classes: int64, sampled_candidates: int64) -> "
                  "(indices: int32, ids: int64, weights: float32); num_true: int; seed: int = 0; "
                  "seed2: int = 0",
     .shape = accidental_hits_shape,
     .kernel = accidental_hits},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
