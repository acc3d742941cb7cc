#include "runtime/trace.h"

#include <chrono>

#include "graph/inference.h"
#include "graph/op.h"

namespace flowstone {
namespace {

using Activity = Profile::Activity;
using Kind = Instruction::Kind;

std::atomic<Profile*> process_profile = nullptr;
thread_local Profile* thread_profile = nullptr;
thread_local Trace* running = nullptr;

template <class T>
void append_bytes(std::string& key, T value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_identity(std::string& key, const Instruction& instruction) {
  const Node& node = *instruction.node;
  key.append(node.name).append(1, '\0').append(node.type()).append(1, '\0').append(node.origin);
  append_bytes(key, instruction.gpu);
  for (const MapCall& call : instruction.calls) append_bytes(key, call.node->id);
}

void append_shapes(std::string& key, std::span<const TensorInfo> values) {
  for (const TensorInfo& value : values) {
    key += static_cast<char>(value.dtype);
    key += static_cast<char>(value.shape.rank());
    for (const int64_t size : value.shape) append_bytes(key, size);
  }
}

// An elementwise op counts as one operation for each element, whatever it computes.
double flops_of(const Instruction& instruction, std::span<const TensorInfo> inputs,
                std::span<TensorInfo> outputs) {
  if (outputs.empty() || !outputs[0].shape.is_known()) return 0;
  const auto elementwise =
      static_cast<double>(outputs[0].shape.size()) * static_cast<double>(instruction.calls.size());
  const Node& node = *instruction.node;
  if (instruction.kind == Kind::kMap || node.op->flops == nullptr) return elementwise;
  InputInfos infos;
  for (const TensorInfo& input : inputs) {
    if (!input.shape.is_known()) return 0;
    infos.push_back(&input);
  }
  try {
    return elementwise + node.op->flops(ShapeContext(node, infos, outputs));
  } catch (const Error&) {
    return 0;  // some of an empty tensor's sizes may overflow when multiplied
  }
}

Profile::Source source_of(const Node& node) {
  Profile::Source source{node.name, node.type(), node.origin, {}};
  for (const Output input : node.inputs)
    source.inputs.push_back(input.index == 0 ? input.node->name : input.name());
  return source;
}

Profile::Entry entry_of(Activity activity, const Instruction* instruction,
                        std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs) {
  Profile::Entry entry{.activity = activity};
  if (instruction == nullptr) return entry;
  entry.gpu = instruction->gpu;
  entry.is_map = instruction->kind == Kind::kMap;
  if (!entry.is_map) entry.nodes.push_back(source_of(*instruction->node));
  for (const MapCall& call : instruction->calls) entry.nodes.push_back(source_of(*call.node));
  for (const TensorInfo& input : inputs) entry.inputs.push_back({input.dtype, input.shape});
  for (const TensorInfo& output : outputs) entry.outputs.push_back({output.dtype, output.shape});
  return entry;
}

}  // namespace

void Trace::record_process(Profile* profile) {
  listeners += static_cast<int>(profile != nullptr) -
               static_cast<int>(process_profile.exchange(profile) != nullptr);
}

void Trace::record_thread(Profile* profile) {
  listeners += static_cast<int>(profile != nullptr) -
               static_cast<int>(std::exchange(thread_profile, profile) != nullptr);
}

int64_t Trace::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Trace::Trace()
    : profiles_{process_profile.load(), std::exchange(thread_profile, nullptr)},
      outer_(std::exchange(running, this)),
      start_(now()) {}

Trace::~Trace() {
  add(plan_ == nullptr ? Activity::kPlanning : Activity::kRun, covered_);
  if (outer_ != nullptr) outer_->covered_ += covered_;
  running = outer_;
  thread_profile = profiles_[1];
}

void Trace::follow(const Plan& plan) {
  add(Activity::kPlanning, covered_);
  if (profiles_[0] != nullptr || profiles_[1] != nullptr) plan_ = &plan;
}

Trace::Scope::Scope(Trace& trace, const Instruction& instruction, std::span<const Tensor> slots,
                    Activity activity)
    : trace_(trace),
      instruction_(instruction),
      slots_(slots),
      activity_(activity),
      covered_before_(trace.covered_),
      start_(trace.next_inner_start_ = now()) {}

Trace::Scope::~Scope() {
  if (!instruction_.computes()) return;
  trace_.add(activity_, &instruction_, start_, now(), trace_.covered_ - covered_before_,
             [&](int slot) {
               return slots_[slot] ? slots_[slot].shape() : trace_.plan_->slots[slot].info.shape;
             });
}

void Trace::add_inner(const Instruction& inner, int64_t nanoseconds,
                      FunctionRef<Shape(int slot)> shape_of) {
  if (!inner.computes()) return;
  const int64_t start = std::exchange(next_inner_start_, next_inner_start_ + nanoseconds);
  add(Activity::kInstruction, &inner, start, start + nanoseconds, 0, shape_of);
}

void Trace::add(Activity activity, int64_t nested) {
  add(activity, nullptr, start_, now(), nested, [](int) { return Shape(); });
}

void Trace::add(Activity activity, const Instruction* instruction, int64_t start, int64_t end,
                int64_t nested, FunctionRef<Shape(int slot)> shape_of) {
  covered_ += end - start - nested;
  sample_.start = start;
  sample_.nanoseconds = end - start;
  sample_.nested_nanoseconds = nested;
  sample_.flops = 0;
  sample_.key.assign(1, static_cast<char>(activity));
  sample_.identity_size = 1;
  if (instruction != nullptr) {
    const auto info_of = [&](int slot) {
      return TensorInfo{.dtype = plan_->slots[slot].info.dtype, .shape = shape_of(slot)};
    };
    inputs_.clear();
    outputs_.clear();
    for (std::size_t i = 0; i < instruction->inputs.size(); ++i) {
      if (instruction->inputs[i] != kNone) {
        inputs_.push_back(info_of(instruction->inputs[i]));
        continue;
      }
      // Another thread may be changing the variable itself.
      const Plan::Variable& variable = plan_->variables[instruction->variables[i]];
      inputs_.push_back(
          {.dtype = variable.node->attr("dtype").as_dtype(), .shape = variable.shape});
    }
    for (const int slot : instruction->outputs) outputs_.push_back(info_of(slot));
    append_identity(sample_.key, *instruction);
    sample_.identity_size = sample_.key.size();
    append_shapes(sample_.key, inputs_);
    append_shapes(sample_.key, outputs_);
    // The shapes of an instruction that failed may be any at all.
    if (activity == Activity::kInstruction && std::uncaught_exceptions() == 0)
      sample_.flops = flops_of(*instruction, inputs_, outputs_);
  }
  for (Profile* profile : profiles_) {
    if (profile != nullptr)
      profile->add(sample_, [&] { return entry_of(activity, instruction, inputs_, outputs_); });
  }
}

}  // namespace flowstone
