// Algebraic functions of one operand, rounding, and the exponential family.

#include "ops/math_support.h"

namespace flowstone::math {
namespace {

void round_map(MapContext& m) {
  m.set(is_integer(m[0].dtype()) ? m[0] : apply(ScalarOp::kRound, m[0]));
}

void reciprocal_map(MapContext& m) { m.set(1 / m[0]); }
void reciprocal_grad_map(MapContext& m) { m.set(-m[1] * (m[0] * m[0])); }

void reciprocal_gradient(GradientContext& g) {
  g.set(0, call("ReciprocalGrad", g.output(), g.grad()));
}

void sqrt_gradient(GradientContext& g) {
  const Term y = g.output();
  if (!is_root_of_norm(g.forward())) return g.set(0, call("SqrtGrad", y, g.grad()));
  const Term at_origin = call("Equal", y, y.like(0));
  g.set(0, zero_where(at_origin, call("SqrtGrad", choose(at_origin, y.like(1), y), g.grad())));
}

// An op FGrad(y, dy) is dy * slope(y). `slope_by_y` gives the slope's derivative.
void grad_op_gradient(GradientContext& g, Term (*slope_by_y)(Term y)) {
  if (g.needs(0)) g.set(0, g.grad() * g.input(1) * slope_by_y(g.input(0)));
  if (g.needs(1)) g.set(1, call(g.forward().type(), g.input(0), g.grad()));
}

void reciprocal_grad_gradient(GradientContext& g) {
  grad_op_gradient(g, [](Term y) { return -2 * y; });
}

const OpDef kOps[] = {
    {.signature = "Neg(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, -g.grad()); },
     .map = unary_map<ScalarOp::kNeg>},
    {.signature = "Abs(x: T) -> (y: T); T: real",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Sign", g.input(0))); },
     .map = unary_map<ScalarOp::kAbs>},
    {.signature = "Sign(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, zeros_like(g.input(0))); },
     .map = unary_map<ScalarOp::kSign>},
    {.signature = "Square(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * (2 * g.input(0))); },
     .map = [](MapContext& m) { m.set(m[0] * m[0]); }},
    {.signature = "Sqrt(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = sqrt_gradient,
     .map = unary_map<ScalarOp::kSqrt>},
    {.signature = "Rsqrt(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, call("RsqrtGrad", g.output(), g.grad())); },
     .map = [](MapContext& m) { m.set(1 / sqrt(m[0])); }},
    {.signature = "Reciprocal(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = reciprocal_gradient,
     .map = reciprocal_map},
    {.signature = "Inv(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = reciprocal_gradient,
     .map = reciprocal_map},

    {.signature = "Floor(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = unary_map<ScalarOp::kFloor>},
    {.signature = "Ceil(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = unary_map<ScalarOp::kCeil>},
    {.signature = "Round(x: T) -> (y: T); T: number",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = round_map},
    {.signature = "Rint(x: T) -> (y: T); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = round_map},

    {.signature = "Exp(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * g.output()); },
     .map = unary_map<ScalarOp::kExp>},
    {.signature = "Expm1(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Exp", g.input(0))); },
     .map = unary_map<ScalarOp::kExpm1>},
    {.signature = "Log(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / g.input(0)); },
     .map = unary_map<ScalarOp::kLog>},
    {.signature = "Log1p(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / (1 + g.input(0))); },
     .map = unary_map<ScalarOp::kLog1p>},
    {.signature = "Tanh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, call("TanhGrad", g.output(), g.grad())); },
     .map = unary_map<ScalarOp::kTanh>},
    {.signature = "Sigmoid(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, call("SigmoidGrad", g.output(), g.grad())); },
     .map = unary_map<ScalarOp::kSigmoid>},

    {.signature = "ReciprocalGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient = reciprocal_grad_gradient,
     .map = reciprocal_grad_map},
    {.signature = "InvGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient = reciprocal_grad_gradient,
     .map = reciprocal_grad_map},
    {.signature = "SqrtGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient =
         [](GradientContext& g) { grad_op_gradient(g, [](Term y) { return -0.5 / (y * y); }); },
     .map = [](MapContext& m) { m.set(0.5 * m[1] / m[0]); }},
    {.signature = "RsqrtGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient =
         [](GradientContext& g) { grad_op_gradient(g, [](Term y) { return -1.5 * (y * y); }); },
     .map = [](MapContext& m) { m.set(-0.5 * (m[1] * m[0]) * (m[0] * m[0])); }},
    {.signature = "TanhGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient = [](GradientContext& g) { grad_op_gradient(g, [](Term y) { return -2 * y; }); },
     .map = [](MapContext& m) { m.set(m[1] * (1 - m[0] * m[0])); }},
    {.signature = "SigmoidGrad(y: T, dy: T) -> (z: T); T: {floating, complex}",
     .shape = same_shapes,
     .gradient = [](GradientContext& g) { grad_op_gradient(g, [](Term y) { return 1 - 2 * y; }); },
     .map = [](MapContext& m) { m.set(m[1] * m[0] * (1 - m[0])); }},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
