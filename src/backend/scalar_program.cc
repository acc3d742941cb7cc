#include "backend/scalar_program.h"

#include <algorithm>
#include <cstring>

#include "backend/arithmetic_type.h"

namespace flowstone {
namespace {

using Step = ScalarProgram::Step;

constexpr std::string_view kNames[] = {
    "input", "constant",   "cast",  "neg",     "abs",   "sign",      "add",       "sub",
    "mul",   "min",        "max",   "div",     "mod",   "floor_div", "floor_mod", "pow",
    "less",  "less_equal", "floor", "ceil",    "round", "sqrt",      "exp",       "expm1",
    "log",   "log1p",      "tanh",  "sigmoid", "erf",   "erfc",      "lgamma",    "digamma",
    "sin",   "cos",        "tan",   "asin",    "acos",  "atan",      "atan2",     "sinh",
    "cosh",  "asinh",      "acosh", "atanh",   "not",   "and",       "or",        "xor",
    "equal", "not_equal",  "select"};
static_assert(std::size(kNames) == static_cast<std::size_t>(ScalarOp::kSelect) + 1);

std::string_view name_of(ScalarOp op) { return kNames[static_cast<int>(op)]; }

int operand_count(ScalarOp op) {
  if (op == ScalarOp::kSelect) return 3;
  const bool arithmetic = op >= ScalarOp::kAdd && op <= ScalarOp::kLessEqual;
  return arithmetic || op == ScalarOp::kAtan2 || op >= ScalarOp::kAnd ? 2 : 1;
}

bool is_comparison(ScalarOp op) {
  return op == ScalarOp::kLess || op == ScalarOp::kLessEqual || op == ScalarOp::kEqual ||
         op == ScalarOp::kNotEqual;
}

bool is_defined(ScalarOp op, DType dtype) {
  if (op < ScalarOp::kNeg || arithmetic_type(dtype) == DType::kInvalid) return false;
  if (op >= ScalarOp::kEqual) return true;
  if (op >= ScalarOp::kNot) return !is_floating(dtype);
  if (op >= ScalarOp::kFloor) return is_floating(dtype);
  if (dtype == DType::kUInt64) return op >= ScalarOp::kAdd && op <= ScalarOp::kMul;
  return dtype != DType::kBool;
}

// The type through which casts from and to `dtype` pass, so that back ends need few conversions.
DType cast_hub(DType dtype) { return dtype == DType::kUInt64 ? dtype : arithmetic_type(dtype); }

int find_or_append(ScalarProgram& program, const Step& step) {
  // An equal step can only come after the last operand, which is usually recent.
  const int first = *std::max_element(step.args.begin(), step.args.end()) + 1;
  const int count = static_cast<int>(program.steps.size());
  for (int i = first; i < count; ++i) {
    if (program.steps[i] == step) return i;
  }
  program.steps.push_back(step);
  return count;
}

std::string describe(const Step& step) {
  if (step.op == ScalarOp::kInput) return text("input {}", step.args[0]);
  if (step.op == ScalarOp::kConstant) {
    Tensor value(step.dtype, {});
    std::memcpy(value.data(), &step.bits, value.bytes());
    return value.summarize(1);
  }
  std::string operands;
  for (const int arg : step.args) {
    if (arg >= 0) operands += text("{}t{}", operands.empty() ? "" : ", ", arg);
  }
  return text("{}({})", name_of(step.op), operands);
}

}  // namespace

std::string ScalarProgram::to_string() const {
  std::string result;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    result += text("t{}: {} = {}; ", i, steps[i].dtype, describe(steps[i]));
  }
  result += "return";
  for (std::size_t i = 0; i < results.size(); ++i) {
    result += text("{} t{}", i == 0 ? "" : ",", results[i]);
  }
  return result;
}

Expr Expr::input(ScalarProgram& program, DType dtype) {
  program.steps.push_back(
      {ScalarOp::kInput, dtype, {static_cast<int>(program.inputs.size()), -1, -1}});
  program.inputs.push_back(dtype);
  return {&program, static_cast<int>(program.steps.size()) - 1};
}

Expr Expr::constant(ScalarProgram& program, const Tensor& one_element) {
  Step step = {ScalarOp::kConstant, one_element.dtype()};
  if (arithmetic_type(step.dtype) == DType::kInvalid) {
    fail(Code::kUnimplemented, "arithmetic on {} is not supported", step.dtype);
  }
  require(one_element.size() == 1, "a constant needs one element, not shape {}",
          one_element.shape());
  std::memcpy(&step.bits, one_element.data(), one_element.bytes());
  return {&program, find_or_append(program, step)};
}

Expr Expr::like(double value) const {
  if (arithmetic_type(dtype()) == DType::kInvalid) {
    fail(Code::kUnimplemented, "arithmetic on {} is not supported", dtype());
  }
  return constant(*program_, Tensor::scalar(dtype(), value));
}

Expr cast(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (cast_hub(x.dtype()) == DType::kInvalid || cast_hub(dtype) == DType::kInvalid) {
    fail(Code::kUnimplemented, "a cast from {} to {} is not supported", x.dtype(), dtype);
  }
  for (const DType next : {cast_hub(x.dtype()), cast_hub(dtype), dtype}) {
    if (next == x.dtype()) continue;
    x.step_ = find_or_append(*x.program_, {ScalarOp::kCast, next, {x.step_, -1, -1}});
  }
  return x;
}

Expr apply(ScalarOp op, Expr a, Expr b, Expr c) {
  const std::array<Expr, 3> operands = {a, b, c};
  const int count = operand_count(op);
  for (int i = 0; i < 3; ++i) {
    if (a.program_ == nullptr || operands[i].program_ != (i < count ? a.program_ : nullptr)) {
      fail(Code::kInternal, "{} takes {} operands of one program", name_of(op), count);
    }
  }
  const DType dtype = operands[count - 1].dtype();
  if (!is_defined(op, dtype)) {
    fail(Code::kUnimplemented, "{} is not supported for {}", name_of(op), dtype);
  }
  Step step = {op, is_comparison(op) ? DType::kBool : arithmetic_type(dtype)};
  for (int i = 0; i < count; ++i) {
    const DType expected = op == ScalarOp::kSelect && i == 0 ? DType::kBool : dtype;
    require(operands[i].dtype() == expected, "operand {} of {} must be {}, not {}", i, name_of(op),
            expected, operands[i].dtype());
    step.args[i] = cast(operands[i], arithmetic_type(expected)).step_;
  }
  const Expr result(a.program_, find_or_append(*a.program_, step));
  return is_comparison(op) ? result : cast(result, dtype);
}

}  // namespace flowstone
