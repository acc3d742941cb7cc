#include "graph/row_context.h"
#include "ops/channels.h"
#include "ops/common.h"

namespace flowstone {
namespace {

void bias_add_shape(ShapeContext& c) {
  Shape value = c.with_rank_at_least(0, 2);
  const int64_t count = c.with_rank(1, 1)[0];
  if (value.has_rank()) {
    int64_t& channels = value[Channels(c.node(), value.rank()).axis()];
    require(channels == count || channels == kUnknown || count == kUnknown,
            "The value has {} channels, but the bias has {}", channels, count);
    channels = merge_dim(channels, count);
  }
  c.set_output(0, value);
}

void bias_grad_shape(ShapeContext& c) {
  const Shape& dy = c.with_rank_at_least(0, 2);
  c.set_output(0, {dy.has_rank() ? dy[Channels(c.node(), dy.rank()).axis()] : kUnknown});
}

void add(MapContext& m) { m.set(m[0] + m[1]); }

void add_along_channels(KernelContext& k) {
  const Tensor bias = Channels(k.node(), k.input(0).rank()).spread(k.input(1));
  k.map_into(
      {&k.allocate()}, [](Expr x, Expr b) { return x + b; }, k.input(0), bias);
}

void bias_grad(KernelContext& k) {
  const Tensor& dy = k.input(0);
  k.backend().reduce(Combine::kSum, dy, Channels(k.node(), dy.rank()).other_axes(), k.allocate());
}

Attrs layout(const GradientContext& g) {
  return {{"data_format", Channels::are_first(g.forward()) ? "NCHW" : "NHWC"}};
}

void bias_add_gradient(GradientContext& g) {
  if (g.needs(0)) g.set(0, g.grad());
  if (g.needs(1)) g.set(1, g.op("BiasAddGrad", {g.grad()}, layout(g)));
}

void bias_grad_gradient(GradientContext& g) {
  g.set(0, g.op("BiasAdd", {zeros_like(g.input(0)), g.grad()}, layout(g)));
}

void bias_grad_rows(RowContext& c) {
  if (!Channels::are_first(c.node())) c.sum_columns(c.input(0).rank() - 1);
}

const OpDef kOps[] = {
    {.signature = "BiasAdd(value: T, bias: T) -> (output: T); T: number; "
                  "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
     .shape = bias_add_shape,
     .gradient = bias_add_gradient,
     .map = add,
     .map_applies = [](const ShapeContext& c) { return !Channels::are_first(c.node()); },
     .kernel = add_along_channels,
     .runs_on_device = true},
    {.signature = "BiasAddV1(value: T, bias: T) -> (output: T); T: number",
     .shape = bias_add_shape,
     .gradient = bias_add_gradient,
     .map = add},
    {.signature = "BiasAddGrad(out_backprop: T) -> (output: T); T: number; "
                  "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
     .shape = bias_grad_shape,
     .gradient = bias_grad_gradient,
     .kernel = bias_grad,
     .rows = bias_grad_rows,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
