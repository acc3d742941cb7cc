// Arithmetic on two operands that broadcast, and sums of many.

#include "ops/math_support.h"
#include "ops/tensor_list.h"

namespace flowstone::math {
namespace {

void add_gradient(GradientContext& g) {
  if (g.needs(0)) g.set_unbroadcast(0, g.grad());
  if (g.needs(1)) g.set_unbroadcast(1, g.grad());
}

void join_strings(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& y = k.input(1);
  if (x.dtype() != DType::kString) fail(Code::kUnimplemented, "cannot add {} tensors", x.dtype());
  Tensor& z = k.allocate();
  for (int64_t i = 0; i < z.size(); ++i) {
    z.data<std::string>()[i] = x.data<std::string>()[broadcast_source(x.shape(), z.shape(), i)] +
                               y.data<std::string>()[broadcast_source(y.shape(), z.shape(), i)];
  }
}

void sub_gradient(GradientContext& g) {
  if (g.needs(0)) g.set_unbroadcast(0, g.grad());
  if (g.needs(1)) g.set_unbroadcast(1, -g.grad());
}

// Mul and MulNoNan.
void mul_gradient(GradientContext& g) {
  const std::string& times = g.forward().type();
  if (g.needs(0)) g.set_unbroadcast(0, call(times, g.grad(), g.input(1)));
  if (g.needs(1)) g.set_unbroadcast(1, call(times, g.input(0), g.grad()));
}

// Div, RealDiv and DivNoNan.
void div_gradient(GradientContext& g) {
  const std::string& over = g.forward().type();
  if (g.needs(0)) g.set_unbroadcast(0, call(over, g.grad(), g.input(1)));
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * call(over, -g.output(), g.input(1)));
}

void truncate_div_map(MapContext& m) {
  const Expr quotient = m[0] / m[1];
  if (!is_floating(quotient.dtype())) return m.set(quotient);
  m.set(select(quotient < 0, apply(ScalarOp::kCeil, quotient), apply(ScalarOp::kFloor, quotient)));
}

// A remainder is x - y * quotient, and the quotient is piecewise constant.
void remainder_gradient(GradientContext& g) {
  const char* quotient = g.forward().type() == "FloorMod" ? "FloorDiv" : "TruncateDiv";
  if (g.needs(0)) g.set_unbroadcast(0, g.grad());
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * -call(quotient, g.input(0), g.input(1)));
}

// 1 where x is not zero, and 0 where it is.
Term nonzero(Term x) { return cast(call("NotEqual", x, x.like(0)), x.dtype()); }

void xlogy_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term y = g.input(1);
  if (g.needs(0)) g.set_unbroadcast(0, g.grad() * call("Xlogy", nonzero(x), y));
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * call("Xdivy", x, y));
}

void xdivy_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term y = g.input(1);
  if (g.needs(0)) g.set_unbroadcast(0, g.grad() * call("Xdivy", nonzero(x), y));
  if (g.needs(1)) g.set_unbroadcast(1, g.grad() * call("Xdivy", -x, y * y));
}

Term pow_gradient_of_base(GradientContext& g) {
  const Term x = g.input(0);
  const Term y = g.input(1);
  const auto slope_at = [&](Term base) { return g.grad() * y * call("Pow", base, y - 1); };
  const bool is_root = is_root_of_norm(g.forward());
  if (!is_root && !is_power_in_norm(g.forward())) return slope_at(x);
  Term at_origin = call("Equal", x, x.like(0));
  if (!is_root) at_origin = call("LogicalAnd", at_origin, call("Equal", g.grad(), x.like(0)));
  // Replacing the base too keeps 0 * inf out of higher derivatives.
  return zero_where(at_origin, slope_at(choose(at_origin, x.like(1), x)));
}

void pow_gradient(GradientContext& g) {
  const Term x = g.input(0);
  if (g.needs(0)) g.set_unbroadcast(0, pow_gradient_of_base(g));
  if (g.needs(1)) {
    // A base without a real logarithm contributes nothing.
    const Term base = choose(call("Greater", x, x.like(0)), x, x.like(1));
    g.set_unbroadcast(1, g.grad() * g.output() * call("Log", base));
  }
}

void squared_difference_gradient(GradientContext& g) {
  const Term dx = 2 * g.grad() * (g.input(0) - g.input(1));
  if (g.needs(0)) g.set_unbroadcast(0, dx);
  if (g.needs(1)) g.set_unbroadcast(1, -dx);
}

// Maximum and Minimum. A tie goes to x.
void extremum_gradient(GradientContext& g) {
  const char* wins = g.forward().type() == "Maximum" ? "GreaterEqual" : "LessEqual";
  const Term x_wins = call(wins, g.input(0), g.input(1));
  if (g.needs(0)) g.set_unbroadcast(0, zero_unless(x_wins, g.grad()));
  if (g.needs(1)) g.set_unbroadcast(1, zero_where(x_wins, g.grad()));
}

void clip_shape(ShapeContext& c) {
  Shape shape = c.input(0);
  for (const int bound : {1, 2}) {
    if (c.input(bound).rank() > 0) shape = merge(shape, c.input(bound));
  }
  c.set_output(0, shape);
}

void clip_gradient(GradientContext& g) {
  const Term low = g.input(1);
  const Term high = g.input(2);
  const Term below = call("Less", call("Minimum", g.input(0), high), low);
  const Term above = call("Greater", g.input(0), high);
  const Term unless_below = zero_where(below, g.grad());
  if (g.needs(0)) g.set(0, zero_where(above, unless_below));
  if (g.needs(1)) g.set(1, sum_to_shape_of(low, zero_unless(below, g.grad())));
  if (g.needs(2)) g.set(2, sum_to_shape_of(high, zero_unless(above, unless_below)));
}

void add_n_shape(ShapeContext& c) {
  require(c.num_inputs() > 0, "there must be at least one tensor to add");
  same_shapes(c);
}

void accumulate_shape(ShapeContext& c) {
  add_n_shape(c);
  c.set_output(0, merge(c.output(0), c.attr("shape").as_shape()));
}

void add_n_gradient(GradientContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (g.needs(i)) g.set(i, g.incoming());
  }
}

void add_n_map(MapContext& m) {
  Expr sum = m[0];
  for (int i = 1; i < m.num_inputs(); ++i) sum = sum + m[i];
  m.set(sum);
}

void gradient_axes_shape(ShapeContext& c) {
  for (const int i : {0, 1}) {
    c.with_rank(i, 1);
    c.set_output(i, {kUnknown});
  }
}

// For each of two shapes, the axes of their broadcast in which it is 1 or absent.
void gradient_axes_kernel(KernelContext& k) {
  const std::array<Shape, 2> shapes = {k.input(0).to_ints(), k.input(1).to_ints()};
  const int rank = broadcast(shapes[0], shapes[1]).rank();
  for (const int i : {0, 1}) {
    const int absent = rank - shapes[i].rank();
    Dims axes;
    if (shapes[0] != shapes[1]) {
      for (int axis = 0; axis < rank; ++axis) {
        if (axis < absent || shapes[i][axis - absent] == 1) axes.push_back(axis);
      }
    }
    k.set_output(i, Tensor::of_ints(k.output_dtype(i), {static_cast<int64_t>(axes.size())}, axes));
  }
}

const OpDef kOps[] = {
    {.signature = "Add(x: T, y: T) -> (z: T); T: {number, string}",
     .shape = broadcast_shapes,
     .gradient = add_gradient,
     .map = binary_map<ScalarOp::kAdd>,
     .kernel = join_strings},
    {.signature = "AddV2(x: T, y: T) -> (z: T); T: {number, string}",
     .shape = broadcast_shapes,
     .gradient = add_gradient,
     .map = binary_map<ScalarOp::kAdd>,
     .kernel = join_strings},
    {.signature = "Sub(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = sub_gradient,
     .map = binary_map<ScalarOp::kSub>},
    {.signature = "Mul(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = mul_gradient,
     .map = binary_map<ScalarOp::kMul>},
    {.signature = "MulNoNan(x: T, y: T) -> (z: T); T: {floating, complex}",
     .shape = broadcast_shapes,
     .gradient = mul_gradient,
     .map = [](MapContext& m) { m.set(select(equal(m[1], 0), m[1].like(0), m[0] * m[1])); }},

    {.signature = "Div(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = div_gradient,
     .map = binary_map<ScalarOp::kDiv>},
    {.signature = "RealDiv(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = div_gradient,
     .map = binary_map<ScalarOp::kDiv>},
    {.signature = "DivNoNan(x: T, y: T) -> (z: T); T: {floating, complex}",
     .shape = broadcast_shapes,
     .gradient = div_gradient,
     .map = [](MapContext& m) { m.set(select(equal(m[1], 0), m[1].like(0), m[0] / m[1])); }},
    {.signature = "FloorDiv(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kFloorDiv>},
    {.signature = "TruncateDiv(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = truncate_div_map},
    {.signature = "FloorMod(x: T, y: T) -> (z: T); T: real",
     .shape = broadcast_shapes,
     .gradient = remainder_gradient,
     .map = binary_map<ScalarOp::kFloorMod>},
    {.signature = "Mod(x: T, y: T) -> (z: T); T: real",
     .shape = broadcast_shapes,
     .gradient = remainder_gradient,
     .map = binary_map<ScalarOp::kMod>},
    {.signature = "TruncateMod(x: T, y: T) -> (z: T); T: real",
     .shape = broadcast_shapes,
     .gradient = remainder_gradient,
     .map = binary_map<ScalarOp::kMod>},

    {.signature = "Xlogy(x: T, y: T) -> (z: T); T: {floating, complex}",
     .shape = broadcast_shapes,
     .gradient = xlogy_gradient,
     .map = [](MapContext& m) { m.set(select(equal(m[0], 0), m[0].like(0), m[0] * log(m[1]))); }},
    {.signature = "Xdivy(x: T, y: T) -> (z: T); T: {floating, complex}",
     .shape = broadcast_shapes,
     .gradient = xdivy_gradient,
     .map = [](MapContext& m) { m.set(select(equal(m[0], 0), m[0].like(0), m[0] / m[1])); }},
    {.signature = "Pow(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = pow_gradient,
     .map = binary_map<ScalarOp::kPow>},
    {.signature = "SquaredDifference(x: T, y: T) -> (z: T); T: number",
     .shape = broadcast_shapes,
     .gradient = squared_difference_gradient,
     .map = [](MapContext& m) { m.set((m[0] - m[1]) * (m[0] - m[1])); }},
    {.signature = "Maximum(x: T, y: T) -> (z: T); T: real",
     .shape = broadcast_shapes,
     .gradient = extremum_gradient,
     .map = binary_map<ScalarOp::kMax>},
    {.signature = "Minimum(x: T, y: T) -> (z: T); T: real",
     .shape = broadcast_shapes,
     .gradient = extremum_gradient,
     .map = binary_map<ScalarOp::kMin>},
    {.signature = "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T); "
                  "T: number",
     .shape = clip_shape,
     .gradient = clip_gradient,
     .map = [](MapContext& m) { m.set(max(min(m[0], m[2]), m[1])); }},

    {.signature = "AddN(inputs: N * T) -> (sum: T); N: int; T: {number, variant}",
     .shape = add_n_shape,
     .gradient = add_n_gradient,
     .map = add_n_map,
     .kernel = add_lists,
     .runs_on_device = true},
    {.signature = "AccumulateNV2(inputs: N * T) -> (sum: T); N: int; T: number; shape: shape",
     .shape = accumulate_shape,
     .gradient = add_n_gradient,
     .map = add_n_map},
    {.signature = "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T); T: index = int32",
     .shape = gradient_axes_shape,
     .gradient = no_gradient,
     .kernel = gradient_axes_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
