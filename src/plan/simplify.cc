#include "plan/simplify.h"

#include <algorithm>
#include <forward_list>

#include "core/hash.h"
#include "graph/inference.h"
#include "graph/op.h"

namespace flowstone {
namespace {

constexpr std::size_t kBytesHashed = 256;

std::size_t hash_of(const Tensor& value) {
  std::size_t hash = mix(static_cast<std::size_t>(value.dtype()), value.size());
  if (value.dtype() == DType::kString && value.size() > 0) {
    return mix(hash, std::hash<std::string>()(*value.data<std::string>()));
  }
  if (!is_plain(value.dtype())) return hash;
  return mix(hash, std::hash<std::string_view>()(
                       {value.data<char>(), std::min(value.bytes(), kBytesHashed)}));
}

std::size_t hash_of(const Instruction& instruction) {
  std::size_t hash = mix(std::hash<const Op*>()(instruction.node->op), instruction.guard);
  for (int input : instruction.inputs) hash = mix(hash, input);
  return hash;
}

}  // namespace

int Simplifier::add_slot(TensorInfo info, int variable) {
  plan_.slots.push_back({std::move(info), variable});
  return static_cast<int>(plan_.slots.size()) - 1;
}

int Simplifier::add_constant(const Tensor& value) {
  const bool is_shared = optimize_ && value.size() <= Folds::kAlwaysFolded;
  const std::size_t hash = is_shared ? hash_of(value) : 0;
  if (is_shared) {
    for (auto [at, end] = constants_.equal_range(hash); at != end; ++at) {
      if (plan_.slots[at->second].info.value.is_identical_to(value)) return at->second;
    }
  }
  const int slot = add_slot({.dtype = value.dtype(), .shape = value.shape(), .value = value});
  if (is_shared) constants_.emplace(hash, slot);
  return slot;
}

Ids Simplifier::add(Instruction instruction) {
  const Node& node = *instruction.node;
  const bool may_merge = optimize_ && node.op->effect == Effect::kNone;
  const bool is_symbolic = optimize_ && symbols_.concern(instruction);
  if (const int same = is_symbolic ? rewrite(instruction) : kNone; same != kNone) return {same};
  const std::size_t hash = hash_of(instruction);
  if (const Instruction* twin = may_merge ? find_duplicate(instruction, hash) : nullptr) {
    return twin->outputs;
  }

  std::forward_list<TensorInfo> variables;
  InputInfos inputs;
  for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (instruction.inputs[i] == kNone) {
      const Plan::Variable& variable = plan_.variables[instruction.variables[i]];
      variables.push_front(
          {.dtype = variable.node->attr("dtype").as_dtype(), .shape = variable.shape});
      inputs.push_back(&variables.front());
    } else {
      inputs.push_back(&plan_.slots[instruction.inputs[i]].info);
    }
  }

  std::vector<TensorInfo> outputs = blank_outputs(node);
  bool is_map = false;
  try {
    ShapeContext context(node, inputs, outputs);
    apply_shape_rule(context);
    if (optimize_ && node.op->is_identity != nullptr && node.op->is_identity(context)) {
      return {instruction.inputs[0]};
    }
    is_map = runs_as_map(context);
    pass_held_info(inputs, outputs);
    if (optimize_) folds_.fold(node, inputs, outputs);
  } catch (const Error&) {
    // The error is for the run to raise, and only if the node's branch is taken.
    outputs = blank_outputs(node);
    is_map = node.op->kernel == nullptr;
  }

  std::vector<Dims> elements;
  if (is_symbolic) elements = symbols_.derive_elements(instruction, outputs);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (!std::all_of(elements[i].begin(), elements[i].end(), Symbols::is_number)) continue;
    outputs[i].value = Tensor::of_ints(outputs[i].dtype, outputs[i].shape, elements[i]);
    outputs[i].is_partial = false;
  }

  const auto is_constant = [](const TensorInfo& output) { return output.constant() != nullptr; };
  if (may_merge && !outputs.empty() && std::all_of(outputs.begin(), outputs.end(), is_constant)) {
    Ids slots;
    for (const TensorInfo& output : outputs) slots.push_back(add_constant(output.value));
    return slots;
  }
  if (is_map) instruction.kind = Instruction::Kind::kMap;
  if (!is_map && !node.op->runs_on_device) instruction.gpu = kNone;
  if (may_merge) pure_instructions_.emplace(hash, plan_.instructions.size());
  Ids slots = append(std::move(instruction), std::move(outputs));
  if (is_symbolic) symbols_.record(plan_.instructions.back(), std::move(elements));
  return slots;
}

Ids Simplifier::append(Instruction instruction, std::vector<TensorInfo> outputs) {
  const Node& node = *instruction.node;
  for (TensorInfo& output : outputs) {
    // A slot with a whole value is a constant, which no instruction may write.
    if (output.constant() != nullptr || !optimize_) output.value.reset();
    instruction.outputs.push_back(add_slot(std::move(output)));
    producers_.resize(plan_.slots.size(), kNone);
    producers_.back() = static_cast<int>(plan_.instructions.size());
  }
  if (instruction.kind == Instruction::Kind::kMap) {
    instruction.calls = {{&node, instruction.inputs, instruction.outputs[0]}};
  }
  instruction.is_required = node.op->effect != Effect::kNone || outputs.empty();
  return plan_.instructions.emplace_back(std::move(instruction)).outputs;
}

void Simplifier::require_slot(int slot) {
  if (producer_at(slot) == kNone) return;
  Instruction& instruction = plan_.instructions[producer_at(slot)];
  instruction.is_required |= instruction.node->op->effect == Effect::kNone;
}

const Instruction* Simplifier::find_duplicate(const Instruction& instruction,
                                              std::size_t hash) const {
  const Node& node = *instruction.node;
  const auto declared = std::ssize(node.op->attrs);
  for (auto [at, end] = pure_instructions_.equal_range(hash); at != end; ++at) {
    const Instruction& other = plan_.instructions[at->second];
    if (other.node->op == node.op && other.inputs == instruction.inputs &&
        other.guard == instruction.guard && other.frame == instruction.frame &&
        other.gpu == instruction.gpu &&
        std::equal(node.attrs.begin(), node.attrs.begin() + declared, other.node->attrs.begin())) {
      return &other;
    }
  }
  return nullptr;
}

}  // namespace flowstone
