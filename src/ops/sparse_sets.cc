// Ops that take the last axis of a tensor as a set or a sequence of symbols.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

// Integers that are equal where the values are, and ordered as they are unless they are floats.
Ints symbols_of(const Tensor& values) {
  Ints symbols(values.size());
  if (values.dtype() == DType::kString) {
    std::map<std::string_view, int64_t> ranks;
    for (const std::string& value : values.elements<std::string>()) ranks[value] = 0;
    int64_t next = 0;
    for (auto& rank : ranks) rank.second = next++;
    for (int64_t i = 0; i < values.size(); ++i) symbols[i] = ranks[values.data<std::string>()[i]];
  } else if (is_floating(values.dtype())) {
    std::map<double, int64_t> firsts;
    for (int64_t i = 0; i < values.size(); ++i) {
      const double value = values.double_at(i);
      symbols[i] = std::isnan(value) ? i : firsts.emplace(value, i).first->second;
    }
  } else {
    for (int64_t i = 0; i < values.size(); ++i) symbols[i] = values.int_at(i);
  }
  return symbols;
}

// The members of sets: each entry's index with its symbol in place of the last coordinate.
Groups members_of(const Indices& indices, const Tensor& values) {
  const Ints symbols = symbols_of(values);
  Indices members(indices.rank());
  for (int64_t i = 0; i < indices.size(); ++i) members.add(indices[i]).back() = symbols[i];
  return Groups(members);
}

Sparse read_sets(const KernelContext& k, int first, bool is_dense) {
  if (!is_dense) {
    Sparse sets(k, first);
    require(sets.shape.rank() >= 2, "sets need at least rank 2, not the shape {}", sets.shape);
    if (k.attr("validate_indices").as_bool()) sets.indices.check_order();
    return sets;
  }
  const Tensor& dense = k.input(first);
  Tensor indices(DType::kInt64, {dense.size(), dense.rank()});
  const Dims strides = strides_of(dense.shape());
  int64_t* next = indices.data<int64_t>();
  for (int64_t i = 0; i < dense.size(); ++i) {
    for (int axis = 0; axis < dense.rank(); ++axis) *next++ = i / strides[axis] % dense.dim(axis);
  }
  return {indices, dense.reshaped({dense.size()}),
          to_tensor({dense.shape().begin(), dense.shape().end()})};
}

// An operand is one input if it is dense and three if not; a dense one comes first.
void operation_shape(ShapeContext& c) {
  const auto rank_at = [&](int first, bool is_dense) -> int64_t {
    return is_dense ? c.with_rank_at_least(first, 2).rank() : check_parts(c, first);
  };
  const int n = c.num_inputs();
  set_parts(c, merge_dim(rank_at(0, n < 6), rank_at(n < 6 ? 1 : 3, n == 2)));
}

void operation_kernel(KernelContext& k) {
  constexpr int64_t kInA = 1;
  constexpr int64_t kInB = 2;
  const std::string& operation = k.attr("set_operation").as_string();
  const int64_t wanted = operation == "a-b" ? kInA : operation == "b-a" ? kInB : kInA | kInB;
  const int n = k.num_inputs();
  const Sparse a = read_sets(k, 0, n < 6);
  const Sparse b = read_sets(k, n < 6 ? 1 : 3, n == 2);
  const Shape outer = a.shape.slice(0, -1);
  require(outer == b.shape.slice(0, -1), "the shapes {} and {} may differ only in the last axis",
          a.shape, b.shape);

  Indices entries = a.indices;
  entries.append(b.indices);
  const Tensor values = join({a.values, b.values});
  const Groups members = members_of(entries, values);
  Ints owners(members.keys.size());
  Ints sources(members.keys.size());
  for (int64_t i = 0; i < entries.size(); ++i) {
    owners[members.of_entry[i]] |= i < a.indices.size() ? kInA : kInB;
    sources[members.of_entry[i]] = i;
  }

  Indices indices(entries.rank());
  Ints kept;
  Index previous;
  int64_t size = 0;
  int64_t longest = 0;
  for (int64_t i = 0; i < members.keys.size(); ++i) {
    if (owners[i] != wanted && operation != "union") continue;
    const Index set = members.keys[i].first(outer.rank());
    if (!std::equal(set.begin(), set.end(), previous.begin(), previous.end())) size = 0;
    previous = set;
    indices.add(members.keys[i]).back() = size++;
    longest = std::max(longest, size);
    kept.push_back(sources[i]);
  }
  set_parts(k, indices, take(k, values, kept), outer + Shape{longest});
}

void unknown_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, Shape::unknown());
}

void size_kernel(KernelContext& k) {
  const Sparse sets = read_sets(k, 0, false);
  const Shape outer = sets.shape.slice(0, -1);
  Tensor sizes = Tensor::zeros(DType::kInt32, outer);
  for (const int64_t set : members_of(sets.indices, sets.values).keys.leading().offsets(outer)) {
    ++sizes.data<int32_t>()[set];
  }
  k.set_output(0, sizes);
}

Shape distances_shape(const Shape& hypothesis, const Shape& truth) {
  require(hypothesis.rank() >= 2 && hypothesis.rank() == truth.rank(),
          "the shapes {} and {} must have one rank, of at least 2", hypothesis, truth);
  Shape shape = hypothesis.slice(0, -1);
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max(shape[axis], truth[axis]);
  return shape;
}

void distance_shape(ShapeContext& c) {
  unknown_shape(c);
  check_parts(c, 3);
  if (c.value(2) != nullptr && c.value(5) != nullptr) {
    c.set_output(0, distances_shape(c.as_shape(2), c.as_shape(5)));
  }
}

int64_t levenshtein(const Ints& a, const Ints& b) {
  Ints costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const int64_t symbol : a) {
    int64_t diagonal = costs[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const int64_t replacing = diagonal + (symbol == b[j] ? 0 : 1);
      diagonal = costs[j + 1];
      costs[j + 1] = std::min({replacing, diagonal + 1, costs[j] + 1});
    }
  }
  return costs.back();
}

// The last coordinate only orders a sequence, and programs give any size for that axis.
Sparse read_sequences(const KernelContext& k, int first) {
  Ints sizes;
  for (const int64_t size : to_shape(k.input(first + 2))) sizes.push_back(size);
  if (!sizes.empty()) sizes.back() = std::numeric_limits<int64_t>::max();
  return {k.input(first), k.input(first + 1), to_tensor(sizes)};
}

void distance_kernel(KernelContext& k) {
  const Sparse hypothesis = read_sequences(k, 0);
  const Sparse truth = read_sequences(k, 3);
  const Shape shape = distances_shape(hypothesis.shape, truth.shape);
  Tensor distances = Tensor::zeros(DType::kFloat32, shape);
  Indices entries = hypothesis.indices;
  entries.append(truth.indices);
  const Ints symbols = symbols_of(join({hypothesis.values, truth.values}));
  const Ints places = entries.leading().offsets(shape);
  const Ints order = entries.order();
  const bool normalize = k.attr("normalize").as_bool();
  for (auto next = order.begin(); next != order.end();) {
    const int64_t place = places[*next];
    Ints guessed;
    Ints actual;
    for (; next != order.end() && places[*next] == place; ++next) {
      (*next < hypothesis.indices.size() ? guessed : actual).push_back(symbols[*next]);
    }
    const auto edits = static_cast<float>(levenshtein(guessed, actual));
    distances.data<float>()[place] = normalize ? edits / static_cast<float>(actual.size()) : edits;
  }
  k.set_output(0, distances);
}

#define SET_ATTRS \
  "validate_indices: bool = true; T: {int8, int16, int32, int64, uint8, uint16, string}"
#define SPARSE_SET2 "set2_indices: int64, set2_values: T, set2_shape: int64"
#define SET_RESULT                                                        \
  ") -> (result_indices: int64, result_values: T, result_shape: int64); " \
  "set_operation: {'a-b', 'b-a', 'intersection', 'union'}; " SET_ATTRS

const OpDef kOps[] = {
    {.signature = "DenseToDenseSetOperation(set1: T, set2: T" SET_RESULT,
     .shape = operation_shape,
     .gradient = no_gradient,
     .kernel = operation_kernel},
    {.signature = "DenseToSparseSetOperation(set1: T, " SPARSE_SET2 SET_RESULT,
     .shape = operation_shape,
     .gradient = no_gradient,
     .kernel = operation_kernel},
    {.signature = "SparseToSparseSetOperation(set1_indices: int64, set1_values: T, "
                  "set1_shape: int64, " SPARSE_SET2 SET_RESULT,
     .shape = operation_shape,
     .gradient = no_gradient,
     .kernel = operation_kernel},
    {.signature = "SetSize(set_indices: int64, set_values: T, set_shape: int64) -> "
                  "(size: int32); " SET_ATTRS,
     .shape = unknown_shape,
     .gradient = no_gradient,
     .kernel = size_kernel},
    {.signature = "EditDistance(hypothesis_indices: int64, hypothesis_values: T, "
                  "hypothesis_shape: int64, truth_indices: int64, truth_values: T, "
                  "truth_shape: int64) -> (output: float32); normalize: bool = true; T: type",
     .shape = distance_shape,
     .gradient = no_gradient,
     .kernel = distance_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
