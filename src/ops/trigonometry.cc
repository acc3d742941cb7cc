// Circular and hyperbolic functions and their inverses. Tanh is with the activations in unary.cc.

#include "ops/math_support.h"

namespace flowstone::math {
namespace {

Term square(Term x) { return call("Square", x); }

void atan2_gradient(GradientContext& g) {
  const Term y = g.input(0);
  const Term x = g.input(1);
  const Term scaled = g.grad() / (square(x) + square(y));
  if (g.needs(0)) g.set_unbroadcast(0, x * scaled);
  if (g.needs(1)) g.set_unbroadcast(1, -y * scaled);
}

const OpDef kOps[] = {
    {.signature = "Sin(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Cos", g.input(0))); },
     .map = unary_map<ScalarOp::kSin>},
    {.signature = "Cos(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, -g.grad() * call("Sin", g.input(0))); },
     .map = unary_map<ScalarOp::kCos>},
    {.signature = "Tan(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / square(call("Cos", g.input(0)))); },
     .map = unary_map<ScalarOp::kTan>},
    {.signature = "Asin(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient =
         [](GradientContext& g) { g.set(0, g.grad() / call("Sqrt", 1 - square(g.input(0)))); },
     .map = unary_map<ScalarOp::kAsin>},
    {.signature = "Acos(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient =
         [](GradientContext& g) { g.set(0, -g.grad() / call("Sqrt", 1 - square(g.input(0)))); },
     .map = unary_map<ScalarOp::kAcos>},
    {.signature = "Atan(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / (1 + square(g.input(0)))); },
     .map = unary_map<ScalarOp::kAtan>},
    {.signature = "Sinh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Cosh", g.input(0))); },
     .map = unary_map<ScalarOp::kSinh>},
    {.signature = "Cosh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() * call("Sinh", g.input(0))); },
     .map = unary_map<ScalarOp::kCosh>},
    {.signature = "Asinh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / call("Cosh", g.output())); },
     .map = unary_map<ScalarOp::kAsinh>},
    {.signature = "Acosh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / call("Sinh", g.output())); },
     .map = unary_map<ScalarOp::kAcosh>},
    {.signature = "Atanh(x: T) -> (y: T); T: {floating, complex}",
     .shape = shape_of_input,
     .gradient = [](GradientContext& g) { g.set(0, g.grad() / (1 - square(g.input(0)))); },
     .map = unary_map<ScalarOp::kAtanh>},
    {.signature = "Atan2(y: T, x: T) -> (z: T); T: floating",
     .shape = broadcast_shapes,
     .gradient = atan2_gradient,
     .map = binary_map<ScalarOp::kAtan2>},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
