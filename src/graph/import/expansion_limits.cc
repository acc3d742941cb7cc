#include "graph/import/expansion_limits.h"

#include <algorithm>

#include "formats/messages.h"

namespace flowstone::importing {
namespace {

constexpr int kMostConstantGibibytes = 8;
constexpr int kFreeOutputs = 64;
constexpr int64_t kMostOutputs = 1 << 21;

// Sizes are doubles, which cannot overflow. What is malformed is refused when it is read.
double bytes_of(const proto::TensorProto& tensor) {
  const DType dtype = dtype_numbered(tensor.dtype());
  if (dtype == DType::kInvalid || !tensor.tensor_content().empty()) return 0;
  const auto& strings = tensor.string_val();
  double count = 1;
  for (const auto& dim : tensor.tensor_shape().dim()) {
    if (dim.size() <= 0) return 0;
    count *= static_cast<double>(dim.size());
  }
  const double repeated = strings.empty() ? 0 : static_cast<double>(strings.rbegin()->size());
  return count * static_cast<double>(size_of(dtype)) +
         (count > strings.size() && repeated > 0 ? (count - strings.size()) * repeated : 0);
}

double bytes_of(const google::protobuf::Map<std::string, proto::AttrValue>& attrs) {
  double bytes = 0;
  for (const auto& [name, value] : attrs) {
    if (value.has_tensor()) bytes += bytes_of(value.tensor());
    if (value.has_func()) bytes += bytes_of(value.func().attr());
    for (const auto& tensor : value.list().tensor()) bytes += bytes_of(tensor);
    for (const auto& function : value.list().func()) bytes += bytes_of(function.attr());
  }
  return bytes;
}

}  // namespace

void check_size_of_constants(const proto::GraphDef& file) {
  double bytes = 0;
  const auto add = [&](const proto::NodeDef& node) {
    bytes += bytes_of(node.attr());
    if (bytes <= kMostConstantGibibytes * 0x1p30) return;
    fail(Code::kResourceExhausted, "with '{}', the graph's constants expand to more than {} GiB",
         node.name(), kMostConstantGibibytes);
  };
  for (const proto::NodeDef& node : file.node()) add(node);
  for (const proto::FunctionDef& function : file.library().function()) {
    for (const proto::NodeDef& node : function.node_def()) add(node);
  }
}

void OutputCount::count_declared(const Draft& draft) {
  const Op* op = find_op(draft.type);
  if (op == nullptr) return;
  for (const Signature::Argument& result : op->results) {
    const Attr* count = find_attr(draft.attrs, result.number_attr);
    if (count == nullptr || count->kind() != Attr::Kind::kInt || count->is_list()) continue;
    // One node with too many is refused later, in words that name its attr.
    if (count->as_int() > kFreeOutputs && count->as_int() <= kMostOutputs) add(count->as_int());
  }
}

void OutputCount::count_used(const Draft& source, int index) {
  if (index <= kFreeOutputs || find_op(source.type) != nullptr) return;
  int& highest = highest_used_[source.name];
  add(std::max(index - highest, 0));
  highest = std::max(highest, index);
}

void OutputCount::add(int64_t outputs) {
  total_ += outputs;
  if (total_ <= kMostOutputs) return;
  fail(Code::kResourceExhausted, "the graph's nodes have more than {} outputs", kMostOutputs);
}

}  // namespace flowstone::importing
