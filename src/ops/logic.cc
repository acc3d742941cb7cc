// Comparisons, logic, tests for special values, and selection.

#include <cmath>

#include "graph/expansion.h"
#include "ops/math_support.h"

namespace flowstone::math {
namespace {

template <bool kWhenEqual>
void compare_strings(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& y = k.input(1);
  if (x.dtype() != DType::kString) {
    fail(Code::kUnimplemented, "cannot compare {} tensors", x.dtype());
  }
  Tensor& z = k.allocate();
  for (int64_t i = 0; i < z.size(); ++i) {
    const bool is_equal = x.data<std::string>()[broadcast_source(x.shape(), z.shape(), i)] ==
                          y.data<std::string>()[broadcast_source(y.shape(), z.shape(), i)];
    z.data<bool>()[i] = is_equal == kWhenEqual;
  }
}

void approximate_equal_map(MapContext& m) {
  m.set(abs(m[0] - m[1]) < m.attr("tolerance").as_float());
}

void check_numerics_kernel(KernelContext& k) {
  const Tensor x = k.input(0).reshaped({k.input(0).size()});
  const auto any = [&](const Tensor& flags) {
    return k.reduced(Combine::kMax, flags, {0}).int_at(0) != 0;
  };
  if (any(k.map([](Expr v) { return ~(abs(v) < INFINITY); }, x))) {
    const bool has_inf = any(k.map([](Expr v) { return equal(abs(v), INFINITY); }, x));
    const bool has_nan = any(k.map([](Expr v) { return not_equal(v, v); }, x));
    fail(Code::kInvalidArgument, "{} : Tensor had {}{}{} values", k.attr("message").as_string(),
         has_inf ? "Inf" : "", has_inf && has_nan ? " and " : "", has_nan ? "NaN" : "");
  }
  k.set_output(0, k.input(0));
}

void check_numerics_gradient(GradientContext& g) {
  const std::string message = "in the gradient of: " + g.attr("message").as_string();
  g.set(0, g.op("CheckNumerics", {g.grad()}, {{"message", message}}));
}

// Select's condition is a scalar, a vector that picks rows, or shaped like the branches.
void select_shape(ShapeContext& c) {
  const Shape& condition = c.input(0);
  Shape shape = merge(c.input(1), c.input(2));
  if (condition.rank() == 1 && shape.rank() > 1) {
    shape[0] = merge_dim(shape[0], condition[0]);
  } else if (condition.rank() > 0 && shape.has_rank()) {
    shape = merge(shape, condition);
  }
  c.set_output(0, shape);
}

bool select_broadcasts(const ShapeContext& c) {
  const bool may_pick_rows = (c.input(0).rank() == 1 || !c.input(0).has_rank()) &&
                             (c.output(0).rank() > 1 || !c.output(0).has_rank());
  return is_computable(c.dtype(1)) && !may_pick_rows;
}

// A condition that picks whole rows, as dynamic_rnn's does, broadcasts once it is a column.
void expand_select(Expansion& e) {
  const Shape rows = e.shape(e.input(0));
  const Shape shape = e.shape(e.input(1));
  if (rows.rank() != 1 || !rows.is_known() || shape.rank() < 2 || !shape.is_known() ||
      shape != e.shape(e.input(2)) || !is_computable(e.node().outputs[0].dtype)) {
    return;
  }
  Dims column(shape.rank(), 1);
  column[0] = rows[0];
  const auto sizes = e.constant(Tensor::of_ints(DType::kInt64, {shape.rank()}, column));
  e.set_outputs({e.op("SelectV2", {e.op("Reshape", {e.input(0), sizes}), e.input(1), e.input(2)})});
}

void select_map(MapContext& m) { m.set(select(m[0], m[1], m[2])); }

// Of strings and the like, which no map can hold.
Tensor select_on_host(const Tensor& condition, const Tensor& a, const Tensor& b,
                      const Shape& shape) {
  Tensor out(a.dtype(), shape);
  const std::size_t width = size_of(out.dtype());
  for (int64_t i = 0; i < out.size(); ++i) {
    const Tensor& branch =
        condition.data<bool>()[broadcast_source(condition.shape(), shape, i)] ? a : b;
    const int64_t source = broadcast_source(branch.shape(), shape, i);
    copy_elements(out.dtype(), branch.data() + source * width, out.data() + i * width, 1);
  }
  return out;
}

void select_into_output(KernelContext& k, const Tensor& condition) {
  if (is_computable(k.output_dtype())) {
    k.map_into(
        {&k.allocate()}, [](Expr c, Expr a, Expr b) { return select(c, a, b); }, condition,
        k.input(1), k.input(2));
  } else {
    k.set_output(0, select_on_host(condition.on_host(), k.input(1).on_host(), k.input(2).on_host(),
                                   k.output_shape()));
  }
}

void select_kernel(KernelContext& k) {
  Dims leading = k.input(0).shape().dims();
  leading.resize(k.output_shape().rank(), 1);
  select_into_output(k, k.input(0).reshaped(leading));
}

void select_gradient(GradientContext& g) {
  const Term condition = g.input(0);
  const Term dy = g.grad();
  const int rank = condition.shape().rank();
  if (rank == 0 || rank > 1 || g.output().shape().rank() == 1) {
    if (g.needs(1)) g.set(1, zero_unless(condition, dy));
    if (g.needs(2)) g.set(2, zero_where(condition, dy));
    return;
  }
  const Term zeros = zeros_like(dy);
  if (g.needs(1)) g.set(1, call("Select", condition, dy, zeros));
  if (g.needs(2)) g.set(2, call("Select", condition, zeros, dy));
}

void select_v2_shape(ShapeContext& c) {
  c.set_output(0, broadcast(c.input(0), broadcast(c.input(1), c.input(2))));
}

void select_v2_gradient(GradientContext& g) {
  if (g.needs(1)) g.set(1, sum_to_shape_of(g.input(1), zero_unless(g.input(0), g.grad())));
  if (g.needs(2)) g.set(2, sum_to_shape_of(g.input(2), zero_where(g.input(0), g.grad())));
}

const OpDef kOps[] = {
    {.signature = "Less(x: T, y: T) -> (z: bool); T: real",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kLess>},
    {.signature = "LessEqual(x: T, y: T) -> (z: bool); T: real",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kLessEqual>},
    {.signature = "Greater(x: T, y: T) -> (z: bool); T: real",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = [](MapContext& m) { m.set(m[0] > m[1]); }},
    {.signature = "GreaterEqual(x: T, y: T) -> (z: bool); T: real",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = [](MapContext& m) { m.set(m[0] >= m[1]); }},
    {.signature = "Equal(x: T, y: T) -> (z: bool); T: {number, bool, string}",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kEqual>,
     .kernel = compare_strings<true>},
    {.signature = "NotEqual(x: T, y: T) -> (z: bool); T: {number, bool, string}",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kNotEqual>,
     .kernel = compare_strings<false>},
    {.signature = "ApproximateEqual(x: T, y: T) -> (z: bool); T: number; "
                  "tolerance: float = 0.00001",
     .shape = same_shapes,
     .gradient = no_gradient,
     .map = approximate_equal_map},

    {.signature = "LogicalAnd(x: bool, y: bool) -> (z: bool)",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kAnd>},
    {.signature = "LogicalOr(x: bool, y: bool) -> (z: bool)",
     .shape = broadcast_shapes,
     .gradient = no_gradient,
     .map = binary_map<ScalarOp::kOr>},
    {.signature = "LogicalNot(x: bool) -> (y: bool)",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = unary_map<ScalarOp::kNot>},

    {.signature = "IsNan(x: T) -> (y: bool); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = [](MapContext& m) { m.set(not_equal(m[0], m[0])); }},
    {.signature = "IsInf(x: T) -> (y: bool); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = [](MapContext& m) { m.set(equal(abs(m[0]), INFINITY)); }},
    {.signature = "IsFinite(x: T) -> (y: bool); T: floating",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .map = [](MapContext& m) { m.set(abs(m[0]) < INFINITY); }},
    {.signature = "CheckNumerics(tensor: T) -> (output: T); T: floating; message: string",
     .shape = shape_of_input,
     .gradient = check_numerics_gradient,
     .kernel = check_numerics_kernel,
     .runs_on_device = true},

    {.signature = "Select(condition: bool, t: T, e: T) -> (output: T); T: type",
     .shape = select_shape,
     .gradient = select_gradient,
     .map = select_map,
     .map_applies = select_broadcasts,
     .kernel = select_kernel,
     .expand = expand_select,
     .runs_on_device = true},
    {.signature = "SelectV2(condition: bool, t: T, e: T) -> (output: T); T: type",
     .shape = select_v2_shape,
     .gradient = select_v2_gradient,
     .map = select_map,
     .kernel = [](KernelContext& k) { select_into_output(k, k.input(0)); },
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
