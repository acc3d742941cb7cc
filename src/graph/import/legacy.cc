// Ops and attrs of older and newer TensorFlows.

#include <algorithm>

#include "graph/import/draft.h"

namespace flowstone::importing {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

constexpr int kLastProducerWithoutUnknownShapes = 21;

constexpr const char* kWideIdsAttr = "_wide_segment_ids";

// Attrs that an op may lack here, with the value that changes no result. "" is any value.
constexpr Pair kHarmlessAttrs[] = {
    {"Tidx", "int32"},
    {"Tk", "int32"},
    {"Truncate", "false"},
    {"Tsegmentids", "int32"},
    {"Tshape", "int32"},
    {"allowed_devices", ""},
    {"bad_indices_policy", "''"},
    {"bad_indices_policy", "'DEFAULT'"},
    {"batch_dims", "0"},
    {"data_format", "'NHWC'"},
    {"debug_name", ""},
    {"dilations", "[1, 1, 1, 1]"},
    {"explicit_paddings", "[]"},
    {"exponential_avg_factor", "1"},
    {"grad_a", ""},
    {"grad_b", ""},
    {"grad_x", ""},
    {"grad_y", ""},
    {"half_pixel_centers", "false"},
    {"incompatible_shape_error", "true"},
    {"index_type", "int32"},
    {"metadata", ""},
    {"sparse_gradient", "false"},
    {"use_cudnn_on_gpu", ""},
    {"validate_shape", "false"},
};

constexpr Pair kNewNames[] = {
    {"BatchCholesky", "Cholesky"},
    {"BatchMatrixBandPart", "MatrixBandPart"},
    {"BatchMatrixDeterminant", "MatrixDeterminant"},
    {"BatchMatrixDiag", "MatrixDiag"},
    {"BatchMatrixDiagPart", "MatrixDiagPart"},
    {"BatchMatrixInverse", "MatrixInverse"},
    {"BatchMatrixSetDiag", "MatrixSetDiag"},
    {"BatchMatrixSolve", "MatrixSolve"},
    {"BatchMatrixTriangularSolve", "MatrixTriangularSolve"},
    {"BatchSelfAdjointEigV2", "SelfAdjointEigV2"},
    {"BatchSvd", "Svd"},
    {"Inv", "Reciprocal"},
    {"InvGrad", "ReciprocalGrad"},
    {"PlaceholderV2", "Placeholder"},
    {"Stack", "StackV2"},
    {"StackPop", "StackPopV2"},
    {"StackPush", "StackPushV2"},
};

void upgrade_batch_norm(Drafts& drafts, int id) {
  Draft& draft = drafts[id];
  const Attr* type = find_attr(draft.attrs, "T");
  const Attr* epsilon = find_attr(draft.attrs, "variance_epsilon");
  const Attr* scales = find_attr(draft.attrs, "scale_after_normalization");
  if (draft.inputs.size() != 5 || type == nullptr || epsilon == nullptr || scales == nullptr)
    return;
  const Attrs attrs = {{"T", *type}};
  const Links in = draft.inputs;  // x, mean, variance, beta, gamma
  const auto op = [&](const char* name, Links inputs) {
    return drafts.add(id, name, name, std::move(inputs), draft.controls, attrs);
  };
  const Link variance = op("Identity", {in[2]});
  const Link small = drafts.add_constant(id, Tensor::scalar(type->as_dtype(), epsilon->as_float()),
                                         {variance.draft});
  Link factor = op("Rsqrt", {op("Add", {variance, small})});
  if (scales->as_bool()) factor = op("Mul", {factor, in[4]});
  draft.inputs = {op("Mul", {op("Sub", {in[0], in[1]}), factor}), in[3]};
  draft.type = "Add";
  draft.attrs = attrs;
}

// Pack and Unpack are Gather and Scatter of all elements.
void upgrade_packing(Drafts& drafts, int id) {
  Draft& draft = drafts[id];
  const bool packs = draft.type == "TensorArrayPack";
  if (draft.inputs.size() != (packs ? 2 : 3)) return;
  Link count = packs ? drafts.add(id, "Size", "TensorArraySizeV3", draft.inputs, draft.controls)
                     : drafts.add(id, "Shape", "Shape", {draft.inputs[1]}, draft.controls);
  const Link zero = drafts.add_constant(id, Tensor::scalar<int32_t>(0), {count.draft});
  const Link one = drafts.add_constant(id, Tensor::scalar<int32_t>(1), {count.draft});
  if (!packs) count = drafts.add(id, "rows", "GatherV2", {count, zero, zero});
  draft.inputs.insert(draft.inputs.begin() + 1,
                      drafts.add(id, "Range", "Range", {zero, count, one}));
  draft.type = packs ? "TensorArrayGatherV3" : "TensorArrayScatterV3";
}

// Clipped first, so that an id out of range stays out of range.
void narrow_segment_ids(Drafts& drafts, int id) {
  Draft& draft = drafts[id];
  draft.remove_attr(kWideIdsAttr);
  if (draft.inputs.size() < 3) return;
  const Link ids = drafts.add(id, "ids", "Identity", {draft.inputs[2]}, {}, {{"T", DType::kInt64}});
  const auto bound = [&](int64_t value) {
    return drafts.add_constant(id, Tensor::scalar(value), {ids.draft});
  };
  const Link clipped =
      drafts.add(id, "Minimum", "Minimum",
                 {drafts.add(id, "Maximum", "Maximum", {ids, bound(-1)}), bound(INT32_MAX)});
  draft.inputs[2] = drafts.add(id, "Cast", "Cast", {clipped}, {}, {{"DstT", DType::kInt32}});
}

void upgrade_op(Drafts& drafts, int id) {
  Draft& draft = drafts[id];
  if (draft.type == "BatchNormWithGlobalNormalization") {
    upgrade_batch_norm(drafts, id);
  } else if (draft.type == "TensorArrayPack" || draft.type == "TensorArrayUnpack") {
    upgrade_packing(drafts, id);
  } else if (find_attr(draft.attrs, kWideIdsAttr) != nullptr) {
    narrow_segment_ids(drafts, id);
  } else if (draft.type == "DisableCopyOnRead") {
    // Only a hint on memory.
    for (const Link input : draft.inputs) draft.controls.push_back(input.draft);
    draft.inputs.clear();
    draft.type = "NoOp";
  } else if (draft.is_upgraded && draft.type == "StackV2") {
    draft.inputs = {drafts.add_constant(id, Tensor::scalar<int32_t>(-1), draft.controls)};
  }
}

// Old stacks and tensor arrays have strings for handles, also where they enter loops and branches.
void upgrade_handles(Drafts& drafts) {
  std::vector<int> pending;
  for (int id = 0; id < std::ssize(drafts); ++id) {
    if (drafts[id].is_upgraded) pending.push_back(id);
  }
  if (pending.empty()) return;
  std::vector<std::vector<int>> consumers(drafts.size());
  for (int id = 0; id < std::ssize(drafts); ++id) {
    if (!drafts[id].inputs.empty()) consumers[drafts[id].inputs[0].draft].push_back(id);
  }
  while (!pending.empty()) {
    const int source = pending.back();
    pending.pop_back();
    for (const int id : consumers[source]) {
      Draft& draft = drafts[id];
      const std::string type = draft.type.substr(draft.type.starts_with("Ref") ? 3 : 0);
      if (draft.is_upgraded || (type != "Enter" && type != "Switch" && type != "Identity"))
        continue;
      draft.type = type;
      draft.set_attr("T", DType::kResource);
      draft.is_upgraded = true;
      pending.push_back(id);
    }
  }
}

void rename(Draft& draft) {
  draft.is_upgraded = draft.type == "Stack";
  for (const auto& [old_name, new_name] : kNewNames) {
    if (draft.type == old_name) draft.type = new_name;
  }
  if (!draft.type.starts_with("TensorArray")) return;
  const std::string newest =
      draft.type.substr(0, draft.type.size() - (draft.type.ends_with("V2") ? 2 : 0)) + "V3";
  if (find_op(newest) == nullptr) return;
  draft.type = newest;
  draft.is_upgraded = newest == "TensorArrayV3" || newest == "TensorArrayGradV3";
}

}  // namespace

void upgrade_attrs(Draft& draft, int producer) {
  const Attr* shape = find_attr(draft.attrs, "shape");
  const bool is_ambiguous =
      draft.type == "Variable" ||
      (draft.type == "Placeholder" && producer <= kLastProducerWithoutUnknownShapes);
  if (is_ambiguous && shape != nullptr && *shape == Attr(Shape())) {
    draft.set_attr("shape", Shape::unknown());
  }
  const Attr* validates = find_attr(draft.attrs, "validate_shape");
  if (draft.type == "AssignVariableOp" && validates != nullptr && *validates == Attr(true)) {
    draft.remove_attr("validate_shape");
    draft.set_attr("_validate_shape", true);
  }
  const Attr* id_type = find_attr(draft.attrs, "Tsegmentids");
  if (draft.type.starts_with("SparseSegment") && id_type != nullptr &&
      *id_type == Attr(DType::kInt64)) {
    draft.remove_attr("Tsegmentids");
    draft.set_attr(kWideIdsAttr, true);
  }
  rename(draft);
  const Op* op = find_op(draft.type);
  if (op == nullptr) return;
  const auto is_foreign = [&](const NamedAttr& attr) {
    return !attr.name.starts_with('_') && op->find_attr_spec(attr.name) == nullptr;
  };
  std::erase_if(draft.attrs, [&](const NamedAttr& attr) {
    return is_foreign(attr) &&
           std::any_of(std::begin(kHarmlessAttrs), std::end(kHarmlessAttrs), [&](const Pair& p) {
             return p.first == attr.name &&
                    (p.second.empty() || p.second == attr.value.to_string());
           });
  });
  const auto foreign = std::find_if(draft.attrs.begin(), draft.attrs.end(), is_foreign);
  if (foreign == draft.attrs.end()) return;
  draft.refusal =
      text("attr '{}' = {} is not supported", foreign->name, foreign->value.to_string());
}

void upgrade_ops(Drafts& drafts) {
  for (int id = 0, count = static_cast<int>(drafts.size()); id < count; ++id)
    upgrade_op(drafts, id);
  upgrade_handles(drafts);
}

}  // namespace flowstone::importing
