// What an executor does besides, in a session that has GPUs.

#include <algorithm>

#include "graph/op.h"
#include "runtime/executor.h"
#include "runtime/trace.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

// Whether the outside could see that the instruction ran on the results of a failed check.
bool has_effect(const Instruction& instruction) {
  if (instruction.kind != Kind::kKernel) return false;
  const Op& op = *instruction.node->op;
  return op.effect == Effect::kStateful ? !op.runs_on_device : op.effect != Effect::kNone;
}

}  // namespace

void Executor::run_with_devices(std::span<Tensor> results) {
  try {
    try {
      execute();
      keep_claims();
      transfers_->settle();
      collect(results);
    } catch (const Error&) {
      // An earlier failure may be the cause of this one, and must not be left to the next run.
      transfers_->settle();
      throw;
    }
  } catch (Transfers::Failure& failure) {
    keep_claims();
    blame(*failure.instruction, failure.error);
    throw std::move(failure.error);
  } catch (...) {
    transfers_->abandon();
    throw;
  }
  transfers_->finish();
}

bool Executor::step_with_devices(int at, bool is_early) {
  const Instruction& instruction = plan_.instructions[at];
  if (flags_[instruction.guard] == 0) return step(at, is_early);
  if (has_effect(instruction)) transfers_->settle();
  std::optional<Trace::Scope> timed;
  if (trace_ != nullptr) {
    transfers_->wait();
    timed.emplace(*trace_, instruction, slots_);
  }
  transfers_->forget(instruction.outputs);
  if (instruction.computes()) transfers_->gather_inputs(at, states_[at].inputs);
  bool is_done = false;
  try {
    is_done = step(at, is_early);
  } catch (...) {
    transfers_->note_checks(instruction);
    throw;
  }
  transfers_->note_checks(instruction);
  if (trace_ != nullptr) transfers_->wait();
  return is_done;
}

// A rule sees no values that are on a device, so those it asks for come to the host first.
void Executor::prepare(const Instruction& instruction, State& state) {
  const int at = static_cast<int>(&instruction - plan_.instructions.data());
  while (true) {
    const Ids lacking = state.preparation.make(plan_, instruction, state.inputs);
    if (lacking.empty()) return;
    for (const int input : lacking) transfers_->keep_on_host(at, input);
    transfers_->gather_inputs(at, state.inputs);
  }
}

// The variables that are elsewhere than the instruction come over, and go back afterwards.
void Executor::write_across_devices(const Instruction& instruction, State& state) {
  Device* const device = state.device;
  std::vector<std::pair<Tensor*, Tensor>> away;
  try {
    for (Variable* variable : state.locks) {
      Tensor& value = variable->value;
      if (!value || value.device() == device) continue;
      away.emplace_back(&value, value);
      value = value.on(device);
    }
    run_kernel(instruction, state);
    for (const auto& [value, old] : away) *value = value->on(old.device());
  } catch (...) {
    for (const auto& [value, old] : away) *value = old;
    throw;
  }
}

bool Executor::reads_device(std::span<const Instruction> members) const {
  return std::any_of(members.begin(), members.end(), [&](const Instruction& member) {
    return std::any_of(member.inputs.begin(), member.inputs.end(),
                       [&](int slot) { return slots_[slot].device() != nullptr; });
  });
}

}  // namespace flowstone
