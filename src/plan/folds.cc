#include "plan/folds.h"

#include <algorithm>

namespace flowstone {
namespace {

bool is_same(const TensorInfo* input, const Tensor& known) {
  const Tensor& value = input->value;
  return value.size() <= Folds::kAlwaysFolded
             ? value.is_identical_to(known)
             : value.data() == known.data() && value.shape() == known.shape();
}

}  // namespace

void Folds::fold(const Node& node, const InputInfos& inputs, std::span<TensorInfo> outputs) {
  int64_t size = 0;
  bool is_constant = true;
  for (const TensorInfo* input : inputs) {
    if (input->value) size += input->value.size();
    is_constant &= input->constant() != nullptr;
  }
  const FoldLimit limit{std::max(kAlwaysFolded, size), false};
  if (!is_constant || size <= kAlwaysFolded) return fold_outputs(node, inputs, outputs, limit);

  Fold& last = large_[{node.id, node.type()}];
  if (last.kernel == node.op->kernel &&
      std::equal(inputs.begin(), inputs.end(), last.inputs.begin(), last.inputs.end(), is_same)) {
    std::copy(last.outputs.begin(), last.outputs.end(), outputs.begin());
    return;
  }
  fold_outputs(node, inputs, outputs, limit);
  last = {.kernel = node.op->kernel, .outputs = {outputs.begin(), outputs.end()}};
  for (const TensorInfo* input : inputs) last.inputs.push_back(input->value);
}

}  // namespace flowstone
