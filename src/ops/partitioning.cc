// Ops whose results have sizes that depend on the values of their inputs.

#include <algorithm>
#include <bit>

#include "ops/views.h"

namespace flowstone {
namespace {

void where_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor mask = x.dtype() == DType::kBool ? x : k.cast(x, DType::kBool);
  // Read as bytes, because a fed array may hold any of them as true.
  const std::span<const std::uint8_t> flags = mask.elements<std::uint8_t>();
  const int rank = x.rank();
  const int64_t count = mask.size() - std::count(flags.begin(), flags.end(), std::uint8_t{0});
  auto* out = k.allocate(0, {count, rank}).data<int64_t>();
  if (rank == 0) return;
  const int64_t* const end = out + count * rank;
  const int64_t width = x.shape()[rank - 1];
  Dims place(rank - 1, 0);
  for (const std::uint8_t* row = flags.data(); out != end; row += width) {
    // Masks defeat branch prediction, so each column is written and only a marked one is kept.
    int64_t* first = out;
    for (int64_t column = 0; column < width && out != end; ++column) {
      out[rank - 1] = column;
      out += rank * static_cast<int64_t>(row[column] != 0);
    }
    for (int axis = 0; axis < rank - 1; ++axis) {
      for (int64_t* found = first; found != out; found += rank) found[axis] = place[axis];
    }
    for (int axis = rank - 2; axis >= 0 && ++place[axis] == x.shape()[axis]; --axis) {
      place[axis] = 0;
    }
  }
}

// The distinct values of a vector, numbered in the order in which they first appear.
struct Groups {
  std::vector<int64_t> firsts;      // where each one first appears
  std::vector<int64_t> of_element;  // each element's number
};

// Open addressing, because sparse optimizers call this on every step.
template <class Key>
Groups group_keys(std::span<const Key> keys) {
  const int bits = static_cast<int>(std::bit_width(keys.size())) + 1;
  std::vector<int64_t> slots(std::size_t{1} << bits, -1);
  Groups groups;
  groups.of_element.reserve(keys.size());
  for (const Key& key : keys) {
    std::size_t slot = (std::hash<Key>()(key) * 0x9e3779b97f4a7c15U) >> (64 - bits);
    while (slots[slot] >= 0 && keys[groups.firsts[slots[slot]]] != key) {
      slot = (slot + 1) & (slots.size() - 1);
    }
    int64_t number = slots[slot];
    if (number < 0) {
      number = std::ssize(groups.firsts);
      groups.firsts.push_back(&key - keys.data());
      // A NaN matches nothing, so it would only lengthen the search.
      if (std::equal_to<Key>()(key, key)) slots[slot] = number;
    }
    groups.of_element.push_back(number);
  }
  return groups;
}

Groups group(KernelContext& k, const Tensor& x) {
  if (x.dtype() == DType::kString) return group_keys(x.elements<std::string>());
  const bool floating = is_floating(x.dtype());
  const Tensor keys = floating ? k.cast(x, DType::kFloat64) : as_int64(k, x);
  return floating ? group_keys(keys.elements<double>()) : group_keys(keys.elements<int64_t>());
}

void unique_rule(ShapeContext& c) {
  c.set_output(0, {kUnknown});
  c.set_output(1, c.with_rank(0, 1));
  if (c.num_outputs() == 3) c.set_output(2, {kUnknown});
}

void unique_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Groups groups = group(k, x);
  const Shape distinct = {std::ssize(groups.firsts)};
  k.backend().gather(x, 0, positions_tensor(groups.firsts), k.allocate(0, distinct));
  k.set_output(1, Tensor::of_ints(k.output_dtype(1), x.shape(), groups.of_element));
  if (k.num_outputs() < 3) return;
  std::vector<int64_t> counts(groups.firsts.size());
  for (int64_t number : groups.of_element) ++counts[number];
  k.set_output(2, Tensor::of_ints(k.output_dtype(2), distinct, counts));
}

// The shape of the piece of `data` that belongs to one element of `labels`.
Shape piece_shape(const Shape& data, const Shape& labels) {
  if (!labels.has_rank()) return Shape::unknown();
  require(data.slice(0, labels.rank()).is_compatible_with(labels),
          "the shape of the data, {}, must start with that of the indices, {}", data, labels);
  return data.slice(labels.rank());
}

Tensor as_pieces(const Tensor& data, const Tensor& labels) {
  return data.reshaped(Shape{labels.size()} + data.shape().slice(labels.rank()));
}

int64_t rows_needed(const Tensor& indices) {
  int64_t rows = 0;
  const Tensor on_host = indices.on_host();
  for (int64_t index : on_host.elements<int32_t>()) rows = std::max(rows, index + 1);
  return rows;
}

void stitch_rule(ShapeContext& c) {
  // Longer lists are left to the kernel, so that new values do not run the rule again.
  constexpr int64_t kMostIndices = 256;
  const int count = c.num_inputs() / 2;
  require(count > 0, "there are no tensors to stitch");
  Shape piece = Shape::unknown();
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    piece = merge(piece, piece_shape(c.input(count + i), c.input(i)));
    const Tensor* indices = c.input(i).size() <= kMostIndices ? c.value(i) : nullptr;
    rows = indices != nullptr && rows >= 0 ? std::max(rows, rows_needed(*indices)) : kUnknown;
  }
  c.set_output(0, Shape{rows} + piece);
}

void stitch_kernel(KernelContext& k) {
  const int count = k.num_inputs() / 2;
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) rows = std::max(rows, rows_needed(k.input(i)));
  Tensor& out = allocate_zeros(k, Shape{rows} + k.output_shape().slice(1));
  for (int i = 0; i < count; ++i) {
    const Tensor& indices = k.input(i);
    k.backend().scatter(Combine::kReplace, indices.reshaped({indices.size()}),
                        as_pieces(k.input(count + i), indices), out);
  }
}

void stitch_gradient(GradientContext& g) {
  const int count = g.num_inputs() / 2;
  const Term grad = g.grad();
  for (int i = 0; i < count; ++i) {
    if (g.needs(count + i)) g.set(count + i, g.op("GatherV2", {grad, g.input(i), g.integer(0)}));
  }
}

void partition_rule(ShapeContext& c) {
  require(c.num_outputs() > 0, "there must be at least one partition");
  const Shape part = Shape{kUnknown} + piece_shape(c.input(0), c.input(1));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, part);
}

void partition_kernel(KernelContext& k) {
  const int count = k.num_outputs();
  std::vector<std::vector<int64_t>> members(count);
  int64_t position = 0;
  const Tensor labels = k.input(1).on_host();
  for (int32_t label : labels.elements<int32_t>()) {
    require(label >= 0 && label < count, "partitions[{}] = {} is not in [0, {})", position, label,
            count);
    members[label].push_back(position++);
  }
  const Tensor pieces = as_pieces(k.input(0), k.input(1));
  for (int i = 0; i < count; ++i) {
    Tensor& part = k.allocate(i, Shape{std::ssize(members[i])} + pieces.shape().slice(1));
    k.backend().gather(pieces, 0, positions_tensor(members[i]), part);
  }
}

void partition_gradient(GradientContext& g) {
  const Term labels = g.input(1);
  const Term positions = g.op("Range", {g.integer(0), g.op("Size", {labels}), g.integer(1)});
  std::vector<Term> inputs =
      g.outputs("DynamicPartition", {reshape(positions, shape_of(labels)), labels},
                g.attrs({"num_partitions"}));
  for (int i = 0; i < g.num_outputs(); ++i) inputs.push_back(g.grad(i));
  const Term stitched = g.op("DynamicStitch", inputs, {{"N", g.num_outputs()}});
  g.set(0, reshape(stitched, shape_of(g.input(0))));
}

const OpDef kOps[] = {
    {.signature = "Where(input: T) -> (index: int64); T: {number, bool} = bool",
     .shape =
         [](ShapeContext& c) {
           c.set_output(0, {kUnknown, c.input(0).rank()});
         },
     .gradient = no_gradient,
     .kernel = where_kernel},
    {.signature = "Unique(x: T) -> (y: T, idx: out_idx); T: type; out_idx: index = int32",
     .shape = unique_rule,
     .kernel = unique_kernel},
    {.signature = "UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx); T: type; "
                  "out_idx: index = int32",
     .shape = unique_rule,
     .kernel = unique_kernel},
    {.signature = "DynamicStitch(indices: N * int32, data: N * T) -> (merged: T); N: int; T: type",
     .shape = stitch_rule,
     .gradient = stitch_gradient,
     .kernel = stitch_kernel,
     .runs_on_device = true},
    {.signature = "ParallelDynamicStitch(indices: N * int32, data: N * T) -> (merged: T); N: int; "
                  "T: type",
     .shape = stitch_rule,
     .gradient = stitch_gradient,
     .kernel = stitch_kernel,
     .runs_on_device = true},
    {.signature = "DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions * T); "
                  "num_partitions: int; T: type",
     .shape = partition_rule,
     .gradient = partition_gradient,
     .kernel = partition_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
