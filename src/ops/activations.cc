#include "ops/common.h"

namespace flowstone {
namespace {

// From Klambauer et al., "Self-Normalizing Neural Networks".
constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluDepth = kSeluScale * 1.6732632423543772;

Expr expm1(Expr x) { return apply(ScalarOp::kExpm1, x); }
Expr zero_unless(Expr condition, Expr x) { return select(condition, x, x.like(0)); }
Expr leak(MapContext& m, Expr x, Expr features) {
  return select(features > 0, x, x * m.attr("alpha").as_float());
}

// Every XGrad op multiplies its first input by the slope that its second one gives.
Term scaled_by_slope(GradientContext& g, Term gradient, Term at) {
  std::string type = g.forward().type();
  if (!type.ends_with("Grad")) type += "Grad";
  return g.op(type, {gradient, at}, type == "LeakyReluGrad" ? g.attrs({"alpha"}) : Attrs());
}

void slope_at_input(GradientContext& g) { g.set(0, scaled_by_slope(g, g.grad(), g.input(0))); }
// Preferred where the output tells the slope, as the input can then be dropped or fused away.
void slope_at_output(GradientContext& g) { g.set(0, scaled_by_slope(g, g.grad(), g.output())); }

// The gradient of an XGrad op. `of_slope` gives that of its second input.
template <Term (*kOfSlope)(GradientContext&)>
void second_order(GradientContext& g) {
  if (g.needs(0)) g.set(0, scaled_by_slope(g, g.grad(), g.input(1)));
  if (g.needs(1)) g.set(1, kOfSlope(g));
}

Term straight(GradientContext& g) { return zeros_like(g.input(1)); }

// Below zero the slope is the output plus a constant.
Term exponential(GradientContext& g) {
  const Term y = g.input(1);
  return select(g.op("Less", {y, y.like(0)}), g.grad() * g.input(0), zeros_like(y));
}

Term softplus_curve(GradientContext& g) {
  return g.grad() * g.output() * g.op("Sigmoid", {-g.input(1)});
}

Term softsign_curve(GradientContext& g) {
  const Term x = g.input(1);
  return -2 * g.grad() * g.output() * g.op("Sign", {x}) / (1 + g.op("Abs", {x}));
}

const OpDef kOps[] = {
    {.signature = "Relu(features: T) -> (activations: T); T: real",
     .shape = shape_of_input,
     .gradient = slope_at_output,
     .map = [](MapContext& m) { m.set(max(m[0], 0)); }},
    {.signature = "ReluGrad(gradients: T, features: T) -> (backprops: T); T: real",
     .shape = same_shapes,
     .gradient = second_order<straight>,
     .map = [](MapContext& m) { m.set(zero_unless(m[1] > 0, m[0])); }},
    {.signature = "Relu6(features: T) -> (activations: T); T: real",
     .shape = shape_of_input,
     .gradient = slope_at_output,
     .map = [](MapContext& m) { m.set(min(max(m[0], 0), 6)); }},
    {.signature = "Relu6Grad(gradients: T, features: T) -> (backprops: T); T: real",
     .shape = same_shapes,
     .gradient = second_order<straight>,
     .map = [](MapContext& m) { m.set(zero_unless((m[1] > 0) & (m[1] < 6), m[0])); }},
    {.signature = "LeakyRelu(features: T) -> (activations: T); alpha: float = 0.2; "
                  "T: floating = float32",
     .shape = shape_of_input,
     .gradient = slope_at_input,
     .map = [](MapContext& m) { m.set(leak(m, m[0], m[0])); }},
    {.signature = "LeakyReluGrad(gradients: T, features: T) -> (backprops: T); "
                  "alpha: float = 0.2; T: floating = float32",
     .shape = same_shapes,
     .gradient = second_order<straight>,
     .map = [](MapContext& m) { m.set(leak(m, m[0], m[1])); }},
    {.signature = "Elu(features: T) -> (activations: T); T: floating",
     .shape = shape_of_input,
     .gradient = slope_at_output,
     .map = [](MapContext& m) { m.set(select(m[0] < 0, expm1(m[0]), m[0])); }},
    {.signature = "EluGrad(gradients: T, outputs: T) -> (backprops: T); T: floating",
     .shape = same_shapes,
     .gradient = second_order<exponential>,
     .map = [](MapContext& m) { m.set(select(m[1] < 0, m[0] * (m[1] + 1), m[0])); }},
    {.signature = "Selu(features: T) -> (activations: T); T: floating",
     .shape = shape_of_input,
     .gradient = slope_at_output,
     .map =
         [](MapContext& m) {
           m.set(select(m[0] < 0, kSeluDepth * expm1(m[0]), kSeluScale * m[0]));
         }},
    {.signature = "SeluGrad(gradients: T, outputs: T) -> (backprops: T); T: floating",
     .shape = same_shapes,
     .gradient = second_order<exponential>,
     .map =
         [](MapContext& m) {
           m.set(m[0] * select(m[1] < 0, m[1] + kSeluDepth, m[1].like(kSeluScale)));
         }},
    {.signature = "Softplus(features: T) -> (activations: T); T: floating",
     .shape = shape_of_input,
     .gradient = slope_at_input,
     .map = [](MapContext& m) { m.set(max(m[0], 0) + apply(ScalarOp::kLog1p, exp(-abs(m[0])))); }},
    {.signature = "SoftplusGrad(gradients: T, features: T) -> (backprops: T); T: floating",
     .shape = same_shapes,
     .gradient = second_order<softplus_curve>,
     .map = [](MapContext& m) { m.set(m[0] * apply(ScalarOp::kSigmoid, m[1])); }},
    {.signature = "Softsign(features: T) -> (activations: T); T: floating",
     .shape = shape_of_input,
     .gradient = slope_at_input,
     .map = [](MapContext& m) { m.set(m[0] / (1 + abs(m[0]))); }},
    {.signature = "SoftsignGrad(gradients: T, features: T) -> (backprops: T); T: floating",
     .shape = same_shapes,
     .gradient = second_order<softsign_curve>,
     .map = [](MapContext& m) { m.set(m[0] / ((1 + abs(m[1])) * (1 + abs(m[1])))); }},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
