#include "backend/cpu/map_code.h"

#include "backend/cpu/broadcast_reader.h"

namespace flowstone::cpu {
namespace {

using Step = ScalarProgram::Step;

std::size_t element_size(DType dtype) {
  if (!is_plain(dtype) || size_of(dtype) > sizeof(std::uint64_t)) {
    fail(Code::kUnimplemented, "arithmetic on {} is not supported", dtype);
  }
  return size_of(dtype);
}

bool is_call(const Step& step) {
  return step.op != ScalarOp::kInput && step.op != ScalarOp::kConstant;
}

std::vector<bool> needed_steps(const ScalarProgram& program) {
  std::vector<bool> needed(program.steps.size());
  for (const int result : program.results) needed[result] = true;
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    if (!needed[i] || !is_call(program.steps[i])) continue;
    for (const int arg : program.steps[i].args) {
      if (arg >= 0) needed[arg] = true;
    }
  }
  return needed;
}

MapKernel kernel_of(const ScalarProgram& program, const Step& step) {
  const DType dtype = program.steps[step.args[step.op == ScalarOp::kSelect ? 2 : 0]].dtype;
  return map_kernel(step.op, dtype, step.dtype);
}

void assign_registers(MapCode& code) {
  const int first = static_cast<int>(code.first_result());
  const int count = static_cast<int>(code.calls.size());
  std::vector<int> last_use(first + count, -1);
  for (int i = 0; i < count; ++i) {
    for (const int arg : code.calls[i].args) last_use[arg] = i;
  }
  for (std::size_t i = 0; i < code.inputs.size(); ++i) code.inputs[i].last_use = last_use[i];

  std::array<std::vector<std::size_t>, sizeof(std::uint64_t) + 1> free_by_size;
  for (int i = 0; i < count; ++i) {
    MapCode::Call& call = code.calls[i];
    for (const int arg : call.args) {
      if (arg < first || last_use[arg] != i) continue;
      last_use[arg] = -1;
      const MapCode::Call& source = code.calls[arg - first];
      if (source.output < 0) free_by_size[source.size].push_back(source.place);
    }
    std::vector<std::size_t>& free = free_by_size[call.size];
    if (free.empty()) {
      call.place = code.register_bytes;
      code.register_bytes += call.size;
    } else {
      call.place = free.back();
      free.pop_back();
    }
  }
}

}  // namespace

MapKernel map_kernel(ScalarOp op, DType dtype, DType result) {
  MapKernel kernel = vector_kernel(op, dtype, result);
  if (kernel.run == nullptr) kernel = scalar_kernel(op, dtype, result);
  if (kernel.run == nullptr)
    fail(Code::kUnimplemented, "this arithmetic is not supported for {}", dtype);
  return kernel;
}

MapCode::MapCode(const ScalarProgram& program) {
  const std::vector<bool> needed = needed_steps(program);
  std::vector<int> value_of(program.steps.size(), -1);
  for (const DType dtype : program.inputs) inputs.push_back({dtype, size_of(dtype)});
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (step.op == ScalarOp::kInput) value_of[i] = step.args[0];
    if (step.op == ScalarOp::kConstant && needed[i]) {
      value_of[i] = static_cast<int>(first_result());
      repeat_element(&step.bits, element_size(step.dtype), &constants.emplace_back());
    }
  }

  const int first = static_cast<int>(first_result());
  const auto append = [&](MapKernel kernel, std::array<int, 3> args, DType dtype) {
    calls.push_back({kernel.run, args, element_size(dtype)});
    cost += kernel.cost;
    return first + static_cast<int>(calls.size()) - 1;
  };
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (!needed[i] || !is_call(step)) continue;
    std::array<int, 3> args = step.args;
    for (int& arg : args) arg = value_of[arg >= 0 ? arg : step.args[0]];
    value_of[i] = append(kernel_of(program, step), args, step.dtype);
  }
  for (const int result : program.results) {
    const DType dtype = program.steps[result].dtype;
    int value = value_of[result];
    if (value < first || calls[value - first].output >= 0) {
      value = append(copy_kernel(element_size(dtype)), {value, value, value}, dtype);
    }
    calls[value - first].output = static_cast<int>(outputs.size());
    outputs.push_back({dtype, value - first});
  }
  cost += static_cast<int64_t>(inputs.size() + outputs.size());
  assign_registers(*this);
}

}  // namespace flowstone::cpu
