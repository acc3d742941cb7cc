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
using Uses = std::span<const InputUse>;

// The least work, in elements times cost, that pays for handing it to another thread.
constexpr int64_t kThreadWork = 200'000;

void copy_element(void* to, const void* from, std::size_t size) {
  if (size == 4) {
    std::memcpy(to, from, 4);  // inlined
  } else {
    std::memcpy(to, from, size);
  }
}

// The number of elements of `from`, or 0 if it does not broadcast to `to`, which is not empty.
[[gnu::always_inline]] inline int64_t size_within(const Shape& from, std::span<const int64_t> to) {
  int64_t size = 1;
  std::size_t axis = to.size();
  for (const int64_t *first = from.begin(), *own = from.end(); own != first;) {
    const int64_t dim = *--own;
    const int64_t wanted = axis > 0 ? to[--axis] : 1;
    if (dim != wanted && dim != 1) return 0;
    size *= dim;
  }
  return size;
}

class CpuMap final : public CompiledMap {
 public:
  explicit CpuMap(const ScalarProgram& program) : code_(program) {}

  void run(Inputs inputs, Outputs outputs) const override {
    if (outputs.empty()) return;
    const int64_t total = outputs[0]->size();
    if (total == 0) return;
    check_outputs(inputs, outputs, total);
    if (total == 1) return run_one(inputs, outputs);

    Scratch<1024> scratch(inputs.size() * (sizeof(int64_t) + sizeof(InputUse)));
    auto* sizes = scratch.data<int64_t>();
    auto* uses = reinterpret_cast<InputUse*>(sizes + inputs.size());
    const std::span<const int64_t> dims = outputs[0]->shape().dims();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      sizes[i] = checked_size(*inputs[i], i, dims);
      uses[i] = use_of(*inputs[i], sizes[i], outputs, total);
    }
    const LaneProgram& program = program_for({uses, inputs.size()});
    const MapPass pass = {code_, program, inputs, {sizes, inputs.size()}, outputs, total};
    if (total * program.cost < 2 * kThreadWork) return pass.run(0, total);
    parallel_ranges(divide_up(total, kMapBlock), kThreadWork / (program.cost * kMapBlock) + 1,
                    [&](int64_t first, int64_t last) {
                      pass.run(first * kMapBlock, std::min(total, last * kMapBlock));
                    });
  }

 private:
  struct Variant {
    Variant(const MapCode& code, Uses uses, const Variant* older)
        : program(code, uses), older(older) {}

    LaneProgram program;
    const Variant* older;
  };

  // A caller's slip must not reach memory.
  void check_outputs(Inputs inputs, Outputs outputs, int64_t total) const {
    if (inputs.size() != code_.input_count || outputs.size() != code_.outputs.size()) {
      fail(Code::kInternal, "a map was given {} inputs and {} outputs, but has {} and {}",
           inputs.size(), outputs.size(), code_.input_count, code_.outputs.size());
    }
    const Shape& shape = outputs[0]->shape();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& y = *outputs[i];
      const DType dtype = code_.values[code_.outputs[i]].dtype;
      if (y.dtype() != dtype || (i > 0 && y.shape() != shape && y.size() != total)) {
        fail(Code::kInvalidArgument, "a map gives {} {}, not {} {}", dtype, shape, y.dtype(),
             y.shape());
      }
    }
  }

  [[noreturn, gnu::noinline]] static void refuse(const Tensor& x, DType dtype,
                                                 std::span<const int64_t> dims) {
    fail(Code::kInvalidArgument, "a map needs {} that broadcasts to {}, not {} {}", dtype,
         Shape(Dims(dims)), x.dtype(), x.shape());
  }

  [[gnu::always_inline]] int64_t checked_size(const Tensor& x, std::size_t position,
                                              std::span<const int64_t> dims) const {
    const int64_t size = size_within(x.shape(), dims);
    const DType dtype = code_.values[position].dtype;
    if (size == 0 || x.dtype() != dtype) refuse(x, dtype, dims);
    return size;
  }

  InputUse use_of(const Tensor& x, int64_t size, Outputs outputs, int64_t total) const {
    if (size == 1) return {Spread::kUniform};
    if (size == total) {
      for (int output = 0; output < std::ssize(outputs); ++output) {
        if (outputs[output]->data() == x.data()) return {Spread::kStrip, output};
      }
      return {};
    }
    const int64_t width = outputs[0]->shape().dims().back();
    const bool is_column = x.dtype() == code_.lane_type && x.shape().dims().back() == 1 &&
                           width > 1 && (width & (code_.machine.lanes - 1)) == 0;
    return {is_column ? Spread::kColumn : Spread::kStrip};
  }

  const LaneProgram* find(Uses uses) const {
    for (const Variant* variant = newest_; variant != nullptr; variant = variant->older) {
      if (std::equal(uses.begin(), uses.end(), variant->program.inputs.begin()))
        return &variant->program;
    }
    return nullptr;
  }

  const LaneProgram& program_for(Uses uses) const {
    const LaneProgram* program = find(uses);
    return program != nullptr ? *program : compile_for(uses);
  }

  [[gnu::noinline]] const LaneProgram& compile_for(Uses uses) const {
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
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      checked_size(*inputs[i], i, outputs[0]->shape().dims());
      *value++ = {inputs[i]->data(), Operand::kVarying};
    }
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
