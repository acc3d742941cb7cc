#include "backend/cpu/widen.h"

#include "backend/arithmetic_type.h"

namespace flowstone::cpu {

DType combining_type(Combine how, DType dtype) {
  const bool orders = how == Combine::kMin || how == Combine::kMax;
  const bool divides = how == Combine::kMean || how == Combine::kDiv;
  const DType wide = arithmetic_type(dtype);
  if (wide == DType::kInvalid || (dtype == DType::kBool && !orders) ||
      (dtype == DType::kUInt64 && (orders || divides))) {
    fail(Code::kUnimplemented, "this arithmetic is not supported for {}", dtype);
  }
  // The sum behind a mean must not wrap around.
  return how == Combine::kMean && wide == DType::kInt32 ? DType::kInt64 : wide;
}

ScalarOp scalar_op(Combine how, DType dtype) {
  switch (how) {
    case Combine::kSum:
      return ScalarOp::kAdd;
    case Combine::kSub:
      return ScalarOp::kSub;
    case Combine::kProd:
      return ScalarOp::kMul;
    case Combine::kDiv:
      return ScalarOp::kDiv;
    case Combine::kMin:
      return dtype == DType::kBool ? ScalarOp::kAnd : ScalarOp::kMin;
    case Combine::kMax:
      return dtype == DType::kBool ? ScalarOp::kOr : ScalarOp::kMax;
    default:
      fail(Code::kInternal, "a scatter cannot take means");
  }
}

Tensor cast_to(DType dtype, const Tensor& x) {
  if (x.dtype() == dtype) return x;
  Tensor result(dtype, x.shape());
  cast_into(x, result);
  return result;
}

void cast_into(const Tensor& from, Tensor& to) {
  ScalarProgram program;
  cast(Expr::input(program, from.dtype()), to.dtype()).emit();
  const Tensor alike = from.reshaped(to.shape());
  cpu_backend().compile(program)->run(std::array{&alike}, std::array{&to});
}

}  // namespace flowstone::cpu
