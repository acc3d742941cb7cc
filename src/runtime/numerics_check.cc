#include "runtime/numerics_check.h"

#include <algorithm>
#include <cmath>

#include "core/contains.h"
#include "graph/op.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

bool is_select(const Node& node) { return node.type() == "Select" || node.type() == "SelectV2"; }

// It reads only a shape, or saves the value for a loop's gradient, which is checked in its turn.
bool leaves_elements_alone(const Node& node) {
  constexpr std::array<std::string_view, 7> kTypes = {"Shape",     "ShapeN",   "Size",       "Rank",
                                                      "ZerosLike", "OnesLike", "StackPushV2"};
  return contains(kTypes, node.type());
}

// Whether its numbers come from elsewhere than its numeric inputs: a file, a queue, Python.
bool brings_in(const Node& node) {
  return node.op->effect == Effect::kBarrier || node.type() == "Bitcast" ||
         (!node.op->writes() && std::any_of(node.inputs.begin(), node.inputs.end(),
                                            [](Output in) { return !is_plain(in.dtype()); }));
}

const Resource* container_of(const Node& node, std::span<const Tensor> inputs) {
  const bool has_one = node.type().starts_with("Stack") || node.type().starts_with("TensorArray");
  if (!has_one || inputs.empty() || inputs[0].dtype() != DType::kResource) return nullptr;
  return inputs[0].size() == 0 ? nullptr : inputs[0].data<Handle>()->get();
}

// Whether a select's result has an element that is not finite from the given side.
bool lets_through(const Node& select, const Tensor& condition, bool side, const Tensor& result) {
  const Tensor chosen = condition.on_host();
  const Tensor values = result.on_host();
  const int first_axis = select.type() == "Select" ? 0 : values.rank() - chosen.rank();
  for (int64_t i = 0, count = values.size(); i < count; ++i) {
    if (std::isfinite(values.double_at(i))) continue;
    int64_t at = 0;
    int64_t stride = count;
    for (int axis = 0; axis < first_axis + chosen.rank(); ++axis) {
      stride /= values.dim(axis);
      if (axis < first_axis) continue;
      const int64_t size = chosen.dim(axis - first_axis);
      at = at * size + i / stride % size;
    }
    if (chosen.data<bool>()[at] == side) return true;
  }
  return false;
}

}  // namespace

void NumericsCheck::Mark::take_if_worse(const Mark& other) {
  if (!other.cause) return;
  const auto rank = [](const Mark& mark) {
    return std::tuple(mark.is(Cause::Kind::kComputed), mark.finiteness, mark.cause->kind);
  };
  if (!cause || rank(other) > rank(*this)) *this = other;
}

NumericsCheck::NumericsCheck(const Subject& subject, const Plan& plan,
                             std::span<const Tensor> slots,
                             std::span<const std::shared_ptr<Variable>> variables)
    : subject_(subject),
      plan_(plan),
      slots_(slots),
      variables_(variables),
      marks_(slots.size()),
      uses_(slots.size()) {
  for (std::size_t slot = 0; slot < slots.size(); ++slot)
    marks_[slot] = source(Cause::Kind::kDeliberate, nullptr, "a constant", slots[slot]);
  // Slots do not know their nodes, but their consumers do.
  for (const Instruction& instruction : plan.instructions) {
    if (!instruction.computes()) continue;
    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
      const int slot = instruction.inputs[i];
      const Node* input = instruction.node->inputs[i].node;
      if (slot != kNone && marks_[slot].cause && input->type() == "Const")
        marks_[slot] = source(Cause::Kind::kDeliberate, input, "the constant", slots[slot]);
    }
  }
  find_uses();
}

NumericsCheck::Use NumericsCheck::use_of_outputs(const Instruction& instruction) const {
  Use use = Use::kUnused;
  for (const int slot : instruction.outputs) use = std::max(use, uses_[slot]);
  return use;
}

NumericsCheck::Use NumericsCheck::use_of_inputs(const Instruction& instruction) const {
  if (!instruction.computes()) return Use::kKept;
  const Node& node = *instruction.node;
  if (leaves_elements_alone(node)) return Use::kSideways;
  const bool may_discard = is_select(node) || use_of_outputs(instruction) == Use::kMayBeDiscarded;
  return may_discard && node.op->effect == Effect::kNone ? Use::kMayBeDiscarded : Use::kKept;
}

// A value may be discarded if all that is computed from it ends in selects or goes into branches.
void NumericsCheck::find_uses() {
  std::vector<const Instruction*> producers(uses_.size());
  for (const Instruction& instruction : plan_.instructions) {
    for (const int slot : instruction.outputs) producers[slot] = &instruction;
  }
  for (const Plan::Fetch& fetch : plan_.fetches) {
    if (fetch.slot != kNone) uses_[fetch.slot] = Use::kKept;
  }
  for (auto at = plan_.instructions.rbegin(); at != plan_.instructions.rend(); ++at) {
    const Use use = use_of_inputs(*at);
    for (const int slot : at->inputs) {
      if (slot == kNone) continue;
      const Instruction* producer = producers[slot];
      const bool enters_branch = at->computes() && producer != nullptr &&
                                 producer->frame == at->frame && producer->guard != at->guard;
      uses_[slot] =
          std::max(uses_[slot], enters_branch ? std::min(use, Use::kMayBeDiscarded) : use);
    }
    // An op that runs for none of its results answers for all of them.
    if (use_of_outputs(*at) != Use::kUnused) continue;
    for (const int slot : at->outputs) uses_[slot] = Use::kKept;
  }
}

NumericsCheck::Mark NumericsCheck::source(Cause::Kind kind, const Node* node, std::string_view what,
                                          const Tensor& value) {
  const Finiteness finiteness = finiteness_of(value);
  if (finiteness == Finiteness::kFinite) return {};
  std::string name(what);
  if (node != nullptr) name += text(" '{}'", node->name);
  return {finiteness, std::make_shared<Cause>(Cause{
                          kind, node, name, finiteness, {"value: " + describe_range(value)}})};
}

void NumericsCheck::begin_run() {
  stored_.clear();
  for (std::size_t i = 0; i < plan_.feeds.size(); ++i) {
    const int slot = plan_.feeds[i];
    marks_[slot] = source(Cause::Kind::kBroughtIn, subject_.request.feeds[i].node,
                          subject_.is_function ? "the argument" : "the feed for", slots_[slot]);
  }
}

Tensor NumericsCheck::value_of(int variable) const {
  const std::lock_guard lock(variables_[variable]->mutex);
  return variables_[variable]->value;
}

std::vector<Tensor> NumericsCheck::inputs_of(const Instruction& instruction) const {
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; instruction.computes() && i < instruction.inputs.size(); ++i) {
    const int slot = instruction.inputs[i];
    inputs.push_back(slot == kNone ? value_of(instruction.variables[i]) : slots_[slot]);
  }
  return inputs;
}

void NumericsCheck::inspect(const Instruction& instruction, std::span<const Tensor> inputs,
                            std::span<const char> flags) {
  if (instruction.computes()) {
    inspect_op(instruction, inputs);
  } else if (instruction.kind == Kind::kRead) {
    const int slot = instruction.outputs[0];
    marks_[slot] = source(Cause::Kind::kDeliberate, instruction.node, "the variable", slots_[slot]);
  } else if (instruction.kind == Kind::kCopy) {
    pass(instruction);
  } else if (instruction.kind == Kind::kMerge) {
    for (std::size_t i = instruction.inputs.size(); i-- > 0;) {
      if (flags[instruction.flags[i]] != 0)
        marks_[instruction.outputs[0]] = marks_[instruction.inputs[i]];
    }
  }
}

void NumericsCheck::pass(const Instruction& instruction) {
  std::vector<Mark> passed;
  passed.reserve(instruction.inputs.size());
  for (const int slot : instruction.inputs) passed.push_back(marks_[slot]);
  for (std::size_t i = 0; i < passed.size(); ++i) marks_[instruction.outputs[i]] = passed[i];
}

std::vector<NumericsCheck::Mark> NumericsCheck::marks_of(const Instruction& instruction,
                                                         std::span<const Tensor> inputs) const {
  std::vector<Mark> marks;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int slot = instruction.inputs[i];
    marks.push_back(slot != kNone ? marks_[slot]
                                  : source(Cause::Kind::kDeliberate,
                                           plan_.variables[instruction.variables[i]].node,
                                           "the variable", inputs[i]));
  }
  if (is_select(*instruction.node) && marks[1].cause && marks[2].cause) {
    for (const bool side : {true, false}) {
      if (!lets_through(*instruction.node, inputs[0], side, slots_[instruction.outputs[0]]))
        marks[side ? 1 : 2] = {};
    }
  }
  return marks;
}

// The op is the cause of a result that is worse than all of its inputs.
NumericsCheck::Mark NumericsCheck::trace(const Node& node, std::span<const Tensor> inputs,
                                         std::span<const Mark> marks, const std::string& name,
                                         const Tensor& result) {
  Mark worst;
  for (const Mark& mark : marks) worst.take_if_worse(mark);
  if (result.dtype() == DType::kVariant) return worst;
  const Finiteness finiteness = finiteness_of(result);
  if (finiteness == Finiteness::kFinite) return {};
  if (finiteness <= worst.finiteness || worst.is(Cause::Kind::kComputed))
    return {finiteness, worst.cause};

  Cause cause{brings_in(node) ? Cause::Kind::kBroughtIn : Cause::Kind::kComputed,
              &node,
              text("'{}' ({})", node.name, node.type()),
              finiteness,
              {}};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::string line = text("input {}: {}", node.inputs[i].name(), describe_range(inputs[i]));
    if (marks[i].cause) line += "; the infinity is from " + marks[i].cause->source;
    // A few strings are likely to be a file's name or a line of it.
    if (inputs[i].dtype() == DType::kString && inputs[i].size() == 1)
      line += text(", '{:.200}'", inputs[i].summarize(1));
    cause.values.push_back(std::move(line));
  }
  cause.values.push_back(text("{}: {}", name, describe_range(result)));
  return {finiteness, std::make_shared<Cause>(std::move(cause))};
}

void NumericsCheck::inspect_op(const Instruction& instruction, std::span<const Tensor> inputs) {
  const Node& node = *instruction.node;
  std::vector<Mark> marks = marks_of(instruction, inputs);
  for (const Mark& mark : marks) {
    if (mark.is(Cause::Kind::kComputed) && use_of_inputs(instruction) == Use::kKept)
      stop(*mark.cause);
  }
  if (const Resource* container = container_of(node, inputs)) {
    Mark& stored = stored_[container];
    for (const Mark& mark : marks) stored.take_if_worse(mark);
    marks.push_back(stored);
  }

  for (std::size_t i = 0; i < instruction.variables.size(); ++i) {
    const int variable = instruction.variables[i];
    if (variable == kNone) continue;
    const std::string name = text("the variable '{}'", plan_.variables[variable].node->name);
    const Mark mark = trace(node, inputs, marks, name + " afterwards", value_of(variable));
    const bool is_nan = mark.finiteness == Finiteness::kNan;
    // A program may well set a variable to infinity, or to a constant NaN that means "none yet".
    const bool is_spoilt = node.op->effect == Effect::kUpdate
                               ? is_nan || mark.finiteness > marks[i].finiteness
                               : is_nan && mark.is(Cause::Kind::kBroughtIn);
    if (is_spoilt || mark.is(Cause::Kind::kComputed)) stop(*mark.cause, name);
  }

  for (std::size_t i = 0; i < instruction.outputs.size(); ++i) {
    const int slot = instruction.outputs[i];
    if (uses_[slot] == Use::kUnused) continue;
    const std::string name = instruction.outputs.size() == 1 ? "result" : text("result {}", i);
    const Mark& mark = marks_[slot] = trace(node, inputs, marks, name, slots_[slot]);
    // What only passes through, on its way to a stack, has been judged already.
    const bool is_let_be = uses_[slot] == Use::kMayBeDiscarded || leaves_elements_alone(node);
    if (mark.is(Cause::Kind::kComputed) && !is_let_be) stop(*mark.cause);
  }
}

void NumericsCheck::end_run() const {
  for (std::size_t i = 0; !subject_.is_function && i < plan_.fetches.size(); ++i) {
    if (plan_.fetches[i].slot == kNone) continue;
    const Mark& mark = marks_[plan_.fetches[i].slot];
    if (mark.finiteness == Finiteness::kNan && mark.is(Cause::Kind::kBroughtIn))
      stop(*mark.cause, text("the fetch '{}'", subject_.request.fetches[i].name()));
  }
}

void NumericsCheck::stop(const Cause& cause, const std::string& reached) const {
  NumericsReport report{.values = cause.values};
  report.summary = cause.kind == Cause::Kind::kComputed
                       ? text("{} produced {}", cause.source, name_of(cause.finiteness))
                       : text("{} came in through {} and reached {}", name_of(cause.finiteness),
                              cause.source, reached);
  if (cause.node != nullptr) report.locate(*cause.node, *subject_.graph);
  subject_.stop(report);
}

}  // namespace flowstone
