// Joining and splitting strings.

#include <algorithm>

#include "core/contains.h"
#include "ops/text/common.h"

namespace flowstone {
namespace {

void join_shape(ShapeContext& c) {
  Shape shape = Shape::unknown();
  bool all_scalars = true;
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (c.input(i).rank() == 0) continue;
    all_scalars = false;
    shape = merge(shape, c.input(i));
  }
  c.set_output(0, all_scalars ? Shape() : shape);
}

void join(KernelContext& k) {
  const std::string& separator = k.attr("separator").as_string();
  const std::span<std::string> joined = k.allocate().elements<std::string>();
  for (int i = 0; i < k.num_inputs(); ++i) {
    const auto* pieces = k.input(i).data<std::string>();
    const std::size_t step = k.input(i).rank() == 0 ? 0 : 1;
    for (std::size_t j = 0; j < joined.size(); ++j) {
      if (i > 0) joined[j] += separator;
      joined[j] += pieces[j * step];
    }
  }
}

Dims normalized_axes(Dims axes, int rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  for (const int64_t axis : axes)
    require(std::count(axes.begin(), axes.end(), axis) == 1, "axis {} is listed twice", axis);
  return axes;
}

void reduce_join_shape(ShapeContext& c) {
  const Shape& input = c.input(0);
  const bool keep_dims = c.attr("keep_dims").as_bool();
  const std::optional<Dims> listed = c.ints(1);
  if (!listed || !input.has_rank()) {
    if (keep_dims) c.set_output(0, Shape::of_rank(input.rank()));
    return;
  }
  const Dims axes = normalized_axes(*listed, input.rank());
  Dims dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (keep_dims || !contains(axes, axis)) dims.push_back(contains(axes, axis) ? 1 : input[axis]);
  }
  c.set_output(0, dims);
}

// The axis that is listed first varies fastest.
void reduce_join(KernelContext& k) {
  const Tensor& input = k.input(0);
  const std::span<std::string> joined = k.allocate().elements<std::string>();
  if (input.size() == 0) return;
  const Dims axes = normalized_axes(k.input(1).to_ints(), input.rank());
  Dims order;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!contains(axes, axis)) order.push_back(axis);
  }
  for (std::size_t i = axes.size(); i-- > 0;) order.push_back(axes[i]);
  const Tensor ordered = k.transposed(input, order);
  const auto* piece = ordered.data<std::string>();
  const int64_t count = input.size() / std::ssize(joined);
  const std::string& separator = k.attr("separator").as_string();
  for (std::string& string : joined) {
    string = *piece++;
    for (int64_t i = 1; i < count; ++i) string.append(separator).append(*piece++);
  }
}

void split_shape(ShapeContext& c) {
  c.with_rank(0, 1);
  c.with_rank(1, 0);
  c.set_output(0, {kUnknown, 2});
  c.set_output(1, {kUnknown});
  c.set_output(2, {2});
}

using Tokens = std::vector<std::string_view>;

// Makes a sparse matrix of the tokens that `split` appends for each string.
void split_each(KernelContext& k, FunctionRef<void(std::string_view, Tokens&)> split) {
  Tokens tokens;
  std::vector<int64_t> indices;
  int64_t row = 0;
  int64_t widest = 0;
  for (const std::string& string : k.input(0).elements<std::string>()) {
    const int64_t before = std::ssize(tokens);
    split(string, tokens);
    const int64_t width = std::ssize(tokens) - before;
    for (int64_t i = 0; i < width; ++i) indices.insert(indices.end(), {row, i});
    widest = std::max(widest, width);
    ++row;
  }
  std::copy(indices.begin(), indices.end(), k.allocate(0, {std::ssize(tokens), 2}).data<int64_t>());
  std::copy(tokens.begin(), tokens.end(), k.allocate(1, {std::ssize(tokens)}).data<std::string>());
  k.set_output(2, Tensor::of_ints(DType::kInt64, {2}, std::array{row, widest}));
}

// Each byte of the delimiter separates. An empty one splits into bytes.
void split_at_bytes(KernelContext& k) {
  const std::string& delimiters = only_string(k.input(1));
  const bool skip_empty = k.attr("skip_empty").as_bool();
  split_each(k, [&](std::string_view string, Tokens& tokens) {
    if (delimiters.empty() || string.empty()) {
      for (const char& byte : string) tokens.emplace_back(&byte, 1);
      return;
    }
    for (std::size_t start = 0; start <= string.size();) {
      const std::size_t end = std::min(string.find_first_of(delimiters, start), string.size());
      if (end > start || !skip_empty) tokens.push_back(string.substr(start, end - start));
      start = end + 1;
    }
  });
}

// As Python's str.split: an empty separator stands for any run of spaces.
void split_at_separator(KernelContext& k) {
  const std::string& separator = only_string(k.input(1));
  const int64_t most = k.attr("maxsplit").as_int();
  split_each(k, [&](std::string_view rest, Tokens& tokens) {
    for (int64_t splits = 0;; ++splits) {
      if (separator.empty()) {
        rest.remove_prefix(std::min(rest.find_first_not_of(kSpaces), rest.size()));
        if (rest.empty()) return;
      }
      std::size_t end = separator.empty() ? rest.find_first_of(kSpaces) : rest.find(separator);
      if (most > 0 && splits == most) end = std::string_view::npos;
      tokens.push_back(rest.substr(0, end));
      if (end == std::string_view::npos) return;
      rest.remove_prefix(end + separator.size());
    }
  });
}

const OpDef kOps[] = {
    {.signature =
         "StringJoin(inputs: N * string) -> (output: string); N: int; separator: string = ''",
     .shape = join_shape,
     .gradient = no_gradient,
     .kernel = join},
    {.signature = "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string); "
                  "keep_dims: bool = false; separator: string = ''",
     .shape = reduce_join_shape,
     .gradient = no_gradient,
     .kernel = reduce_join},
    {.signature = "StringSplit(input: string, delimiter: string) -> "
                  "(indices: int64, values: string, shape: int64); skip_empty: bool = true",
     .shape = split_shape,
     .gradient = no_gradient,
     .kernel = split_at_bytes},
    {.signature = "StringSplitV2(input: string, sep: string) -> "
                  "(indices: int64, values: string, shape: int64); maxsplit: int = -1",
     .shape = split_shape,
     .gradient = no_gradient,
     .kernel = split_at_separator},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
