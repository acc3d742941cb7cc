// Ops that cut a tensor into blocks.

#include <algorithm>

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

void set_all_outputs(ShapeContext& c, const Shape& shape) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shape);
}

std::vector<Term> all_grads(GradientContext& g) {
  std::vector<Term> grads;
  grads.reserve(g.num_outputs());
  for (int i = 0; i < g.num_outputs(); ++i) grads.push_back(g.grad(i));
  return grads;
}

void unpack_rule(ShapeContext& c) {
  Shape part = c.with_rank_at_least(0, 1);
  if (!part.has_rank()) return;
  const int axis = normalize_axis(c.attr("axis").as_int(), part.rank());
  require(part[axis] == kUnknown || part[axis] == c.num_outputs(),
          "axis {} of shape {} does not have size {}", axis, part, c.num_outputs());
  part.dims().erase(axis);
  set_all_outputs(c, part);
}

void unpack_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int axis = normalize_axis(k.attr("axis").as_int(), x.rank());
  for (int i = 0; i < k.num_outputs(); ++i) {
    k.set_output(i, extract(k, x, View(x).narrow(axis, i, 1), k.output_shape(i)));
  }
}

// The axis to split, if it and the rank are known. The outputs get the rank either way.
std::optional<int> split_axis(ShapeContext& c, int value_input, int axis_input) {
  require(c.num_outputs() > 0, "a split needs at least one part");
  const int rank = c.with_rank_at_least(value_input, 1).rank();
  const std::optional<int64_t> axis = c.integer(axis_input);
  set_all_outputs(c, Shape::of_rank(rank));
  if (!axis || rank < 0) return std::nullopt;
  return normalize_axis(*axis, rank);
}

void split_rule(ShapeContext& c) {
  const std::optional<int> axis = split_axis(c, 1, 0);
  if (!axis) return;
  Shape part = c.input(1);
  if (part[*axis] != kUnknown) {
    require(part[*axis] % c.num_outputs() == 0,
            "axis {} of shape {} cannot be split evenly into {} parts", *axis, part,
            c.num_outputs());
    part[*axis] /= c.num_outputs();
  }
  set_all_outputs(c, part);
}

// `sizes` with its -1, if any, replaced by what is left of `total`.
Dims complete_sizes(Dims sizes, int64_t total) {
  const auto open = std::count(sizes.begin(), sizes.end(), -1);
  require(open <= 1, "only one of the sizes {} may be -1", sizes);
  int64_t sum = 0;
  for (int64_t size : sizes) {
    require(size >= -1, "the sizes {} must not be negative", sizes);
    sum = add_dims(sum, std::max<int64_t>(size, 0));
  }
  if (total == kUnknown) return sizes;
  require(open == 1 ? sum <= total : sum == total, "the sizes {} do not add up to {}", sizes,
          total);
  std::replace(sizes.begin(), sizes.end(), int64_t{-1}, total - sum);
  return sizes;
}

void split_sizes_rule(ShapeContext& c) {
  require(c.input(1).is_compatible_with({c.num_outputs()}),
          "{} parts need as many sizes, but the sizes have shape {}", c.num_outputs(), c.input(1));
  const std::optional<int> axis = split_axis(c, 0, 2);
  if (!axis) return;
  Shape part = c.input(0);
  const std::optional<Dims> given = c.ints(1);
  const Dims sizes = given ? complete_sizes(*given, part[*axis]) : Dims(c.num_outputs(), kUnknown);
  for (int i = 0; i < c.num_outputs(); ++i) {
    part[*axis] = sizes[i];
    c.set_output(i, part);
  }
}

void split(KernelContext& k, const Tensor& x, const Tensor& along) {
  const int axis = normalize_axis(along.int_at(0), x.rank());
  int64_t offset = 0;
  for (int i = 0; i < k.num_outputs(); ++i) {
    const Shape& part = k.output_shape(i);
    k.set_output(i, extract(k, x, View(x).narrow(axis, offset, part[axis]), part));
    offset += part[axis];
  }
}

Term rejoined(GradientContext& g, Term axis) {
  std::vector<Term> inputs = all_grads(g);
  if (inputs.size() == 1) return inputs[0];
  inputs.push_back(reshape(axis, g.ints({})));
  return g.op("ConcatV2", inputs);
}

void slice_rule(ShapeContext& c) {
  const Shape length = merge(c.with_rank(1, 1), c.with_rank(2, 1));
  const Shape& input = c.input(0);
  require(!input.has_rank() || length.is_compatible_with({input.rank()}),
          "begin and size have {} elements, but the input has shape {}", length[0], input);
  Shape result = input.has_rank() ? input : Shape::of_rank(length[0]);
  if (!result.has_rank()) return;
  const Dims unknowns(result.rank(), kUnknownElement);
  const Dims begins = c.partial_ints(1).value_or(unknowns);
  const Dims sizes = c.partial_ints(2).value_or(unknowns);
  for (int axis = 0; axis < result.rank(); ++axis) {
    const bool has_begin = begins[axis] != kUnknownElement || c.value(1) != nullptr;
    const bool has_size = sizes[axis] != kUnknownElement || c.value(2) != nullptr;
    const int64_t begin = has_begin ? begins[axis] : 0;
    const int64_t size = has_size ? sizes[axis] : -1;
    const int64_t limit = result[axis] == kUnknown ? INT64_MAX : result[axis];
    require(begin >= 0 && begin <= limit, "begin[{}] = {} is outside shape {}", axis, begin, input);
    require(size >= -1 && size <= limit - begin,
            "size[{}] = {} from position {} is outside shape {}", axis, size, begin, input);
    const bool rest_is_known = has_begin && has_size && result[axis] != kUnknown;
    result[axis] = size == -1 && rest_is_known ? limit - begin : size;
  }
  c.set_output(0, result);
}

void slice_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  View window(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    window.narrow(axis, k.input(1).int_at(axis), k.output_shape()[axis]);
  }
  k.set_output(0, extract(k, x, window, k.output_shape()));
}

void slice_gradient(GradientContext& g) {
  const Term before = g.input(1);
  const DType index = before.dtype();
  const Term after = shape_of(g.input(0), index) - shape_of(g.output(), index) - before;
  g.set(0, g.op("Pad", {g.grad(), g.op("Pack", {before, after}, {{"axis", 1}})}));
}

template <int kValue, int kAxis>
void split_rows(RowContext& c) {
  if (c.names_later_axis(kAxis)) c.cut(kValue);
}

void slice_rows(RowContext& c) {
  const std::optional<Dims> begins = c.ints(1);
  const std::optional<Dims> sizes = c.ints(2);
  if (!begins || !sizes || begins->empty()) return;
  if ((*begins)[0] == 0 && c.input(0)[0] == c.output(0)[0]) c.cut(0);
}

const OpDef kOps[] = {
    {.signature = "Unpack(value: T) -> (output: num * T); num: int; T: type; axis: int = 0",
     .shape = unpack_rule,
     .gradient =
         [](GradientContext& g) { g.set(0, g.op("Pack", all_grads(g), g.attrs({"axis"}))); },
     .kernel = unpack_kernel,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "Split(split_dim: int32, value: T) -> (output: num_split * T); num_split: int; "
                  "T: type",
     .shape = split_rule,
     .gradient = [](GradientContext& g) { g.set(1, rejoined(g, g.input(0))); },
     .kernel = [](KernelContext& k) { split(k, k.input(1), k.input(0)); },
     .rows = split_rows<1, 0>,
     .runs_on_device = true},
    {.signature = "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> "
                  "(output: num_split * T); num_split: int; T: type; Tlen: index = int64",
     .shape = split_sizes_rule,
     .gradient = [](GradientContext& g) { g.set(0, rejoined(g, g.input(2))); },
     .kernel = [](KernelContext& k) { split(k, k.input(0), k.input(2)); },
     .rows = split_rows<0, 2>,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "Slice(input: T, begin: Index, size: Index) -> (output: T); T: type; "
                  "Index: index",
     .shape = slice_rule,
     .gradient = slice_gradient,
     .kernel = slice_kernel,
     .is_identity =
         [](const ShapeContext& c) {
           return c.value(1) != nullptr && c.value(2) != nullptr && when_shape_is_kept(c);
         },
     .rows = slice_rows,
     .runs_on_device = true,
     .rearranges = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
