// The map primitive. It compiles a program for each way in which its inputs come, on first use.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <mutex>

#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/map_pass.h"
#include "backend/cpu/scratch.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

using Inputs = std::span<const Tensor* const>;
using Outputs = std::span<Tensor* const>;
using Sizes = SmallVector<int64_t, 16>;

// The least work, in elements times cost, that pays for handing it to another thread.
constexpr int64_t kThreadWork = 200'000;

void copy_element(void* to, const void* from, std::size_t size) {
  if (size == 4) {
    std::memcpy(to, from, 4);  // inlined
  } else {
    std::memcpy(to, from, size);
  }
}

bool broadcasts(const Shape& from, const Shape& to) {
  for (int own = from.rank() - 1, axis = to.rank() - 1; own >= 0; --own, --axis) {
    if (from[own] != 1 && (axis < 0 || from[own] != to[axis])) return false;
  }
  return true;
}

class CpuMap final : public CompiledMap {
 public:
  explicit CpuMap(const ScalarProgram& program) : code_(program) {}

  void run(Inputs inputs, Outputs outputs) const override {
    if (outputs.empty()) return;
    const int64_t total = outputs[0]->size();
    if (total == 0) return;
    check(inputs, outputs, total);
    if (total == 1) return run_one(inputs, outputs);
    Sizes sizes;
    for (const Tensor* x : inputs) sizes.push_back(x->size());
    const LaneProgram& program = program_for(uses_of(inputs, sizes, outputs, total));
    const MapPass pass = {code_, program, inputs, sizes, outputs, total};
    if (total * program.cost < 2 * kThreadWork) return pass.run(0, total);
    parallel_ranges(divide_up(total, kMapBlock), kThreadWork / (program.cost * kMapBlock) + 1,
                    [&](int64_t first, int64_t last) {
                      pass.run(first * kMapBlock, std::min(total, last * kMapBlock));
                    });
  }

 private:
  struct Variant {
    Variant(const MapCode& code, const InputUses& uses, const Variant* older)
        : program(code, uses), older(older) {}

    LaneProgram program;
    const Variant* older;
  };

  // A caller's slip must not reach memory.
  void check(Inputs inputs, Outputs outputs, int64_t total) const {
    if (inputs.size() != code_.input_count || outputs.size() != code_.outputs.size()) {
      fail(Code::kInternal, "a map was given {} inputs and {} outputs, but has {} and {}",
           inputs.size(), outputs.size(), code_.input_count, code_.outputs.size());
    }
    const Shape& shape = outputs[0]->shape();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& x = *inputs[i];
      if (x.dtype() != code_.values[i].dtype || !broadcasts(x.shape(), shape)) {
        fail(Code::kInvalidArgument, "a map needs {} that broadcasts to {}, not {} {}",
             code_.values[i].dtype, shape, x.dtype(), x.shape());
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& y = *outputs[i];
      const DType dtype = code_.values[code_.outputs[i]].dtype;
      if (y.dtype() != dtype || (i > 0 && y.size() != total)) {
        fail(Code::kInvalidArgument, "a map gives {} {}, not {} {}", dtype, shape, y.dtype(),
             y.shape());
      }
    }
  }

  InputUses uses_of(Inputs inputs, const Sizes& sizes, Outputs outputs, int64_t total) const {
    const bool rows_are_vectors =
        (outputs[0]->shape().dims().back() & (code_.machine.lanes - 1)) == 0;
    InputUses uses;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& x = *inputs[i];
      InputUse use;
      if (sizes[i] == 1) {
        use.spread = Spread::kUniform;
      } else if (sizes[i] == total) {
        for (int output = 0; output < std::ssize(outputs); ++output) {
          if (outputs[output]->data() == x.data()) use.overwritten_by = output;
        }
      } else if (rows_are_vectors && x.dtype() == code_.lane_type && x.shape().dims().back() == 1 &&
                 outputs[0]->shape().dims().back() > 1) {
        use.spread = Spread::kColumn;
      }
      uses.push_back(use);
    }
    return uses;
  }

  const LaneProgram* find(const InputUses& uses) const {
    for (const Variant* variant = newest_; variant != nullptr; variant = variant->older) {
      if (variant->program.inputs == uses) return &variant->program;
    }
    return nullptr;
  }

  const LaneProgram& program_for(const InputUses& uses) const {
    if (const LaneProgram* program = find(uses)) return *program;
    const std::lock_guard lock(mutex_);
    if (const LaneProgram* program = find(uses)) return *program;
    newest_ = &variants_.emplace_back(code_, uses, newest_);
    return variants_.back().program;
  }

  void run_one(Inputs inputs, Outputs outputs) const {
    const std::size_t count = code_.values.size();
    Scratch<4096> scratch(count * (sizeof(Operand) + sizeof(std::uint64_t)));
    auto* values = scratch.data<Operand>();
    auto* result = reinterpret_cast<std::uint64_t*>(values + count);
    Operand* value = values;
    for (const Tensor* x : inputs) *value++ = {x->data(), Operand::kVarying};
    for (const auto& constant : code_.constants) *value++ = {&constant, Operand::kVarying};
    for (const MapCode::Call& call : code_.calls) {
      call.run(values[call.args[0]], values[call.args[1]], values[call.args[2]], result, 1);
      *value++ = {result++, Operand::kVarying};
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const int output = code_.outputs[i];
      copy_element(outputs[i]->data(), values[output].data, code_.values[output].size);
    }
  }

  MapCode code_;
  // Readers follow the chain from `newest_` without the lock.
  mutable std::atomic<const Variant*> newest_ = nullptr;
  mutable std::list<Variant> variants_;
  mutable std::mutex mutex_;
};

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

std::unique_ptr<CompiledMap> CpuBackend::compile(const ScalarProgram& program) const {
  return std::make_unique<cpu::CpuMap>(program);
}

}  // namespace flowstone
