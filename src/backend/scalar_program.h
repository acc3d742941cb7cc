#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace flowstone {

// Operands and result have one type of float32, float64, int32, int64 or bool, except that a
// comparison gives bool, kSelect takes a bool first, and kCast joins any two real or bool types.
// Floating results follow IEEE 754 for zeros, infinities and NaN. Integers wrap around.
enum class ScalarOp : std::uint8_t {
  kInput,
  kConstant,
  kCast,
  // Any number.
  kNeg,
  kAbs,
  kSign,
  kAdd,
  kSub,
  kMul,
  kMin,
  kMax,  // NaN if either operand is
  kDiv,
  kMod,  // integers truncate as in C, and a zero divisor is an InvalidArgument
  kFloorDiv,
  kFloorMod,
  kPow,  // a negative integer exponent is an InvalidArgument
  kLess,
  kLessEqual,
  // Floating only.
  kFloor,
  kCeil,
  kRound,  // ties to even
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kSigmoid,
  kErf,
  kErfc,
  kLgamma,
  kDigamma,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kAtan2,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // Bitwise on integers, logical on bool.
  kNot,
  kAnd,
  kOr,
  kXor,
  // Any type.
  kEqual,
  kNotEqual,
  kSelect,
};

// What a map computes for each element: steps that use earlier steps.
struct ScalarProgram {
  struct Step {
    ScalarOp op;
    DType dtype;                             // of the result
    std::array<int, 3> args = {-1, -1, -1};  // for kInput, args[0] is the input's position
    std::uint64_t bits = 0;                  // a kConstant's bytes, as they lie in memory

    bool is_call() const { return op != ScalarOp::kInput && op != ScalarOp::kConstant; }
    bool operator==(const Step&) const = default;
  };

  std::vector<DType> inputs;
  std::vector<Step> steps;
  std::vector<int> results;  // the step behind each output

  std::string to_string() const;
};

// A step of a program under construction. Operators append steps, reusing equal ones. A type
// without arithmetic of its own (float16, uint8, ...) is widened and narrowed around each step.
// What a type cannot do throws Unimplemented.
class Expr {
 public:
  Expr() = default;
  static Expr input(ScalarProgram& program, DType dtype);
  static Expr constant(ScalarProgram& program, const Tensor& one_element);

  DType dtype() const { return program_->steps[step_].dtype; }
  // A constant of this expression's type.
  Expr like(double value) const;
  // Makes this the program's next output.
  void emit() const { program_->results.push_back(step_); }

  friend Expr cast(Expr x, DType dtype);
  friend Expr apply(ScalarOp op, Expr a, Expr b, Expr c);

 private:
  Expr(ScalarProgram* program, int step) : program_(program), step_(step) {}

  ScalarProgram* program_ = nullptr;
  int step_ = -1;
};

Expr cast(Expr x, DType dtype);
Expr apply(ScalarOp op, Expr a, Expr b = {}, Expr c = {});

#define FLOWSTONE_BINARY(function, result)                                  \
  inline Expr function(Expr a, Expr b) { return result; }                   \
  inline Expr function(Expr a, double b) { return function(a, a.like(b)); } \
  inline Expr function(double a, Expr b) { return function(b.like(a), b); }
FLOWSTONE_BINARY(operator+, apply(ScalarOp::kAdd, a, b))
FLOWSTONE_BINARY(operator-, apply(ScalarOp::kSub, a, b))
FLOWSTONE_BINARY(operator*, apply(ScalarOp::kMul, a, b))
FLOWSTONE_BINARY(operator/, apply(ScalarOp::kDiv, a, b))
FLOWSTONE_BINARY(operator<, apply(ScalarOp::kLess, a, b))
FLOWSTONE_BINARY(operator<=, apply(ScalarOp::kLessEqual, a, b))
FLOWSTONE_BINARY(operator>, apply(ScalarOp::kLess, b, a))
FLOWSTONE_BINARY(operator>=, apply(ScalarOp::kLessEqual, b, a))
FLOWSTONE_BINARY(equal, apply(ScalarOp::kEqual, a, b))
FLOWSTONE_BINARY(not_equal, apply(ScalarOp::kNotEqual, a, b))
FLOWSTONE_BINARY(min, apply(ScalarOp::kMin, a, b))
FLOWSTONE_BINARY(max, apply(ScalarOp::kMax, a, b))
FLOWSTONE_BINARY(pow, apply(ScalarOp::kPow, a, b))
#undef FLOWSTONE_BINARY

inline Expr operator&(Expr a, Expr b) { return apply(ScalarOp::kAnd, a, b); }
inline Expr operator|(Expr a, Expr b) { return apply(ScalarOp::kOr, a, b); }
inline Expr operator~(Expr x) { return apply(ScalarOp::kNot, x); }
inline Expr operator-(Expr x) { return apply(ScalarOp::kNeg, x); }
inline Expr abs(Expr x) { return apply(ScalarOp::kAbs, x); }
inline Expr sign(Expr x) { return apply(ScalarOp::kSign, x); }
inline Expr sqrt(Expr x) { return apply(ScalarOp::kSqrt, x); }
inline Expr exp(Expr x) { return apply(ScalarOp::kExp, x); }
inline Expr log(Expr x) { return apply(ScalarOp::kLog, x); }
inline Expr select(Expr condition, Expr a, Expr b) {
  return apply(ScalarOp::kSelect, condition, a, b);
}

}  // namespace flowstone
