#include "plan/gpu_forms.h"

#include <algorithm>

#include "core/contains.h"
#include "graph/inference.h"
#include "graph/op.h"
#include "graph/roles.h"
#include "graph/typing.h"

namespace flowstone {
namespace {

// Counters, predicates and shapes have no more elements than this.
constexpr int64_t kFewElements = 8;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return contains(types, node.type());
}

bool passes_on(const Node& node) {
  return is_one_of(node, {"Identity", "IdentityN", "RefIdentity", "StopGradient", "PreventGradient",
                          "Snapshot", "PlaceholderWithDefault", "ReadVariableOp", "Reshape",
                          "ExpandDims", "Squeeze", "EnsureShape"});
}

bool measures(const Node& node) {
  return is_one_of(node, {"Shape", "ShapeN", "Size", "Rank", "VariableShape",
                          "IsVariableInitialized", "VarIsInitializedOp"});
}

template <class Test>
bool any_input(const Node& node, Test test) {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](Output input) { return test(input.info()); });
}

template <class Test>
bool any_output(const Node& node, Test test) {
  return std::any_of(node.outputs.begin(), node.outputs.end(), test);
}

template <class Test>
bool any_tensor(const Node& node, Test test) {
  return any_input(node, test) || any_output(node, test);
}

// Library code puts assertions wherever its caller is, and their texts with them.
bool is_part_of_assertion(const Node& node, int depth = 4) {
  if (node.type() == "Assert") return true;
  if (depth == 0 || (role_of(node) == Role::kOrdinary && !passes_on(node))) return false;
  return std::all_of(node.consumers.begin(), node.consumers.end(),
                     [&](const Node* user) { return is_part_of_assertion(*user, depth - 1); }) &&
         !node.consumers.empty();
}

bool takes_variable(const Node& node) {
  const auto& arguments = node.op->arguments;
  return node.op->writes() ||
         std::any_of(arguments.begin(), arguments.end(), [](const auto& a) { return a.is_var; });
}

bool has_host_resource(const Node& node) {
  if (role_of(node) != Role::kOrdinary || passes_on(node) || node.type() == "Placeholder")
    return false;
  for (const char* family : {"Stack", "TensorArray", "TensorList", "EmptyTensorList", "Iterator"}) {
    if (node.type().starts_with(family)) return false;
  }
  return !takes_variable(node) && node.op->map == nullptr && node.type() != "ZerosLike" &&
         any_tensor(node, [](const TensorInfo& tensor) {
           return tensor.dtype == DType::kResource || tensor.dtype == DType::kVariant;
         });
}

bool is_few(const Shape& shape) {
  return shape.is_known() && shape.rank() <= 1 && shape.size() <= kFewElements;
}

// The host needs such results for sizes and branches, and can make them without waiting for a GPU.
bool keeps_books(const Node& node) {
  if (measures(node)) return true;
  if (takes_variable(node) || (node.inputs.empty() && node.outputs.empty())) return false;
  if (any_tensor(node, [](const TensorInfo& t) { return is_floating(t.dtype); })) return false;
  if (any_output(node, [](const TensorInfo& t) { return !is_plain(t.dtype); })) return false;
  const auto is_bulk = [](const TensorInfo& t) {
    return t.dtype != DType::kInt32 && !is_few(t.shape);
  };
  if (node.inputs.empty()) return !any_output(node, is_bulk);
  const bool gives_int32 =
      !any_output(node, [](const TensorInfo& t) { return t.dtype != DType::kInt32; });
  return !any_input(node, [&](const TensorInfo& t) {
    return is_bulk(t) && (t.dtype != DType::kBool || !gives_int32);
  });
}

GpuForm form_of_variable(const Node& node) {
  const DType dtype = node.attr("dtype").as_dtype();
  if (!is_plain(dtype)) return GpuForm::kMissing;
  const bool counts =
      dtype == DType::kInt32 || (!is_floating(dtype) && is_few(node.attr("shape").as_shape()));
  return counts || is_complex(dtype) ? GpuForm::kHost : GpuForm::kDevice;
}

bool has_device_code(const Node& node) {
  const Op& op = *node.op;
  if (op.runs_on_device || op.kernel == nullptr) return true;
  if (role_of(node) != Role::kOrdinary || passes_on(node) || node.type() == "Placeholder")
    return true;
  if (op.map == nullptr) return false;
  InputInfos inputs;
  for (const Output input : node.inputs) inputs.push_back(&input.info());
  std::vector<TensorInfo> outputs = node.outputs;
  return runs_as_map(ShapeContext(node, inputs, outputs));
}

}  // namespace

GpuForm gpu_form(const Node& node) {
  if (role_of(node) == Role::kVariable) return form_of_variable(node);
  if (any_tensor(node, [](const TensorInfo& t) { return t.dtype == DType::kString; }))
    return is_part_of_assertion(node) ? GpuForm::kHost : GpuForm::kMissing;
  if (node.type().find("PyFunc") != std::string::npos || has_host_resource(node))
    return GpuForm::kMissing;
  if (any_tensor(node, [](const TensorInfo& t) { return is_complex(t.dtype); }))
    return GpuForm::kHost;
  if (!has_device_code(node)) return GpuForm::kHost;
  return keeps_books(node) ? GpuForm::kHost : GpuForm::kDevice;
}

bool leaves_in_place(const Node& node, int input) {
  if (passes_on(node) || measures(node))
    return input == 0 || is_one_of(node, {"IdentityN", "ShapeN"});
  if (node.type() == "StackPushV2") return true;
  return node.type().starts_with("TensorArray") && arguments_of(node)[input]->name == "flow_in";
}

}  // namespace flowstone
