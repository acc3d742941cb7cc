// Feature crosses. Trained models depend on the exact hash.

#include <farmhash.h>

#include <algorithm>
#include <array>
#include <limits>

#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

// MurmurHash64A's steps for a single word, with a length of 1.
std::uint64_t mix(std::uint64_t seed, std::uint64_t word) {
  constexpr std::uint64_t kMultiplier = 0xc6a4a7935bd1e995;
  const auto fold = [](std::uint64_t x) { return x ^ (x >> 47); };
  const std::uint64_t hash = seed ^ kMultiplier ^ (fold(word * kMultiplier) * kMultiplier);
  return fold(fold(hash * kMultiplier) * kMultiplier);
}

struct Feature {
  Tensor values;
  Ints starts;  // where each row begins, and where the last ends

  int64_t rows() const { return std::ssize(starts) - 1; }
  int64_t count(int64_t row) const { return starts[row + 1] - starts[row]; }
  std::string text(int64_t i) const {
    return values.dtype() == DType::kString ? values.data<std::string>()[i]
                                            : std::to_string(values.int_at(i));
  }
  std::uint64_t word(int64_t i) const {
    if (values.dtype() != DType::kString) return values.int_at(i);
    const std::string& value = values.data<std::string>()[i];
    return util::Fingerprint64(value.data(), value.size());
  }
};

// Keeps a mistaken shape from exhausting memory.
constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();

Ints no_rows(const Shape& shape) {
  require(shape.rank() == 2, "a feature must be a matrix, not of shape {}", shape);
  require(shape[0] <= kMaxSize, "a feature has too many rows: {}", shape[0]);
  return Ints(shape[0] + 1);
}

std::vector<Feature> features_of(const KernelContext& k) {
  const int n = static_cast<int>(k.attr("N").as_int());
  std::vector<Feature> features;
  for (int i = 0; i < n; ++i) {
    const Sparse input(k.input(i), k.input(n + i), k.input(2 * n + i));
    Ints starts = no_rows(input.shape);
    for (int64_t j = 0; j < input.indices.size(); ++j) {
      require(j == 0 || input.indices[j - 1][0] <= input.indices[j][0],
              "the rows of sparse feature {} are out of order", i);
      ++starts[input.indices[j][0] + 1];
    }
    for (int64_t row = 0; row < input.shape[0]; ++row) starts[row + 1] += starts[row];
    features.push_back({input.values, std::move(starts)});
  }
  for (int i = 3 * n; i < k.num_inputs(); ++i) {
    const Shape& shape = k.input(i).shape();
    Ints starts = no_rows(shape);
    for (int64_t row = 0; row <= shape[0]; ++row) starts[row] = row * shape[1];
    features.push_back({k.input(i), std::move(starts)});
  }
  for (const Feature& feature : features) {
    const DType dtype = feature.values.dtype();
    require(dtype == DType::kString || dtype == DType::kInt64,
            "a feature must be string or int64, not {}", dtype);
    require(feature.rows() == features[0].rows(), "the features have {} and {} rows",
            features[0].rows(), feature.rows());
  }
  return features;
}

void cross_shape(ShapeContext& c) {
  const int n = static_cast<int>(c.attr("N").as_int());
  require(c.attr("sparse_types").size() == n, "needs values for each of {} sparse features", n);
  require(c.num_inputs() > 0, "needs at least one feature");
  require(c.attr("num_buckets").as_int() >= 0, "num_buckets must not be negative");
  const DType expected = c.attr("hashed_output").as_bool() ? DType::kInt64 : DType::kString;
  require(c.attr("out_type").as_dtype() == expected, "out_type must be {}", expected);
  for (int i = 0; i < n; ++i) check_parts(c, i, n + i, 2 * n + i);
  set_parts(c, 2);
}

// One index for each combination of a row's values.
Indices combinations(const std::vector<Feature>& features, int64_t& widest) {
  Indices indices(2);
  for (int64_t row = 0; row < features[0].rows(); ++row) {
    double count = 1;
    for (const Feature& feature : features) count *= static_cast<double>(feature.count(row));
    require(count <= static_cast<double>(kMaxSize - indices.size()), "the cross is too large");
    widest = std::max(widest, static_cast<int64_t>(count));
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) indices.add(std::array{row, i});
  }
  return indices;
}

void cross_kernel(KernelContext& k) {
  const std::vector<Feature> features = features_of(k);
  const bool hashed = k.attr("hashed_output").as_bool();
  const std::uint64_t key = k.attr("hash_key").as_int();
  const int64_t given = k.attr("num_buckets").as_int();
  const std::uint64_t buckets = given > 0 ? given : std::numeric_limits<int64_t>::max();
  int64_t widest = 0;
  const Indices indices = combinations(features, widest);
  Tensor values(hashed ? DType::kInt64 : DType::kString, {indices.size()});
  Ints chosen(features.size());
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t row = indices[i][0];
    int64_t rest = indices[i][1];
    for (std::size_t f = features.size(); f-- > 0;) {
      chosen[f] = features[f].starts[row] + rest % features[f].count(row);
      rest /= features[f].count(row);
    }
    if (hashed) {
      std::uint64_t hash = key;
      for (std::size_t f = 0; f < chosen.size(); ++f) hash = mix(hash, features[f].word(chosen[f]));
      values.data<int64_t>()[i] = static_cast<int64_t>(hash % buckets);
    } else {
      for (std::size_t f = 0; f < chosen.size(); ++f) {
        values.data<std::string>()[i] += (f > 0 ? "_X_" : "") + features[f].text(chosen[f]);
      }
    }
  }
  set_parts(k, indices, std::move(values), {features[0].rows(), widest});
}

const OpDef kOps[] = {
    {.signature = "SparseCross(indices: N * int64, values: sparse_types, shapes: N * int64, "
                  "dense_inputs: dense_types) -> (output_indices: int64, output_values: out_type, "
                  "output_shape: int64); N: int; hashed_output: bool; num_buckets: int; "
                  "hash_key: int; sparse_types: list(type); dense_types: list(type); "
                  "out_type: type; internal_type: type",
     .shape = cross_shape,
     .gradient = no_gradient,
     .kernel = cross_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
