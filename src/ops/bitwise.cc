// Operations on the bits of integers.

#include "ops/math_support.h"

namespace flowstone {
namespace {

using math::binary_map;

// Shifts work on the bits in an int64. The amount is held within the width of the type.
Expr shift_amount(MapContext& m) {
  const auto most = static_cast<double>(8 * size_of(m[1].dtype()) - 1);
  const Expr amount = cast(m[1], DType::kInt64);
  return select(amount < 0, amount.like(is_unsigned(m[1].dtype()) ? most : 0), min(amount, most));
}

void left_shift_map(MapContext& m) {
  m.set(cast(cast(m[0], DType::kInt64) * pow(2, shift_amount(m)), m[0].dtype()));
}

// The first bit is shifted alone: 2^63 is no divisor, and a uint64 must lose its sign.
void right_shift_map(MapContext& m) {
  const Expr x = cast(m[0], DType::kInt64);
  const Expr amount = shift_amount(m);
  Expr half = apply(ScalarOp::kFloorDiv, x, x.like(2));
  if (is_unsigned(m[0].dtype())) half = half & ~x.like(-0x1p63);
  const Expr shifted = apply(ScalarOp::kFloorDiv, half, pow(2, max(amount - 1, 0)));
  m.set(cast(select(equal(amount, 0), x, shifted), m[0].dtype()));
}

constexpr OpDef on_pairs(std::string_view signature, void (*map)(MapContext&)) {
  return {.signature = signature, .shape = broadcast_shapes, .gradient = no_gradient, .map = map};
}

const OpDef kOps[] = {
    on_pairs("BitwiseAnd(x: T, y: T) -> (z: T); T: integer", binary_map<ScalarOp::kAnd>),
    on_pairs("BitwiseOr(x: T, y: T) -> (z: T); T: integer", binary_map<ScalarOp::kOr>),
    on_pairs("BitwiseXor(x: T, y: T) -> (z: T); T: integer", binary_map<ScalarOp::kXor>),
    on_pairs("LeftShift(x: T, y: T) -> (z: T); T: integer", left_shift_map),
    on_pairs("RightShift(x: T, y: T) -> (z: T); T: integer", right_shift_map),
    {.signature = "Invert(x: T) -> (y: T); T: integer",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = math::unary_map<ScalarOp::kNot>},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
