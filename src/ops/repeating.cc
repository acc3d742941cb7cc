// Ops that repeat a tensor.

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

void tile_rule(ShapeContext& c) {
  c.with_rank(1, 1);
  const Shape& input = c.input(0);
  Shape result = c.as_shape(1);
  if (!result.has_rank()) result = Shape::of_rank(input.rank());
  require(!input.has_rank() || input.rank() == result.rank(),
          "{} multiples do not match the axes of shape {}", result.rank(), input);
  for (int axis = 0; axis < result.rank(); ++axis) {
    result[axis] = multiply_dims(input.dim(axis), result[axis]);
  }
  c.set_output(0, result);
}

void tile_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  const View whole(x);
  View repeated = whole;
  repeated.dims.clear();
  repeated.strides.clear();
  for (int axis = 0; axis < x.rank(); ++axis) {
    repeated.dims.append(Dims{k.input(1).int_at(axis), whole.dims[axis]});
    repeated.strides.append(Dims{0, whole.strides[axis]});
  }
  const Shape& shape = k.output_shape();
  k.set_output(0, shape.size() == 0 ? Tensor(x.dtype(), shape) : extract(k, x, repeated, shape));
}

bool tiles_once(const ShapeContext& c) {
  const std::optional<Dims> multiples = c.ints(1);
  return c.input(0).has_rank() && multiples == Dims(c.input(0).rank(), 1);
}

void tile_gradient(GradientContext& g) {
  // Each axis of the gradient is split into (copy, position), and the copies are summed.
  const Term multiples = g.input(1);
  const Term pairs =
      g.op("Pack", {multiples, shape_of(g.input(0), multiples.dtype())}, {{"axis", 1}});
  const Term sizes = flat(pairs);
  const Term copies = g.op("Range", {g.integer(0), g.op("Size", {sizes}), g.integer(2)});
  g.set(0, reduce_sum(reshape(g.grad(), sizes), copies));
}

void broadcast_to_rule(ShapeContext& c) {
  c.with_rank(1, 1);
  const Shape& input = c.input(0);
  const Shape target = c.as_shape(1);
  Shape result = target;
  if (input.has_rank() && target.has_rank()) {
    bool fits = input.rank() <= target.rank();
    for (int axis = 0; fits && axis < input.rank(); ++axis) {
      if (input[axis] == 1 || input[axis] == kUnknown) continue;
      int64_t& size = result[target.rank() - input.rank() + axis];
      fits = size == kUnknown || size == input[axis];
      size = input[axis];
    }
    require(fits, "cannot broadcast shape {} to {}", input, target);
  }
  c.set_output(0, result);
}

void broadcast_to_kernel(KernelContext& k) {
  if (k.input(0).size() == k.output_shape().size()) {
    reshape_kernel(k);
  } else {
    spread(k, k.input(0), k.allocate());
  }
}

void broadcast_to_gradient(GradientContext& g) {
  const Term shape = shape_of(g.input(0), g.input(1).dtype());
  const Term axes = g.op("BroadcastGradientArgs", {shape, g.input(1)});
  g.set(0, reshape(reduce_sum(g.grad(), axes), shape));
}

void broadcast_to_rows(RowContext& c) {
  const bool keeps_rows = c.input(0).rank() == c.output(0).rank() && c.input(0).rank() > 0 &&
                          c.input(0)[0] == c.output(0)[0];
  if (keeps_rows && c.value(1) != nullptr) c.cut(0);
}

const OpDef kOps[] = {
    {.signature = "Tile(input: T, multiples: Tmultiples) -> (output: T); T: type; "
                  "Tmultiples: index = int32",
     .shape = tile_rule,
     .gradient = tile_gradient,
     .kernel = tile_kernel,
     .is_identity = tiles_once,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "BroadcastTo(input: T, shape: Tidx) -> (output: T); T: type; Tidx: index = int32",
     .shape = broadcast_to_rule,
     .gradient = broadcast_to_gradient,
     .kernel = broadcast_to_kernel,
     .is_identity =
         [](const ShapeContext& c) { return c.value(1) != nullptr && when_shape_is_kept(c); },
     .rows = broadcast_to_rows,
     .runs_on_device = true,
     .rearranges = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
