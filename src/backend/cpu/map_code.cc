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

std::vector<bool> needed_steps(const ScalarProgram& program) {
  std::vector<bool> needed(program.steps.size());
  for (const int result : program.results) needed[result] = true;
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    if (!needed[i] || !program.steps[i].is_call()) continue;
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

DType commonest_floating(const std::vector<MapCode::Value>& values) {
  int lead = 0;
  for (const MapCode::Value& value : values) {
    if (value.dtype == DType::kFloat32) ++lead;
    if (value.dtype == DType::kFloat64) --lead;
  }
  return lead < 0 ? DType::kFloat64 : DType::kFloat32;
}

}  // namespace

MapKernel map_kernel(ScalarOp op, DType dtype, DType result) {
  MapKernel kernel = vector_kernel(op, dtype, result);
  if (kernel.run == nullptr) kernel = scalar_kernel(op, dtype, result);
  if (kernel.run == nullptr)
    fail(Code::kUnimplemented, "this arithmetic is not supported for {}", dtype);
  return kernel;
}

MapCode::MapCode(const ScalarProgram& program) : input_count(program.inputs.size()) {
  const std::vector<bool> needed = needed_steps(program);
  std::vector<int> value_of(program.steps.size(), -1);
  const auto add_value = [&](DType dtype) {
    values.push_back({dtype, element_size(dtype)});
    return static_cast<int>(values.size()) - 1;
  };
  for (const DType dtype : program.inputs) values.push_back({dtype, size_of(dtype)});
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (step.op == ScalarOp::kInput) value_of[i] = step.args[0];
    if (step.op == ScalarOp::kConstant && needed[i]) {
      value_of[i] = add_value(step.dtype);
      repeat_element(&step.bits, values.back().size, &constants.emplace_back());
    }
  }

  const int first = static_cast<int>(first_result());
  const auto append = [&](ScalarOp op, MapKernel kernel, std::array<int, 3> args, DType dtype) {
    calls.push_back({kernel.run, args, op, kernel.cost});
    return add_value(dtype);
  };
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    if (!needed[i] || !step.is_call()) continue;
    std::array<int, 3> args = step.args;
    for (int& arg : args) arg = value_of[arg >= 0 ? arg : step.args[0]];
    value_of[i] = append(step.op, kernel_of(program, step), args, step.dtype);
  }
  for (const int result : program.results) {
    const DType dtype = program.steps[result].dtype;
    int value = value_of[result];
    if (value < first || calls[value - first].output >= 0) {
      value =
          append(ScalarOp::kInput, copy_kernel(element_size(dtype)), {value, value, value}, dtype);
    }
    calls[value - first].output = static_cast<int>(outputs.size());
    outputs.push_back(value);
  }
  lane_type = commonest_floating(values);
  machine = lane_machine(lane_type);
}

}  // namespace flowstone::cpu
