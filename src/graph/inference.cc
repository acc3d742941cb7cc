#include "graph/inference.h"

#include <algorithm>

#include "core/contains.h"
#include "core/denormals.h"
#include "core/out_of_memory.h"
#include "graph/call_kernel.h"
#include "graph/kernel_context.h"
#include "graph/op.h"

namespace flowstone {
namespace {

constexpr int64_t kLongestShapeVector = 64;

bool is_index(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// How many leading inputs may have gaps, because the op only moves their elements.
int inputs_moved(const Node& node) {
  if (node.inputs.empty() || node.outputs.empty() || !is_index(node.outputs[0].dtype)) return 0;
  if (!node.op->rearranges && node.type() != "Cast") return 0;
  return node.op->arguments[0].count(node.attrs);
}

// The input's value, with gaps if those are allowed. Nothing if it cannot be had.
Tensor value_for_folding(const TensorInfo& input, bool allow_gaps) {
  if (input.value) return allow_gaps || !input.is_partial ? input.value : Tensor();
  const int64_t size = input.shape.size();
  if (!allow_gaps || !is_index(input.dtype) || size < 0 || size > kLongestShapeVector) return {};
  return Tensor::of_ints(input.dtype, input.shape, Dims(size, kUnknownElement));
}

void evaluate(const ShapeContext& context, std::vector<Tensor>& values,
              std::span<const TensorInfo> expected, std::vector<Tensor>& results) {
  const Node& node = context.node();
  SmallVector<Tensor*, 8> inputs;
  SmallVector<Tensor*, 8> outputs;
  for (Tensor& value : values) inputs.push_back(&value);
  for (Tensor& result : results) outputs.push_back(&result);
  const DenormalMode flushed(true);
  if (runs_as_map(context)) {
    ScalarProgram program;
    std::vector<Expr> args;
    args.reserve(values.size());
    for (const Tensor& value : values) args.push_back(Expr::input(program, value.dtype()));
    apply_map(node, args).emit();
    results[0] = Tensor(expected[0].dtype, expected[0].shape);
    cpu_backend().compile(program)->run({inputs.data(), inputs.size()}, outputs);
  } else if (node.op->kernel != nullptr) {
    KernelCache cache;
    KernelContext kernel(node, cpu_backend(), inputs, expected, outputs, cache, nullptr, nullptr);
    call_kernel(kernel);
  }
}

void try_to_fold(const Node& node, const InputInfos& inputs, std::span<TensorInfo> outputs,
                 FoldLimit limit) {
  const int moved = inputs_moved(node);
  const auto is_too_large = [&](const Shape& shape) {
    return shape.size() > limit.elements && !inputs.empty();
  };
  const auto has_value = [](const TensorInfo* input) { return static_cast<bool>(input->value); };
  if (!std::all_of(inputs.begin() + moved, inputs.end(), has_value)) return;
  if (moved > 0 && std::none_of(inputs.begin(), inputs.begin() + moved, has_value)) return;
  for (const TensorInfo& output : outputs) {
    if (output.value || (!output.shape.is_known() && (limit.needs_known_shapes || moved > 0)))
      return;
    if (is_too_large(output.shape)) return;
  }
  std::vector<Tensor> values;
  bool had_gaps = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!values.emplace_back(value_for_folding(*inputs[i], i < moved))) return;
    had_gaps |= inputs[i]->constant() == nullptr;
  }
  std::vector<Tensor> results(outputs.size());
  evaluate(ShapeContext(node, inputs, outputs), values, outputs, results);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!results[i] || (had_gaps && !is_index(results[i].dtype()))) continue;
    if (is_too_large(results[i].shape())) continue;
    if (had_gaps) {
      const Dims elements = results[i].to_ints();
      outputs[i].is_partial = contains(elements, kUnknownElement);
    }
    outputs[i].shape = results[i].shape();
    outputs[i].value = std::move(results[i]);
  }
}

}  // namespace

std::vector<TensorInfo> blank_outputs(const Node& node) {
  std::vector<TensorInfo> outputs(node.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].dtype = node.outputs[i].dtype;
  return outputs;
}

void apply_shape_rule(ShapeContext& context) {
  if (context.node().op->shape == nullptr) return;
  try {
    reporting_lack_of_memory([&] { context.node().op->shape(context); });
    // Ranks add up in some ops, so a few nodes could make one of billions.
    for (int i = 0; i < context.num_outputs(); ++i) Shape::of_rank(context.output(i).rank());
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument || context.num_inputs() == 0) throw;
    constexpr int kMostShown = 8;
    std::string shapes;
    for (int i = 0; i < std::min(context.num_inputs(), kMostShown); ++i) {
      shapes += (i > 0 ? ", " : "") + context.input(i).to_string();
    }
    if (context.num_inputs() > kMostShown) shapes += ", ...";
    const std::string message = text("{} (input shapes: {})", error.what(), shapes);
    if (dynamic_cast<const TypeError*>(&error) != nullptr) throw TypeError(message);
    throw Error(error.code(), message);
  }
}

void pass_held_info(const InputInfos& inputs, std::span<TensorInfo> outputs) {
  for (TensorInfo& output : outputs) {
    if (output.dtype != DType::kResource || output.held_dtype != DType::kInvalid) continue;
    if (inputs.empty() || inputs[0]->dtype != DType::kResource) return;
    output.held_dtype = inputs[0]->held_dtype;
    output.held_shape = inputs[0]->held_shape;
  }
}

bool runs_as_map(const ShapeContext& context) {
  const Op& op = *context.node().op;
  if (op.map == nullptr) return false;
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (!is_plain(context.dtype(i))) return false;
  }
  return op.map_applies == nullptr || op.map_applies(context);
}

Expr apply_map(const Node& node, std::span<const Expr> inputs) {
  MapContext context(node, inputs);
  node.op->map(context);
  if (context.result().dtype() != node.outputs[0].dtype) {
    fail(Code::kInternal, "the map gives {}, not {}", context.result().dtype(),
         node.outputs[0].dtype);
  }
  return context.result();
}

void fold_outputs(const Node& node, const InputInfos& inputs, std::span<TensorInfo> outputs,
                  FoldLimit limit) {
  if (node.op->effect != Effect::kNone || outputs.empty()) return;
  try {
    try_to_fold(node, inputs, outputs, limit);
  } catch (const Error&) {
    // The node may never run.
  }
}

}  // namespace flowstone
