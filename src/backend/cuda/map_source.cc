#include "backend/cuda/map_source.h"

#include <cstring>

#include "backend/arithmetic_type.h"
#include "backend/cuda/gpu.h"
#include "backend/cuda/prelude.h"
#include "backend/scalar_table.h"

namespace flowstone::cuda {
namespace {

using Step = ScalarProgram::Step;

struct Formula {
  ScalarOp op;
  std::string_view name;
  std::string_view expression;
};

#define FLOWSTONE_ROW(op, expression) {ScalarOp::op, #op, #expression},
constexpr Formula kFloating[] = {FLOWSTONE_FLOATING_OPS(FLOWSTONE_ROW)
                                     FLOWSTONE_COMPARISONS(FLOWSTONE_ROW)};
constexpr Formula kInteger[] = {FLOWSTONE_INTEGER_OPS(FLOWSTONE_ROW)
                                    FLOWSTONE_COMPARISONS(FLOWSTONE_ROW)};
constexpr Formula kBool[] = {FLOWSTONE_BOOL_OPS(FLOWSTONE_ROW)};
#undef FLOWSTONE_ROW

const Formula& formula_of(ScalarOp op, DType dtype) {
  std::span<const Formula> table = kInteger;
  if (is_floating(dtype)) table = kFloating;
  if (dtype == DType::kBool) table = kBool;
  for (const Formula& formula : table) {
    if (formula.op == op) return formula;
  }
  fail(Code::kUnimplemented, "this arithmetic is not supported for {}", dtype);
}

// A call of the table's expression, whose definition joins `functions` unless it is there.
std::string call(const Step& step, DType operands, std::string& functions) {
  const Formula& formula = formula_of(step.op, operands);
  const std::string_view type = type_name(operands);
  const std::string aliases =
      text("using T = {0};{1}", type, is_integer(operands) ? text(" using U = u{};", type) : "");
  const std::string function =
      text("namespace on_{0} {{ {1} __device__ inline {2} {3}(T a, T b) {{ return {4}; }} }}\n",
           type, aliases, type_name(step.dtype), formula.name, formula.expression);
  if (functions.find(function) == std::string::npos) functions += function;
  return text("on_{}::{}(t{}, t{})", type, formula.name, step.args[0],
              step.args[step.args[1] < 0 ? 0 : 1]);
}

std::string from_bits(DType dtype, std::string_view bits) {
  return text("bit_cast<{}>(uint{}_t({}))", type_name(dtype), 8 * size_of(dtype), bits);
}

int64_t integer_of(const Step& constant) {
  Tensor value(constant.dtype, {});
  std::memcpy(value.data(), &constant.bits, value.bytes());
  return value.int_at(0);
}

bool has_strides(Reading reading) {
  return reading == Reading::kStrided || reading == Reading::kColumn;
}

bool is_packed(Reading reading) {
  return reading == Reading::kFlat || reading == Reading::kStrided;
}

}  // namespace

MapSource::MapSource(ScalarProgram program)
    : program_(std::move(program)),
      roles_(program_.steps.size(), Role::kUnneeded),
      used_inputs_(program_.inputs.size()) {
  for (const int result : program_.results) roles_[result] = Role::kPlain;
  for (std::size_t i = roles_.size(); i-- > 0;) {
    if (roles_[i] == Role::kUnneeded) continue;
    const Step& step = program_.steps[i];
    if (arithmetic_type(step.dtype) == DType::kInvalid) is_possible_ = false;
    if (step.op == ScalarOp::kInput) used_inputs_[step.args[0]] = true;
    if (!step.is_call()) continue;
    for (const int arg : step.args) {
      if (arg >= 0 && roles_[arg] == Role::kUnneeded) roles_[arg] = Role::kPlain;
    }
    if (step.op >= ScalarOp::kDiv && step.op <= ScalarOp::kPow) note_second_operand(i);
  }
  for (std::size_t i = 0; i < roles_.size(); ++i) {
    if (program_.steps[i].op == ScalarOp::kConstant && roles_[i] == Role::kPlain) {
      constants_.push_back(program_.steps[i].bits);
    }
  }
}

// A constant exponent or integer divisor is written into the text, where it saves much work.
void MapSource::note_second_operand(std::size_t index) {
  const Step& step = program_.steps[index];
  const bool is_power = step.op == ScalarOp::kPow;
  if (!is_power && is_floating(step.dtype)) return;
  int origin = step.args[1];
  if (const Step& cast = program_.steps[origin]; cast.op == ScalarOp::kCast) {
    if (arithmetic_type(program_.steps[cast.args[0]].dtype) == cast.dtype) origin = cast.args[0];
  }
  const Step& operand = program_.steps[origin];
  const bool is_constant = operand.op == ScalarOp::kConstant;
  if (is_constant &&
      (is_floating(step.dtype) || (is_power ? integer_of(operand) >= 0 : operand.bits != 0))) {
    roles_[origin] = Role::kLiteral;
  } else if (is_integer(step.dtype)) {
    roles_[index] = Role::kGuarded;
    guards_.push_back({is_power, operand.op == ScalarOp::kInput ? operand.args[0] : -1});
  }
}

std::string MapSource::fields(const MapLayout& layout) const {
  std::string source = "  int64_t size;\n  Divisor dims[kRank];\n";
  for (std::size_t i = 0; i < layout.inputs.size(); ++i) {
    if (!uses(i)) continue;
    source += text("  const {}* x{};\n", type_name(program_.inputs[i]), i);
    if (has_strides(layout.inputs[i])) source += text("  int64_t strides{}[kRank];\n", i);
  }
  for (std::size_t i = 0; i < program_.results.size(); ++i) {
    source += text("  {}* y{};\n", type_name(program_.steps[program_.results[i]].dtype), i);
  }
  if (!constants_.empty()) source += text("  uint64_t constants[{}];\n", constants_.size());
  if (!guards_.empty()) source += "  unsigned long long* check;\n";
  return source;
}

std::string MapSource::loads(const MapLayout& layout) const {
  std::string source = layout.rank > 1 ? "  const Position position(first, a.dims);\n" : "";
  for (std::size_t i = 0; i < layout.inputs.size(); ++i) {
    if (!uses(i)) continue;
    const Reading reading = layout.inputs[i];
    std::string offset = reading == Reading::kUniform ? "0" : "first";
    if (has_strides(reading)) offset = text("position.offset(a.strides{})", i);
    source += text(is_packed(reading) ? "  const auto x{0} = load(a.x{0} + {1});\n"
                                      : "  const auto x{0} = a.x{0}[{1}];\n",
                   i, offset);
  }
  return source;
}

std::string MapSource::steps(const MapLayout& layout, std::string& functions) const {
  std::string source;
  int constants = 0;
  for (std::size_t i = 0; i < roles_.size(); ++i) {
    if (roles_[i] == Role::kUnneeded) continue;
    const Step& step = program_.steps[i];
    const std::array<int, 3>& args = step.args;
    std::string value;
    if (step.op == ScalarOp::kInput) {
      value = text(is_packed(layout.inputs[args[0]]) ? "x{}.at[i]" : "x{}", args[0]);
    } else if (step.op == ScalarOp::kConstant) {
      value =
          from_bits(step.dtype, roles_[i] == Role::kLiteral ? text("{:#x}U", step.bits)
                                                            : text("a.constants[{}]", constants++));
    } else if (step.op == ScalarOp::kCast) {
      value = text("convert<{}>(t{})", type_name(step.dtype), args[0]);
    } else if (step.op == ScalarOp::kSelect) {
      value = text("t{} ? t{} : t{}", args[0], args[1], args[2]);
    } else {
      value = call(step, program_.steps[args[0]].dtype, functions);
    }
    if (roles_[i] == Role::kGuarded) {
      const std::string is_bad = text(step.op == ScalarOp::kPow ? "t{} < 0" : "t{} == 0", args[1]);
      source += text("    if ({}) refuse(a.check, first + i, t{});\n", is_bad, args[1]);
      value = text("{} ? 0 : {}", is_bad, value);
    }
    source += text("    const {} t{} = {};\n", type_name(step.dtype), i, value);
  }
  return source;
}

// A thread loads all that it needs before it stores, so an output may be an input's memory.
std::string MapSource::kernel_for(const MapLayout& layout) const {
  std::string functions;
  std::string body = steps(layout, functions);
  std::string results;
  std::string stores;
  for (std::size_t i = 0; i < program_.results.size(); ++i) {
    const int result = program_.results[i];
    results += text("  Pack<{}> y{};\n", type_name(program_.steps[result].dtype), i);
    body += text("    y{}.at[i] = t{};\n", i, result);
    stores += text("  store(a.y{0} + first, y{0});\n", i);
  }
  return text(R"({}
using Index = {};
constexpr int kRank = {};
constexpr int kWidth = {};
{}
{}
struct Arguments {{
{}}};

extern "C" __global__ void run(const Arguments a) {{
  const Index first = (Index(blockIdx.x) * {} + threadIdx.x) * kWidth;
  if (first >= Index(a.size)) return;
{}{}#pragma unroll
  for (int i = 0; i < kWidth; ++i) {{
{}  }}
{}}}
)",
              prelude(), layout.has_long_indices ? "int64_t" : "uint32_t", layout.rank,
              layout.width, kernel_text("map"), functions, fields(layout), kMapThreads,
              loads(layout), results, body, stores);
}

}  // namespace flowstone::cuda
