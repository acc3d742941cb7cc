// Ops that put a border around a tensor. Input 1 holds a (before, after) pair for each axis.

#include <algorithm>

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

struct Border {
  Border(const Tensor& paddings, int64_t axis)
      : before(paddings.int_at(2 * axis)), after(paddings.int_at(2 * axis + 1)) {
    require(before >= 0 && after >= 0, "paddings must not be negative, but axis {} has [{}, {}]",
            axis, before, after);
  }

  int64_t before;
  int64_t after;
};

// Input 0's shape, with the rank that the paddings imply.
Shape ranked_input(const ShapeContext& c) {
  const Shape& input = c.input(0);
  require(c.input(1).is_compatible_with({input.rank(), 2}),
          "paddings need a pair for each axis of shape {}, but have shape {}", input, c.input(1));
  return input.has_rank() ? input : Shape::of_rank(c.input(1).dim(0));
}

void pad_rule(ShapeContext& c) {
  if (c.num_inputs() == 3) c.with_rank(2, 0);
  Shape result = ranked_input(c);
  const Tensor* paddings = c.value(1);
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (paddings == nullptr) {
      result[axis] = kUnknown;
    } else {
      const Border border(*paddings, axis);
      result[axis] = add_dims(result[axis], add_dims(border.before, border.after));
    }
  }
  c.set_output(0, result);
}

bool has_no_border(const ShapeContext& c) {
  const std::optional<Dims> paddings = c.ints(1);
  return paddings && c.input(0).has_rank() && *paddings == Dims(paddings->size(), 0);
}

void pad_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  if (x.shape() == k.output_shape()) {
    k.set_output(0, x);
    return;
  }
  const Tensor value = k.num_inputs() == 3 ? k.input(2) : Tensor::zeros(x.dtype(), {});
  View inside(k.allocate());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Border border(k.input(1), axis);
    const int64_t size = x.shape()[axis];
    spread(k, value, View(inside).narrow(axis, 0, border.before));
    spread(k, value, View(inside).narrow(axis, border.before + size, border.after));
    inside.narrow(axis, border.before, size);
  }
  insert(k, x, inside);
}

void pad_gradient(GradientContext& g) {
  if (!g.needs(0)) return;
  const Term before = g.op("Unpack", {g.input(1)}, {{"num", 2}, {"axis", 1}});
  g.set(0, g.op("Slice", {g.grad(), before, shape_of(g.input(0), before.dtype())}));
}

// How many elements at the edge a mirror leaves out.
int64_t skipped_by(const Node& node) { return node.attr("mode").as_string() == "REFLECT" ? 1 : 0; }

void check_mirror(const ShapeContext& c, const Shape& inside) {
  const Tensor* paddings = c.value(1);
  for (int axis = 0; paddings != nullptr && axis < inside.rank(); ++axis) {
    const Border border(*paddings, axis);
    const int64_t most = std::max<int64_t>(inside[axis] - skipped_by(c.node()), 0);
    require(inside[axis] == kUnknown || std::max(border.before, border.after) <= most,
            "in mode {}, axis {} of shape {} can be padded by at most {}, not [{}, {}]",
            c.attr("mode").as_string(), axis, inside, most, border.before, border.after);
  }
}

void mirror_rule(ShapeContext& c) {
  pad_rule(c);
  check_mirror(c, c.input(0));
}

void mirror_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const View whole(k.allocate());
  if (x.size() == 0) return;
  // The box of written elements, from the inside. It grows by one axis at a time.
  const auto written = [&](int full_axes) {
    View box = whole;
    for (int axis = full_axes; axis < x.rank(); ++axis) {
      box.narrow(axis, Border(k.input(1), axis).before, x.shape()[axis]);
    }
    return box;
  };
  insert(k, x, written(0));
  const int64_t skipped = skipped_by(k.node());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Border border(k.input(1), axis);
    const int64_t end = border.before + x.shape()[axis];
    const View box = written(axis + 1);
    const auto mirror = [&](int64_t from, int64_t to, int64_t count) {
      k.backend().copy(View(box).narrow(axis, from, count, -1), View(box).narrow(axis, to, count));
    };
    mirror(2 * border.before - 1 + skipped, 0, border.before);
    mirror(end - 1 - skipped, end, border.after);
  }
}

void fold_rule(ShapeContext& c) {
  Shape result = ranked_input(c);
  const Tensor* paddings = c.value(1);
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (paddings == nullptr || result[axis] == kUnknown) {
      result[axis] = kUnknown;
      continue;
    }
    const Border border(*paddings, axis);
    result[axis] -= add_dims(border.before, border.after);
    require(result[axis] >= 0, "paddings [{}, {}] exceed axis {} of shape {}", border.before,
            border.after, axis, c.input(0));
  }
  check_mirror(c, result);
  c.set_output(0, result);
}

// Adds each border onto the elements that it mirrors.
void fold_kernel(KernelContext& k) {
  Tensor x = k.input(0);
  const int64_t skipped = skipped_by(k.node());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Border border(k.input(1), axis);
    if (border.before == 0 && border.after == 0) continue;
    const int64_t size = k.output_shape()[axis];
    const View inside = View(x).narrow(axis, border.before, size);
    const Tensor folded = k.temporary(x.dtype(), inside.dims);
    k.backend().copy(inside, folded);
    const auto fold = [&](int64_t from, int64_t onto, int64_t count) {
      const View target = View(folded).narrow(axis, onto, count);
      const Tensor mirrored = extract(k, x, View(x).narrow(axis, from, count, -1), target.dims);
      const Tensor old = extract(k, folded, target, target.dims);
      insert(k, k.map([](Expr a, Expr b) { return a + b; }, old, mirrored), target);
    };
    fold(border.before - 1, skipped, border.before);
    fold(x.shape()[axis] - 1, size - skipped - border.after, border.after);
    x = folded;
  }
  k.set_output(0, x);
}

void transpose_with(GradientContext& g, std::string_view type) {
  g.set(0, g.op(type, {g.grad(), g.input(1)}, g.attrs({"mode"})));
}

void pad_rows(RowContext& c) {
  const std::optional<Dims> paddings = c.ints(1);
  if (paddings && !paddings->empty() && (*paddings)[0] == 0 && (*paddings)[1] == 0) c.cut(0);
}

const OpDef kOps[] = {
    {.signature = "Pad(input: T, paddings: Tpaddings) -> (output: T); T: type; "
                  "Tpaddings: index = int32",
     .shape = pad_rule,
     .gradient = pad_gradient,
     .kernel = pad_kernel,
     .is_identity = has_no_border,
     .rows = pad_rows,
     .runs_on_device = true},
    {.signature = "PadV2(input: T, paddings: Tpaddings, constant_values: T) -> (output: T); "
                  "T: type; Tpaddings: index = int32",
     .shape = pad_rule,
     .gradient = pad_gradient,
     .kernel = pad_kernel,
     .is_identity = has_no_border,
     .runs_on_device = true},
    {.signature = "MirrorPad(input: T, paddings: Tpaddings) -> (output: T); T: type; "
                  "Tpaddings: index = int32; mode: {'REFLECT', 'SYMMETRIC'}",
     .shape = mirror_rule,
     .gradient = [](GradientContext& g) { transpose_with(g, "MirrorPadGrad"); },
     .kernel = mirror_kernel,
     .is_identity = has_no_border,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "MirrorPadGrad(input: T, paddings: Tpaddings) -> (output: T); T: type; "
                  "Tpaddings: index = int32; mode: {'REFLECT', 'SYMMETRIC'}",
     .shape = fold_rule,
     .gradient = [](GradientContext& g) { transpose_with(g, "MirrorPad"); },
     .kernel = fold_kernel,
     .is_identity = has_no_border,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
