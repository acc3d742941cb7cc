// Ops whose values follow from shapes.

#include "ops/common.h"

namespace flowstone {
namespace {

int64_t element_of(int64_t size) { return size == kUnknown ? kUnknownElement : size; }

void set_shape_vector(ShapeContext& c, int output, const Shape& shape) {
  if (!shape.has_rank()) {
    c.set_output(output, {kUnknown});
    return;
  }
  Dims sizes;
  for (int64_t size : shape) sizes.push_back(element_of(size));
  c.set_output_ints(output, {shape.rank()}, sizes);
}

void shapes_rule(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) set_shape_vector(c, i, c.input(i));
}

void shapes_kernel(KernelContext& k) {
  for (int i = 0; i < k.num_inputs(); ++i) {
    const Shape& shape = k.input(i).shape();
    k.set_output(i, Tensor::of_ints(k.output_dtype(i), {shape.rank()}, shape.dims()));
  }
}

void set_scalar(KernelContext& k, int64_t value) {
  k.set_output(0, Tensor::of_ints(k.output_dtype(), {}, Dims{value}));
}

void broadcast_args_rule(ShapeContext& c) {
  c.with_rank(0, 1);
  c.with_rank(1, 1);
  set_shape_vector(c, 0, broadcast(c.as_shape(0), c.as_shape(1)));
}

void broadcast_args_kernel(KernelContext& k) {
  const Shape shape = broadcast(k.input(0).to_ints(), k.input(1).to_ints());
  k.set_output(0, Tensor::of_ints(k.output_dtype(), {shape.rank()}, shape.dims()));
}

const OpDef kOps[] = {
    {.signature = "Shape(input: T) -> (output: out_type); T: type; out_type: index = int32",
     .shape = shapes_rule,
     .gradient = no_gradient,
     .kernel = shapes_kernel,
     .runs_on_device = true},
    {.signature = "ShapeN(input: N * T) -> (output: N * out_type); N: int; T: type; "
                  "out_type: index = int32",
     .shape = shapes_rule,
     .gradient = no_gradient,
     .kernel = shapes_kernel,
     .runs_on_device = true},
    {.signature = "Size(input: T) -> (output: out_type); T: type; out_type: index = int32",
     .shape = [](ShapeContext& c) { c.set_output_ints(0, {}, {element_of(c.input(0).size())}); },
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { set_scalar(k, k.input(0).size()); },
     .runs_on_device = true},
    {.signature = "Rank(input: T) -> (output: int32); T: type",
     .shape = [](ShapeContext& c) { c.set_output_ints(0, {}, {element_of(c.input(0).rank())}); },
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { set_scalar(k, k.input(0).rank()); },
     .runs_on_device = true},
    {.signature = "BroadcastArgs(s0: T, s1: T) -> (r0: T); T: index = int32",
     .shape = broadcast_args_rule,
     .gradient = no_gradient,
     .kernel = broadcast_args_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
