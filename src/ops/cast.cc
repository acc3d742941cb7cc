#include "ops/math_support.h"

namespace flowstone::math {
namespace {

void cast_gradient(GradientContext& g) {
  const DType from = g.input(0).dtype();
  if (is_floating(from) && is_floating(g.output().dtype())) g.set(0, cast(g.grad(), from));
}

void cast_map(MapContext& m) { m.set(cast(m[0], m.attr("DstT").as_dtype())); }

bool truncates(const Node& node) {
  const DType from = node.attr("SrcT").as_dtype();
  const DType to = node.attr("DstT").as_dtype();
  return node.attr("Truncate").as_bool() && is_floating(from) && is_floating(to) && from != to &&
         size_of(to) <= size_of(from);
}

bool cast_computes(const ShapeContext& c) {
  return is_computable(c.dtype(0)) && is_computable(c.attr("DstT").as_dtype()) &&
         !truncates(c.node());
}

// What is left when the map does not apply.
void cast_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  if (x.dtype() != k.output_dtype()) {
    fail(Code::kUnimplemented, "Cast {} to {} is not supported{}", x.dtype(), k.output_dtype(),
         truncates(k.node()) ? " with Truncate=True" : "");
  }
  k.set_output(0, x);
}

const OpDef kOps[] = {
    {.signature = "Cast(x: SrcT) -> (y: DstT); SrcT: type; DstT: type; Truncate: bool = false",
     .shape = shape_of_input,
     .gradient = cast_gradient,
     .map = cast_map,
     .map_applies = cast_computes,
     .kernel = cast_kernel,
     .is_identity = [](const ShapeContext& c) { return c.dtype(0) == c.attr("DstT").as_dtype(); },
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::math
