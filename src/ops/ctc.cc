// Connectionist temporal classification (Graves et al., 2006). Logits are [time, batch, class],
// and the last class is the blank. These are searches over labellings, and run on the host.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <vector>

#include "ops/common.h"

namespace flowstone {
namespace {

using Labels = std::vector<int64_t>;
using Scores = std::vector<double>;

constexpr double kNever = -std::numeric_limits<double>::infinity();

double log_add(double a, double b) {
  if (a == kNever) return b;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// The steps of one example.
class Sequence {
 public:
  Sequence(const Tensor& logits, const Tensor& lengths, int64_t example)
      : logits_(logits), example_(example), length_(lengths.int_at(example)) {
    require(length_ >= 0 && length_ <= logits.dim(0), "sequence_length[{}] = {} is not in [0, {}]",
            example, length_, logits.dim(0));
  }

  int64_t length() const { return length_; }
  int64_t blank() const { return logits_.dim(2) - 1; }
  int64_t offset(int64_t step) const { return (step * logits_.dim(1) + example_) * logits_.dim(2); }

  std::span<const float> logits(int64_t step) const {
    return logits_.elements<float>().subspan(offset(step), logits_.dim(2));
  }

  Scores log_probabilities(int64_t step) const {
    Scores scores(logits(step).begin(), logits(step).end());
    const double top = *std::max_element(scores.begin(), scores.end());
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - top);
    const double normalizer = top + std::log(sum);
    for (double& score : scores) score -= normalizer;
    return scores;
  }

 private:
  const Tensor& logits_;
  int64_t example_;
  int64_t length_;
};

// Checks the logits against the lengths, and gives their shape.
Shape logits_shape(const ShapeContext& c) {
  Shape shape = c.with_rank(0, 3);
  shape[1] = merge_dim(shape[1], c.with_rank(c.num_inputs() - 1, 1)[0]);
  require(shape[2] != 0, "there must be at least one class, the blank");
  return shape;
}

void loss_shape(ShapeContext& c) {
  const Shape shape = logits_shape(c);
  const Shape indices = c.with_rank(1, 2);
  merge_dim(indices[0], c.with_rank(2, 1)[0]);
  merge_dim(indices[1], 2);
  c.set_output(0, {shape[1]});
  c.set_output(1, shape);
}

// Labels beyond the real classes pad a row's end.
std::vector<Labels> read_labels(const KernelContext& k) {
  const int64_t batch = k.input(0).dim(1);
  const int64_t blank = k.input(0).dim(2) - 1;
  const bool collapse = k.attr("preprocess_collapse_repeated").as_bool();
  std::vector<Labels> rows(batch);
  std::pair<int64_t, int64_t> previous(-1, 0);
  bool padded = false;
  for (int64_t i = 0; i < k.input(2).size(); ++i) {
    const std::pair index(k.input(1).int_at(2 * i), k.input(1).int_at(2 * i + 1));
    const int64_t label = k.input(2).int_at(i);
    require(index.first >= 0 && index.first < batch && index.second >= 0 && index > previous,
            "the index [{}, {}] of a label is out of order, or outside the batch of {}",
            index.first, index.second, batch);
    padded = label >= blank || (padded && index.first == previous.first);
    require(
        label >= 0 && (label >= blank || !padded),
        "the label {} of example {} is negative, or follows one that is not below the blank, {}",
        label, index.first, blank);
    previous = index;
    Labels& row = rows[index.first];
    if (!padded && !(collapse && !row.empty() && row.back() == label)) row.push_back(label);
  }
  return rows;
}

// For each step and state, the log probability of all ways from the start up to and with it.
std::vector<Scores> forward(const std::vector<Scores>& steps, const Labels& states, bool merge) {
  Scores before(states.size(), kNever);
  std::vector<Scores> table;
  for (const Scores& step : steps) {
    Scores now(states.size());
    for (std::size_t s = 0; s < states.size(); ++s) {
      const bool is_blank = s % 2 == 0;
      double sum = table.empty() && s < 2 ? 0 : kNever;
      if (merge || is_blank) sum = log_add(sum, before[s]);
      if (s >= 1) sum = log_add(sum, before[s - 1]);
      if (s >= 2 && !is_blank && !(merge && states[s] == states[s - 2])) {
        sum = log_add(sum, before[s - 2]);
      }
      now[s] = sum + step[states[s]];
    }
    table.push_back(before = now);
  }
  return table;
}

// Returns the loss, and writes this example's part of its gradient.
double example_loss(const Sequence& sequence, const Labels& labels, bool merge, float* gradient) {
  Labels states(2 * labels.size() + 1, sequence.blank());
  for (std::size_t i = 0; i < labels.size(); ++i) states[2 * i + 1] = labels[i];
  std::vector<Scores> steps(sequence.length());
  for (int64_t t = 0; t < sequence.length(); ++t) steps[t] = sequence.log_probabilities(t);

  const auto alpha = forward(steps, states, merge);
  const auto beta =
      forward({steps.rbegin(), steps.rend()}, {states.rbegin(), states.rend()}, merge);
  const double total = log_add(beta.back().back(), labels.empty() ? kNever : beta.back().end()[-2]);
  for (int64_t t = 0; t < sequence.length(); ++t) {
    float* row = gradient + sequence.offset(t);
    for (std::size_t c = 0; c < steps[t].size(); ++c)
      row[c] = static_cast<float>(std::exp(steps[t][c]));
    for (std::size_t s = 0; s < states.size(); ++s) {
      const double through = alpha[t][s] + beta[steps.size() - 1 - t][states.size() - 1 - s];
      if (through == kNever) continue;
      row[states[s]] -= static_cast<float>(std::exp(through - steps[t][states[s]] - total));
    }
  }
  return -total;
}

void loss_kernel(KernelContext& k) {
  const std::vector<Labels> labels = read_labels(k);
  Tensor losses = Tensor::zeros(DType::kFloat32, k.output_shape(0));
  Tensor gradient = Tensor::zeros(DType::kFloat32, k.output_shape(1));
  for (int64_t i = 0; i < losses.size(); ++i) {
    const Sequence sequence(k.input(0), k.input(3), i);
    if (std::ssize(labels[i]) > sequence.length()) {
      require(k.attr("ignore_longer_outputs_than_inputs").as_bool(),
              "example {} has {} labels but only {} steps; ignore_longer_outputs_than_inputs "
              "skips such examples",
              i, labels[i].size(), sequence.length());
      continue;
    }
    if (sequence.length() == 0) continue;
    losses.data<float>()[i] = static_cast<float>(example_loss(
        sequence, labels[i], k.attr("ctc_merge_repeated").as_bool(), gradient.data<float>()));
  }
  k.set_output(0, losses);
  k.set_output(1, gradient);
}

void loss_gradient(GradientContext& g) {
  const Term slope = g.op("PreventGradient", {g.output(1)},
                          {{"message", std::string("CTCLoss has no second derivative")}});
  g.set(0, g.op("ExpandDims", {g.grad(0), g.integer(-1)}) * slope);
}

// The outputs are the indices of each path, then their values, their shapes, and the scores.
void decoder_shape(ShapeContext& c) {
  const int paths = c.num_outputs() / 3;
  for (int i = 0; i < paths; ++i) {
    c.set_output(i, {-1, 2});
    c.set_output(paths + i, {-1});
    c.set_output(2 * paths + i, {2});
  }
  c.set_output(3 * paths, {logits_shape(c)[1], paths});
}

void set_path(KernelContext& k, int path, const std::vector<Labels>& rows) {
  Labels indices;
  Labels values;
  Labels shape = {std::ssize(rows), 0};
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < std::ssize(rows[i]); ++j) indices.insert(indices.end(), {i, j});
    values.insert(values.end(), rows[i].begin(), rows[i].end());
    shape[1] = std::max<int64_t>(shape[1], std::ssize(rows[i]));
  }
  const int paths = k.num_outputs() / 3;
  k.set_output(path, Tensor::of_ints(DType::kInt64, {std::ssize(values), 2}, indices));
  k.set_output(paths + path, Tensor::of_ints(DType::kInt64, {std::ssize(values)}, values));
  k.set_output(2 * paths + path, Tensor::of_ints(DType::kInt64, {2}, shape));
}

void greedy_kernel(KernelContext& k) {
  const bool merge = k.attr("merge_repeated").as_bool();
  std::vector<Labels> rows(k.input(0).dim(1));
  float* scores = k.allocate(3).data<float>();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Sequence sequence(k.input(0), k.input(1), i);
    scores[i] = 0;
    for (int64_t t = 0, previous = -1; t < sequence.length(); ++t) {
      const auto logits = sequence.logits(t);
      const int64_t best = std::max_element(logits.begin(), logits.end()) - logits.begin();
      scores[i] -= logits[best];
      if (best != sequence.blank() && !(merge && best == previous)) rows[i].push_back(best);
      previous = best;
    }
  }
  set_path(k, 0, rows);
}

// The log probabilities of a prefix's alignments that end in a blank, and in its last label.
struct Ends {
  double blank = kNever;
  double label = kNever;
  double total() const { return log_add(blank, label); }
};
using Beam = std::vector<std::pair<Labels, Ends>>;

// The best prefixes after one more step, best first.
Beam advance(const Beam& beam, const Scores& step, int64_t width) {
  struct Candidate {
    const Labels* prefix;
    int64_t added;  // or -1
    Ends ends;
    double total;
  };
  const int64_t blank = std::ssize(step) - 1;
  std::map<Labels, int64_t> places;
  std::vector<Candidate> candidates;
  for (const auto& [prefix, ends] : beam) {
    places.emplace(prefix, std::ssize(places));
    candidates.push_back(
        {&prefix,
         -1,
         {ends.total() + step[blank], prefix.empty() ? kNever : ends.label + step[prefix.back()]},
         0});
    for (int64_t label = 0; label < blank; ++label) {
      const bool repeats = !prefix.empty() && prefix.back() == label;
      candidates.push_back(
          {&prefix, label, {kNever, (repeats ? ends.blank : ends.total()) + step[label]}, 0});
    }
  }
  // An extension that is in the beam already hands its share over.
  for (const auto& [prefix, place] : places) {
    if (prefix.empty()) continue;
    const auto parent = places.find({prefix.begin(), prefix.end() - 1});
    if (parent == places.end()) continue;
    double& share = candidates[parent->second * (blank + 1) + 1 + prefix.back()].ends.label;
    double& own = candidates[place * (blank + 1)].ends.label;
    own = log_add(own, std::exchange(share, kNever));
  }
  for (Candidate& candidate : candidates) candidate.total = candidate.ends.total();
  std::erase_if(candidates, [](const Candidate& c) { return !(c.total > kNever); });
  const auto kept = candidates.begin() + std::min<int64_t>(width, std::ssize(candidates));
  std::partial_sort(candidates.begin(), kept, candidates.end(),
                    [](const Candidate& a, const Candidate& b) { return a.total > b.total; });
  Beam next;
  for (auto c = candidates.begin(); c != kept; ++c) {
    next.emplace_back(*c->prefix, c->ends);
    if (c->added >= 0) next.back().first.push_back(c->added);
  }
  return next;
}

void beam_kernel(KernelContext& k) {
  const int paths = k.num_outputs() / 3;
  const int64_t width = k.attr("beam_width").as_int();
  require(paths <= width, "top_paths, {}, exceeds beam_width, {}", paths, width);
  const int64_t batch = k.input(0).dim(1);
  std::vector<std::vector<Labels>> decoded(paths);
  float* scores = k.allocate(3 * paths).data<float>();
  for (int64_t i = 0; i < batch; ++i) {
    const Sequence sequence(k.input(0), k.input(1), i);
    Beam beam = {{Labels(), Ends{0, kNever}}};
    for (int64_t t = 0; t < sequence.length(); ++t) {
      beam = advance(beam, sequence.log_probabilities(t), width);
    }
    require(paths <= std::ssize(beam),
            "example {} has {} possible labellings, fewer than top_paths", i, beam.size());
    for (int path = 0; path < paths; ++path) {
      Labels& labels = beam[path].first;
      if (k.attr("merge_repeated").as_bool()) {
        labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      }
      decoded[path].push_back(labels);
      *scores++ = static_cast<float>(beam[path].second.total());
    }
  }
  for (int path = 0; path < paths; ++path) set_path(k, path, decoded[path]);
}

const OpDef kOps[] = {
    {.signature = "CTCLoss(inputs: float32, labels_indices: int64, labels_values: int32, "
                  "sequence_length: int32) -> (loss: float32, gradient: float32); "
                  "preprocess_collapse_repeated: bool = false; ctc_merge_repeated: bool = true; "
                  "ignore_longer_outputs_than_inputs: bool = false",
     .shape = loss_shape,
     .gradient = loss_gradient,
     .kernel = loss_kernel},
    {.signature = "CTCGreedyDecoder(inputs: float32, sequence_length: int32) -> "
                  "(decoded_indices: int64, decoded_values: int64, decoded_shape: int64, "
                  "log_probability: float32); merge_repeated: bool = false",
     .shape = decoder_shape,
     .gradient = no_gradient,
     .kernel = greedy_kernel},
    {.signature = "CTCBeamSearchDecoder(inputs: float32, sequence_length: int32) -> "
                  "(decoded_indices: top_paths * int64, decoded_values: top_paths * int64, "
                  "decoded_shape: top_paths * int64, log_probability: float32); beam_width: int; "
                  "top_paths: int; merge_repeated: bool = true",
     .shape = decoder_shape,
     .gradient = no_gradient,
     .kernel = beam_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
