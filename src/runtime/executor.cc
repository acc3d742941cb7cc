#include "runtime/executor.h"

#include <algorithm>

#include "core/out_of_memory.h"
#include "core/signal.h"
#include "graph/call_kernel.h"
#include "graph/op.h"
#include "plan/loops.h"
#include "runtime/epilogue.h"
#include "runtime/trace.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

class Locks {
 public:
  explicit Locks(std::span<Variable* const> variables) : variables_(variables) {
    for (Variable* variable : variables_) variable->mutex.lock();
  }
  Locks(const Locks&) = delete;
  Locks& operator=(const Locks&) = delete;
  ~Locks() {
    for (Variable* variable : variables_) variable->mutex.unlock();
  }

 private:
  std::span<Variable* const> variables_;
};

}  // namespace

Executor::Executor(const Executable& executable)
    : executable_(executable),
      plan_(executable.plan_),
      slots_(plan_.slots.size()),
      flags_(plan_.num_flags),
      states_(plan_.instructions.size()) {
  flags_[kAlways] = 1;
  if (!executable.gpus_.empty())
    transfers_ = std::make_unique<Transfers>(plan_, slots_, executable.gpus_);
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (const Tensor* constant = plan_.slots[slot].info.constant()) slots_[slot] = *constant;
    slots_[slot].mark_lasting();
  }
  for (std::size_t at = 0; at < states_.size(); ++at) {
    const Instruction& instruction = plan_.instructions[at];
    State& state = states_[at];
    state.backend = &executable.backend_of(instruction);
    state.device = state.backend->device();
    if (instruction.kind == Kind::kRepeat) {
      for (int slot : invariant_weights(plan_, static_cast<int>(at)))
        state.weights.push_back(&slots_[slot]);
    }
    if (!instruction.computes()) continue;
    Ids releases = instruction.releases;
    std::sort(releases.begin(), releases.end());
    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
      const int slot = instruction.inputs[i];
      if (slot == kNone)
        state.locks.push_back(executable.variables_[instruction.variables[i]].get());
      state.inputs.push_back(slot == kNone ? &state.locks.back()->value : &slots_[slot]);
      if (!instruction.calls.empty() &&
          std::binary_search(releases.begin(), releases.end(), slot)) {
        state.dying.push_back(&slots_[slot]);
      }
    }
    for (int slot : instruction.outputs) state.outputs.push_back(&slots_[slot]);
    // One order for all threads rules out deadlock.
    std::sort(state.locks.begin(), state.locks.end());
    state.locks.resize(std::unique(state.locks.begin(), state.locks.end()) - state.locks.begin());
  }
  if (executable.numerics_) {
    numerics_ = std::make_unique<NumericsCheck>(*executable.numerics_, plan_, slots_,
                                                executable.variables_);
  }
}

void Executor::run(std::span<Tensor> feeds, std::span<Tensor> results, Caller& caller) {
  for (std::size_t i = 0; i < feeds.size(); ++i) slots_[plan_.feeds[i]] = std::move(feeds[i]);
  caller_ = &caller;
  trace_ = caller.trace();
  if (trace_ != nullptr && !trace_->follows(plan_)) trace_ = nullptr;
  is_plain_ = trace_ == nullptr && !transfers_ && !numerics_;
  if (numerics_) numerics_->begin_run();
  if (transfers_) {
    run_with_devices(results);
  } else {
    execute();
    keep_claims();
    collect(results);
  }
  if (numerics_) numerics_->end_run();
  for (int slot : plan_.feeds) slots_[slot].reset();
}

inline bool Executor::traced_step(int at, bool is_early) {
  if (is_plain_) [[likely]]
    return step(at, is_early);
  return numerics_ ? checked_step(at, is_early) : timed_step(at, is_early);
}

bool Executor::checked_step(int at, bool is_early) {
  const Instruction& instruction = plan_.instructions[at];
  if (flags_[instruction.guard] == 0) return step(at, is_early);
  const std::vector<Tensor> inputs = numerics_->inputs_of(instruction);
  if (!timed_step(at, is_early)) return false;
  // The results of an op that has failed on a GPU mean nothing.
  if (transfers_) transfers_->settle();
  numerics_->inspect(instruction, inputs, flags_);
  return true;
}

bool Executor::timed_step(int at, bool is_early) {
  if (transfers_) return step_with_devices(at, is_early);
  if (trace_ == nullptr || flags_[plan_.instructions[at].guard] == 0) return step(at, is_early);
  const Trace::Scope timed(*trace_, plan_.instructions[at], slots_);
  return step(at, is_early);
}

void Executor::execute() {
  const int end = static_cast<int>(plan_.instructions.size());
  int at = 0;
  try {
    while (at < end) {
      const Instruction& instruction = plan_.instructions[at];
      const bool is_guard_set = flags_[instruction.guard] != 0;
      if (instruction.members > 0) {
        if (is_guard_set) run_blocks(at);
        ++at;
      } else if (instruction.jump == kNone) {
        if (!std::exchange(states_[at].is_done, false) && !traced_step(at, false)) wait_at(at);
        release(instruction);
        ++at;
      } else if (!is_guard_set) {
        release(instruction);
        at = instruction.kind == Kind::kLoopBegin ? instruction.jump : at + 1;
      } else {
        if (instruction.kind == Kind::kRepeat) {
          caller_->check();
          keep_claims();
          for (const Tensor* weights : states_[at].weights) weights->mark_lasting();
        }
        pass_values(instruction);
        at = instruction.kind == Kind::kRepeat ? instruction.jump : at + 1;
      }
    }
  } catch (Error& error) {
    // An element that makes a run fail must not come back to fail the next one.
    if (error.code() != Code::kDeadlineExceeded && error.code() != Code::kCancelled) keep_claims();
    blame(plan_.instructions[at], error);
    throw;
  } catch (const std::bad_alloc&) {
    keep_claims();
    Error error = lack_of_memory();
    blame(plan_.instructions[at], error);
    throw Error(error);
  }
}

bool Executor::step(int at, bool is_early) {
  const Instruction& instruction = plan_.instructions[at];
  const Ids& flags = instruction.flags;
  if (flags_[instruction.guard] == 0) {
    if (instruction.kind == Kind::kBranch) flags_[flags[0]] = flags_[flags[1]] = 0;
    return true;
  }
  State& state = states_[at];
  switch (instruction.kind) {
    case Kind::kKernel:
      caller_->check_deadline();
      state.cache.awaited = nullptr;
      if (instruction.has_epilogue()) {
        run_product(instruction, state, !is_early);
      } else if (instruction.variables.empty()) {
        run_kernel(instruction, state);
      } else {
        run_writer(instruction, state);
      }
      if (state.cache.awaited != nullptr) return false;
      settle(instruction, std::move(state.cache.attempt));
      break;
    case Kind::kMap:
      run_map(instruction, state, *executable_.maps_[at], !is_early);
      break;
    case Kind::kRead:
      read_variable(instruction);
      break;
    case Kind::kCopy:
      slots_[instruction.outputs[0]] = value_in(instruction.inputs[0]);
      break;
    case Kind::kBranch:
      branch(instruction);
      break;
    case Kind::kBoth:
      flags_[flags[2]] = static_cast<char>(flags_[flags[0]] & flags_[flags[1]]);
      break;
    case Kind::kMerge:
      merge(instruction);
      break;
    default:
      break;
  }
  return true;
}

// The members that are done then only release their slots when their turn comes.
void Executor::run_blocks(int at) {
  const auto members = std::span(states_).subspan(at + 1, plan_.instructions[at].members);
  const auto is_done = [](const State& state) { return state.is_done; };
  if (!plan_.early_runs.empty() && std::any_of(members.begin(), members.end(), is_done)) return;
  if (transfers_ && reads_device(std::span(plan_.instructions).subspan(at + 1, members.size())))
    return;
  caller_->check_deadline();
  std::unique_ptr<BlockRunner>& runner = states_[at].blocks;
  if (!runner) {
    runner = std::make_unique<BlockRunner>(
        plan_, std::span(plan_.instructions).subspan(at + 1, members.size()),
        std::span(executable_.maps_).subspan(at + 1, members.size()), cpu_backend(), slots_);
  }
  if (!runner->run(trace_)) return;
  for (int i = 0; i < std::ssize(members); ++i) members[i].is_done = !runner->has_left(i);
}

void Executor::settle(const Instruction& instruction, Handle attempt) {
  const Op& op = *instruction.node->op;
  if (op.effect != Effect::kBarrier && !op.writes()) return;
  auto claim = std::dynamic_pointer_cast<Claim>(std::move(attempt));
  if (claim && !instruction.outputs.empty()) {
    claims_.push_front(std::move(claim));
  } else {
    keep_claims();
  }
}

void Executor::keep_claims() {
  for (; !claims_.empty(); claims_.pop_front()) claims_.front()->keep();
}

void Executor::wait_at(int at) {
  const KernelCache& cache = states_[at].cache;
  std::optional<Trace::Scope> timed;
  if (trace_ != nullptr)
    timed.emplace(*trace_, plan_.instructions[at], slots_, Profile::Activity::kWait);
  do {
    caller_->check();
    bool others_wait = false;
    for (const std::vector<int>& prerequisites : plan_.early_runs)
      others_wait |= !run_early(prerequisites, at);
    // Only this instruction's signal wakes the thread, so others are looked at more often.
    cache.awaited->wait(cache.changes_seen, std::chrono::milliseconds(others_wait ? 2 : 50));
  } while (!step(at, false));
  if (numerics_)
    numerics_->inspect(plan_.instructions[at], numerics_->inputs_of(plan_.instructions[at]),
                       flags_);
}

// Runs a later barrier out of turn if it does not need the waiting instruction or a loop. Slots are
// released when the turn comes. False if it has to wait too.
bool Executor::run_early(const std::vector<int>& prerequisites, int waiting) {
  const auto first = std::lower_bound(prerequisites.begin(), prerequisites.end(), waiting);
  const bool is_free = std::none_of(first, prerequisites.end(), [&](int at) {
    const Instruction& instruction = plan_.instructions[at];
    return at == waiting || instruction.jump != kNone ||
           instruction.frame != plan_.instructions[waiting].frame;
  });
  for (auto at = first; is_free && at != prerequisites.end(); ++at) {
    try {
      if (!states_[*at].is_done && !traced_step(*at, true)) return false;
    } catch (Error& error) {
      blame(plan_.instructions[*at], error);
      throw;
    }
    states_[*at].is_done = true;
  }
  return true;
}

void Executor::blame(const Instruction& instruction, Error& error) {
  if (!instruction.calls.empty() && error.node() < 0) blame_within(instruction, error);
  error.blame(instruction.node->id, "in " + instruction.node->describe());
}

inline void Executor::release(const Instruction& instruction) {
  if (instruction.releases.empty()) return;
  for (int slot : instruction.releases) slots_[slot].reset();
  if (transfers_) [[unlikely]]
    transfers_->forget(instruction.releases);
}

const Tensor& Executor::value_in(int slot) const {
  if (!slots_[slot]) fail_on_empty(plan_, slot);
  return slots_[slot];
}

inline const Tensor& Executor::host_value_in(int slot) {
  const Tensor& value = value_in(slot);
  return value.device() == nullptr ? value : transfers_->on_host(slot);
}

void Executor::run_kernel(const Instruction& instruction, State& state) {
  if (!state.preparation.holds_for(state.inputs)) prepare(instruction, state);
  KernelContext context(*instruction.node, *state.backend, state.inputs,
                        state.preparation.outputs(), state.outputs, state.cache,
                        &executable_.store_, caller_);
  call_kernel(context);
}

void Executor::run_product(const Instruction& instruction, State& state, bool in_place) {
  if (!state.preparation.holds_for(state.inputs)) prepare(instruction, state);
  *state.outputs[0] = run_with_epilogue(
      instruction, *state.backend, state.inputs, state.preparation.outputs(),
      in_place ? std::span<Tensor* const>(state.dying) : std::span<Tensor* const>(), state.cache);
}

void Executor::run_writer(const Instruction& instruction, State& state) {
  const Locks locks(state.locks);
  if (transfers_) {
    write_across_devices(instruction, state);
  } else {
    run_kernel(instruction, state);
  }
  if (!state.outputs.empty() && instruction.node->outputs[0].is_ref)
    *state.outputs[0] = *state.inputs[0];
}

void Executor::run_map(const Instruction& instruction, State& state, const CompiledMap& map,
                       bool in_place) {
  if (!state.preparation.holds_for(state.inputs)) prepare(instruction, state);
  const Shape& shape = state.preparation.outputs()[0].shape;
  const std::span<Tensor* const> dying(state.dying.data(), in_place ? state.dying.size() : 0);
  for (std::size_t i = 0; i < state.outputs.size(); ++i) {
    const DType dtype = plan_.slots[instruction.outputs[i]].info.dtype;
    *state.outputs[i] = reused_or_new(dying, dtype, shape, state.device);
  }
  map.run({state.inputs.data(), state.inputs.size()}, state.outputs);
}

// A fused map does not know which of its nodes failed, but only a few kinds can.
void Executor::blame_within(const Instruction& map, Error& error) {
  const std::string message = error.what();
  const auto lacks_value = [&](int slot) {
    return plan_.slots[slot].variable != kNone && !slots_[slot];
  };
  const std::size_t own_inputs = map.has_epilogue() ? map.node->inputs.size() : 0;
  if (std::any_of(map.inputs.begin(), map.inputs.begin() + own_inputs, lacks_value)) return;
  for (const MapCall& call : map.calls) {
    const std::string& type = call.node->type();
    const bool divides = type.ends_with("Div") || type.ends_with("Mod") || type == "Reciprocal";
    const bool is_suspect =
        error.code() == Code::kFailedPrecondition
            ? std::any_of(call.inputs.begin(), call.inputs.end(), lacks_value)
            : is_integer(call.node->outputs[0].dtype) &&
                  (message.find("zero") != std::string::npos ? divides : type == "Pow");
    if (is_suspect) error.blame(call.node->id, "in " + call.node->describe());
  }
}

void Executor::read_variable(const Instruction& instruction) {
  Variable& variable = *executable_.variables_[instruction.variables[0]];
  Tensor& value = slots_[instruction.outputs[0]];
  {
    const std::lock_guard lock(variable.mutex);
    value = variable.value;
  }
  value.mark_lasting();
  const TensorInfo& expected = plan_.slots[instruction.outputs[0]].info;
  if (value && (value.dtype() != expected.dtype || !expected.shape.covers(value.shape()))) {
    fail(Code::kInvalidArgument,
         "the variable holds {} of shape {}, but is declared {} of shape {}", value.dtype(),
         value.shape(), expected.dtype, expected.shape);
  }
}

void Executor::branch(const Instruction& instruction) {
  const Tensor& predicate = host_value_in(instruction.inputs[0]);
  require(predicate.rank() == 0, "the predicate must be a scalar, but has shape {}",
          predicate.shape());
  const bool is_true = *predicate.data<bool>();
  flags_[instruction.flags[0]] = static_cast<char>(!is_true);
  flags_[instruction.flags[1]] = static_cast<char>(is_true);
}

void Executor::merge(const Instruction& instruction) {
  flags_[instruction.flags.back()] = 0;
  for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
    if (flags_[instruction.flags[i]] == 0) continue;
    slots_[instruction.outputs[0]] = value_in(instruction.inputs[i]);
    if (instruction.outputs.size() > 1) slots_[instruction.outputs[1]] = Tensor::scalar<int32_t>(i);
    flags_[instruction.flags.back()] = 1;
    return;
  }
}

// All are taken before any is given, since loop variables may trade places.
void Executor::pass_values(const Instruction& instruction) {
  for (int slot : instruction.inputs) in_transit_.push_back(value_in(slot));
  release(instruction);
  for (std::size_t i = 0; i < in_transit_.size(); ++i)
    slots_[instruction.outputs[i]] = std::move(in_transit_[i]);
  in_transit_.clear();
  if (is_plain_) [[likely]]
    return;
  if (transfers_) transfers_->forget(instruction.outputs);
  if (numerics_) numerics_->pass(instruction);
}

void Executor::collect(std::span<Tensor> results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Plan::Fetch& fetch = plan_.fetches[i];
    for (const Plan::Need& need : fetch.needs) {
      if (flags_[fetch.guard] == 0 && flags_[need.flag] == 0) {
        throw Error(Code::kInvalidArgument, need.if_unset);
      }
    }
    if (fetch.slot == kNone) continue;
    try {
      results[i] = host_value_in(fetch.slot);
    } catch (Error& error) {
      if (const int variable = plan_.slots[fetch.slot].variable; variable != kNone) {
        const Node& node = *plan_.variables[variable].node;
        error.blame(node.id, "in " + node.describe());
      }
      throw;
    }
  }
  for (const Plan::Fetch& fetch : plan_.fetches) {
    if (fetch.slot != kNone && plan_.slots[fetch.slot].info.constant() == nullptr)
      slots_[fetch.slot].reset();
  }
}

}  // namespace flowstone
