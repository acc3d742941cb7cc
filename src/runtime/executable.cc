#include "runtime/executable.h"

#include <unordered_map>

#include "backend/cuda/cuda.h"
#include "graph/inference.h"
#include "runtime/executor.h"
#include "runtime/restore_guard.h"

namespace flowstone {
namespace {

ScalarProgram program_of(const Plan& plan, const Instruction& map) {
  ScalarProgram program;
  std::unordered_map<int, Expr> values;
  for (int slot : map.inputs) values[slot] = Expr::input(program, plan.slots[slot].info.dtype);
  for (const MapCall& call : map.calls) {
    std::vector<Expr> args;
    for (int slot : call.inputs) args.push_back(values.at(slot));
    try {
      values[call.output] = apply_map(*call.node, args);
    } catch (Error& error) {
      error.blame(call.node->id, "in " + call.node->describe());
      throw;
    }
  }
  for (int slot : map.outputs) values.at(slot).emit();
  return program;
}

}  // namespace

Executable::Executable(Plan plan, std::vector<std::shared_ptr<Variable>> variables,
                       std::span<const int> gpus, StateStore& store,
                       std::unique_ptr<NumericsCheck::Subject> numerics)
    : plan_(std::move(plan)),
      variables_(std::move(variables)),
      gpus_(gpus.size()),
      store_(store),
      numerics_(std::move(numerics)),
      restored_(restored_variables(plan_)) {
  for (const Instruction& instruction : plan_.instructions) {
    if (instruction.gpu != kNone && gpus_[instruction.gpu] == nullptr)
      gpus_[instruction.gpu] = &cuda::gpu_backend(gpus[instruction.gpu]);
    const bool is_map = instruction.kind == Instruction::Kind::kMap;
    maps_.push_back(is_map ? backend_of(instruction).compile(program_of(plan_, instruction))
                           : nullptr);
  }
}

Executable::~Executable() = default;

void Executable::run(std::span<Tensor> feeds, std::span<Tensor> results, Caller& caller) {
  std::unique_ptr<Executor> executor;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    executor = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!executor) executor = std::make_unique<Executor>(*this);
  // An executor that throws is dropped, with whatever it held.
  if (restored_.empty()) {
    executor->run(feeds, results, caller);
  } else {
    RestoreGuard guard(plan_, variables_, restored_);
    executor->run(feeds, results, caller);
    guard.accept();
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(executor));
}

}  // namespace flowstone
