// Ops that make a tensor from one or two values.

#include "ops/math_support.h"
#include "ops/tensor_list.h"
#include "ops/views.h"

namespace flowstone {
namespace {

void fill_rule(ShapeContext& c) {
  c.with_rank(0, 1);
  c.with_rank(1, 0);
  c.set_output(0, c.as_shape(0));
}

void fill_gradient(GradientContext& g) {
  if (g.needs(1)) g.set(1, reduce_sum(flat(g.grad()), g.integer(0)));
}

Tensor one_of(DType dtype) {
  if (!is_complex(dtype)) return Tensor::scalar(dtype, 1);
  const DType part = dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  return Tensor::of_ints(part, {2}, Dims{1, 0}).bitcast(dtype, {});
}

int one_hot_axis(const Attr& attr, int indices_rank) {
  const int64_t axis = attr.as_int();
  require(axis >= -1 && axis <= indices_rank, "axis must be -1 or in [0, {}], but is {}",
          indices_rank, axis);
  return axis == -1 ? indices_rank : static_cast<int>(axis);
}

void one_hot_rule(ShapeContext& c) {
  for (int i = 1; i < 4; ++i) c.with_rank(i, 0);
  const std::optional<int64_t> depth = c.integer(1);
  require(depth.value_or(0) >= 0, "depth must not be negative, but is {}", depth.value_or(0));
  Shape result = c.input(0);
  if (!result.has_rank()) return;
  result.dims().insert(one_hot_axis(c.attr("axis"), result.rank()), depth.value_or(kUnknown));
  c.set_output(0, result);
}

// One pass, for which the host need not see the indices.
void one_hot_by_comparing(KernelContext& k) {
  Tensor& out = k.allocate();
  if (out.size() == 0) return;
  const int axis = one_hot_axis(k.attr("axis"), k.input(0).rank());
  Shape spaced = out.shape();
  spaced[axis] = 1;
  Dims column(out.rank() - axis, 1);
  column[0] = out.dim(axis);
  k.map_into(
      {&out},
      [](Expr index, Expr place, Expr on, Expr off) {
        return select(equal(cast(index, DType::kInt64), place), on, off);
      },
      k.input(0).reshaped(spaced), multiples_of(1, column), k.input(2), k.input(3));
}

void one_hot_kernel(KernelContext& k) {
  if (k.backend().device() != nullptr && math::is_computable(k.output_dtype())) {
    return one_hot_by_comparing(k);
  }
  const Tensor indices = as_int64(k, k.input(0));
  const int64_t depth = k.input(1).int_at(0);
  const int64_t inner = indices.shape().slice(one_hot_axis(k.attr("axis"), indices.rank())).size();
  Tensor flat = k.allocate().reshaped({k.output_shape().size()});
  Tensor positions(DType::kInt64, {indices.size()});
  int64_t count = 0;
  int64_t i = 0;
  for (int64_t index : indices.elements<int64_t>()) {
    // An index outside the depth leaves its whole row off.
    if (index >= 0 && index < depth) {
      positions.data<int64_t>()[count++] = (i / inner * depth + index) * inner + i % inner;
    }
    ++i;
  }
  spread(k, k.input(3), flat);
  k.backend().scatter(Combine::kReplace, positions.rows(0, count), k.input(2), flat);
}

const OpDef kOps[] = {
    {.signature = "Fill(dims: index_type, value: T) -> (output: T); T: type; "
                  "index_type: index = int32",
     .shape = fill_rule,
     .gradient = fill_gradient,
     .kernel = [](KernelContext& k) { spread(k, k.input(1), k.allocate()); },
     .runs_on_device = true},
    {.signature = "ZerosLike(x: T) -> (y: T); T: type",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           if (k.output_dtype() == DType::kVariant) return zeros_like_list(k);
           allocate_zeros(k, k.output_shape());
         },
     .runs_on_device = true},
    {.signature = "OnesLike(x: T) -> (y: T); T: {number, bool}",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { spread(k, one_of(k.output_dtype()), k.allocate()); },
     .runs_on_device = true},
    {.signature = "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T); "
                  "axis: int = -1; T: type; TI: {uint8, index} = int64",
     .shape = one_hot_rule,
     .gradient = no_gradient,
     .kernel = one_hot_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
