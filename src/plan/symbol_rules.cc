// Which sizes of an op's outputs are those of its inputs. A rule may leave any size opaque, and
// need not give those that the op's shape rule knows. That rule has accepted the inputs' ranks.

#include <algorithm>

#include "graph/op.h"
#include "graph/shape_context.h"
#include "plan/symbols.h"

namespace flowstone {
namespace {

using Result = std::optional<Dims>;
constexpr int64_t kOpaque = Symbols::kOpaque;

struct Context {
  Symbols& symbols;
  const Instruction& instruction;
  int output;

  Result shape(int i) const { return symbols.shape_of(instruction.inputs[i]); }
  Result elements(int i) const { return symbols.elements_of(instruction.inputs[i]); }
  bool flag(std::string_view name) const { return instruction.node->attr(name).as_bool(); }

  // Input i as axes of a tensor of this rank, none of them negative.
  Result axes(int i, std::size_t rank) const {
    Result given = elements(i);
    if (!given) return given;
    for (int64_t& axis : *given) {
      if (axis < 0) axis += static_cast<int64_t>(rank);
      if (axis < 0 || axis >= static_cast<int64_t>(rank)) return {};
    }
    return given;
  }
};

Result like_input(const Context& c) { return c.shape(0); }

template <int kInput>
Result as_listed(const Context& c) {
  return c.elements(kInput);
}

Result same_batch(const Context& c) {
  Result shape = c.shape(0);
  if (shape && !shape->empty()) std::fill(shape->begin() + 1, shape->end(), kOpaque);
  return shape;
}

Result normalized(const Context& c) { return c.output == 0 ? c.shape(0) : Result(); }

Result broadcast_inputs(const Context& c) {
  Dims result;
  for (int i = 0; i < std::ssize(c.instruction.inputs); ++i) {
    const Result shape = c.shape(i);
    if (!shape) return {};
    result = broadcast_symbols(result, *shape);
  }
  return result;
}

Result product(const Context& c) {
  Result a = c.shape(0);
  Result b = c.shape(1);
  if (!a || !b || a->size() < 2 || b->size() < 2) return {};
  const bool is_batch = c.instruction.node->type() != "MatMul";
  const int64_t rows = (*a)[a->size() - (c.flag(is_batch ? "adj_x" : "transpose_a") ? 1 : 2)];
  const int64_t columns = (*b)[b->size() - (c.flag(is_batch ? "adj_y" : "transpose_b") ? 2 : 1)];
  a->resize(a->size() - 2);
  b->resize(b->size() - 2);
  Dims result = broadcast_symbols(*a, *b);
  result.append(Dims{rows, columns});
  return result;
}

Result reduced(const Context& c) {
  const Result shape = c.shape(0);
  const Result axes = shape ? c.axes(1, shape->size()) : Result();
  if (!axes) return {};
  Dims kept;
  for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
    if (std::count(axes->begin(), axes->end(), axis) == 0) {
      kept.push_back((*shape)[axis]);
    } else if (c.flag("keep_dims")) {
      kept.push_back(1);
    }
  }
  return kept;
}

Result transposed(const Context& c) {
  const Result shape = c.shape(0);
  Result order = shape ? c.axes(1, shape->size()) : Result();
  if (!order) return {};
  for (int64_t& axis : *order) axis = (*shape)[axis];
  return order;
}

Result all_but_axis(const Context& c, int value, int axis_input) {
  Result shape = c.shape(value);
  const Result axis = shape ? c.axes(axis_input, shape->size()) : Result();
  if (!axis || axis->size() != 1) return {};
  (*shape)[(*axis)[0]] = kOpaque;
  return shape;
}

Result joined(const Context& c) {
  return all_but_axis(c, 0, static_cast<int>(c.instruction.inputs.size()) - 1);
}

Result expanded(const Context& c) {
  Result shape = c.shape(0);
  const Result axis = shape ? c.axes(1, shape->size() + 1) : Result();
  if (!axis || axis->size() != 1) return {};
  shape->insert((*axis)[0], 1);
  return shape;
}

Result reshaped(const Context& c) {
  const Result shape = c.shape(0);
  const Result target = c.elements(1);
  const Result resolved = shape && target ? reshaped_symbols(*shape, *target) : Result();
  return resolved ? resolved : target;
}

Result sliced(const Context& c) {
  const Result shape = c.shape(0);
  const Result begins = c.elements(1);
  Result sizes = c.elements(2);
  if (!shape || !begins || !sizes) return {};
  for (std::size_t axis = 0; axis < sizes->size(); ++axis) {
    if ((*sizes)[axis] == -1 && (*begins)[axis] == 0) (*sizes)[axis] = (*shape)[axis];
  }
  return sizes;
}

Result padded(const Context& c) {
  Result shape = c.shape(0);
  const Result borders = c.elements(1);
  if (!shape || !borders || borders->size() != 2 * shape->size()) return {};
  for (std::size_t axis = 0; axis < shape->size(); ++axis) {
    if ((*borders)[2 * axis] != 0 || (*borders)[2 * axis + 1] != 0) (*shape)[axis] = kOpaque;
  }
  return shape;
}

Result gathered(const Context& c) {
  const Result table = c.shape(0);
  Result indices = c.shape(1);
  if (!table || table->empty() || !indices || c.elements(2) != Dims{0} ||
      c.instruction.node->attr("batch_dims").as_int() != 0) {
    return {};
  }
  indices->append(std::span(*table).subspan(1));
  return indices;
}

Result cross_entropy(const Context& c) {
  Result logits = c.shape(0);
  if (logits && c.output == 0) logits->resize(1);
  return logits;
}

using Rule = Result (*)(const Context&);

Rule rule_of(const Instruction& instruction) {
  static const std::unordered_map<std::string_view, Rule> kRules = {
      {"Softmax", like_input},
      {"LogSoftmax", like_input},
      {"BiasAdd", like_input},
      {"MaxPoolGrad", like_input},
      {"FusedBatchNorm", normalized},
      {"FusedBatchNormV3", normalized},
      {"Conv2D", same_batch},
      {"DepthwiseConv2dNative", same_batch},
      {"MaxPool", same_batch},
      {"AvgPool", same_batch},
      {"Conv2DBackpropInput", as_listed<0>},
      {"AvgPoolGrad", as_listed<0>},
      {"Fill", as_listed<0>},
      {"RandomUniform", as_listed<0>},
      {"BroadcastTo", as_listed<1>},
      {"MatMul", product},
      {"BatchMatMul", product},
      {"BatchMatMulV2", product},
      {"Sum", reduced},
      {"Mean", reduced},
      {"Max", reduced},
      {"Transpose", transposed},
      {"ConcatV2", joined},
      {"Split", [](const Context& c) { return all_but_axis(c, 1, 0); }},
      {"ExpandDims", expanded},
      {"Reshape", reshaped},
      {"Slice", sliced},
      {"Pad", padded},
      {"GatherV2", gathered},
      {"SparseSoftmaxCrossEntropyWithLogits", cross_entropy},
  };
  const Op& op = *instruction.node->op;
  if (op.shape == shape_of_input || op.shape == same_shapes) return normalized;
  if (const auto found = kRules.find(op.name); found != kRules.end()) return found->second;
  return instruction.kind == Instruction::Kind::kMap ? broadcast_inputs : nullptr;
}

// The product of the numbers but -1, followed by the symbols in order. Nothing if that is unsure.
Result factors_of(const Dims& shape) {
  Dims factors = {1};
  for (const int64_t size : shape) {
    if (size == kOpaque || size == 0) return {};
    if (!Symbols::is_number(size)) {
      factors.push_back(size);
    } else if (size < -1 || __builtin_mul_overflow(factors[0], std::abs(size), factors.data())) {
      return {};
    }
  }
  std::sort(factors.begin() + 1, factors.end());
  return factors;
}

}  // namespace

std::optional<Dims> derive_shape(Symbols& symbols, const Instruction& instruction, int output) {
  const Rule rule = rule_of(instruction);
  return rule == nullptr ? Result() : rule({symbols, instruction, output});
}

Dims broadcast_symbols(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_symbols(b, a);
  Dims result = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = result[a.size() - b.size() + axis];
    if (b[axis] != 1 && b[axis] != size) size = size == 1 ? b[axis] : kOpaque;
  }
  return result;
}

std::optional<Dims> reshaped_symbols(const Dims& input, Dims target) {
  const Result from = factors_of(input);
  const Result to = factors_of(target);
  if (!from || !to) return {};
  const auto open = std::count(target.begin(), target.end(), -1);
  if (open == 0) return *from == *to ? target : Result();
  if (open > 1 || to->size() != 1 || from->size() != 2 || (*from)[0] != (*to)[0]) return {};
  std::replace(target.begin(), target.end(), int64_t{-1}, (*from)[1]);
  return target;
}

}  // namespace flowstone
