// Ops that write a whole variable, or some of its rows.

#include "ops/common.h"

namespace flowstone {
namespace {

// A handle's type does not say what its variable holds, so no signature has checked this.
void require_held_dtype(const ShapeContext& c, DType dtype) {
  require(c.dtype(0) == dtype || c.dtype(0) == DType::kInvalid,
          "the variable holds {}, but the op is for {}", c.dtype(0), dtype);
}

// Resource forms have no output.
void set_result_shape(ShapeContext& c, const Shape& shape) {
  if (c.num_outputs() > 0) c.set_output(0, shape);
}

void same_shape_as_variable(ShapeContext& c) {
  require_held_dtype(c, c.dtype(1));
  require(c.input(0).is_compatible_with(c.input(1)),
          "the variable has shape {}, but the value has shape {}", c.input(0), c.input(1));
  set_result_shape(c, merge(c.input(0), c.input(1)));
}

void assign_shape(ShapeContext& c) {
  if (c.attr("validate_shape").as_bool()) {
    same_shape_as_variable(c);
  } else {
    require_held_dtype(c, c.dtype(1));
    c.set_output(0, c.input(1));
  }
}

void assign_resource_shape(ShapeContext& c) {
  require_held_dtype(c, c.dtype(1));
  // Imported from TensorFlow 2's validate_shape.
  if (find_attr(c.node().attrs, "_validate_shape") != nullptr) merge(c.input(0), c.input(1));
}

void assign(KernelContext& k) { k.assign(0, k.input(1)); }

void assign_add(KernelContext& k) {
  Tensor& variable = k.variable(0);
  k.map_into(
      {&variable}, [](Expr x, Expr delta) { return x + delta; }, variable, k.input(1));
}

void assign_sub(KernelContext& k) {
  Tensor& variable = k.variable(0);
  k.map_into(
      {&variable}, [](Expr x, Expr delta) { return x - delta; }, variable, k.input(1));
}

void count_shape(ShapeContext& c) {
  require_held_dtype(c, c.attr("T").as_dtype());
  c.set_output(0, c.with_rank(0, 0));
}

void count_up_to(KernelContext& k) {
  const int64_t limit = k.attr("limit").as_int();
  const Tensor before = k.input(0);
  if (before.int_at(0) >= limit) fail(Code::kOutOfRange, "Reached limit of {}", limit);
  const int64_t next = before.int_at(0) + 1;
  k.assign(0, Tensor::of_ints(before.dtype(), {}, {&next, 1}));
  k.set_output(0, before);
}

void scatter_shape(ShapeContext& c) {
  require_held_dtype(c, c.dtype(2));
  const Shape expected = c.input(1) + c.with_rank_at_least(0, 1).slice(1);
  require(c.input(2).rank() == 0 || c.input(2).is_compatible_with(expected),
          "updates must be a scalar or have shape indices.shape + ref.shape[1:] = {}, not {}",
          expected, c.input(2));
  set_result_shape(c, c.input(0));
}

template <Combine kHow>
void scatter(KernelContext& k) {
  // Either input may be the variable itself. Holding them first makes variable() copy it then.
  const Shape count = {k.input(1).size()};
  const Tensor indices = k.input(1).reshaped(count);
  const Tensor updates = k.input(2);
  Tensor& variable = k.variable(0);
  k.backend().scatter(
      kHow, indices,
      updates.rank() == 0 ? updates : updates.reshaped(count + variable.shape().slice(1)),
      variable);
}

void scatter_nd_shape(ShapeContext& c) {
  require_held_dtype(c, c.dtype(2));
  const Shape& indices = c.with_rank_at_least(1, 1);
  const int64_t depth = indices.dim(-1);
  if (depth != kUnknown && c.input(0).has_rank()) {
    require(depth <= c.input(0).rank(), "indices have {} coordinates, but the variable has rank {}",
            depth, c.input(0).rank());
    const Shape expected = indices.slice(0, -1) + c.input(0).slice(depth);
    require(c.input(2).is_compatible_with(expected), "updates must have shape {}, not {}", expected,
            c.input(2));
  }
  set_result_shape(c, c.input(0));
}

// Each row of coordinates as one position among the elements of `axes`.
Tensor flat_positions(const Tensor& indices, const Shape& axes) {
  Tensor positions(DType::kInt64, {indices.shape().slice(0, -1).size()});
  int64_t next = 0;
  for (int64_t& position : positions.elements<int64_t>()) {
    position = 0;
    for (int axis = 0; axis < axes.rank(); ++axis) {
      const int64_t index = indices.int_at(next++);
      require(index >= 0 && index < axes[axis], "index {} for axis {} is not in [0, {})", index,
              axis, axes[axis]);
      position = position * axes[axis] + index;
    }
  }
  return positions;
}

template <Combine kHow>
void scatter_nd(KernelContext& k) {
  const int64_t depth = k.input(1).dim(-1);
  const Shape axes = k.input(0).shape().slice(0, depth);
  const int64_t width = k.input(0).shape().slice(depth).size();
  const Tensor positions = flat_positions(k.input(1).on_host(), axes);
  const Tensor updates = k.input(2).reshaped({positions.size(), width});
  Tensor rows = k.variable(0).reshaped({axes.size(), width});
  k.backend().scatter(kHow, positions, updates, rows);
}

constexpr OpDef writer(std::string_view signature, void (*shape)(ShapeContext&),
                       void (*kernel)(KernelContext&), Effect effect = Effect::kUpdate) {
  return {.signature = signature,
          .shape = shape,
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = effect,
          .runs_on_device = true};
}

// clang-format off
#define SCATTER(name, how, types, locking, effect)                                               \
  writer(                                                                                        \
      "Scatter" name "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T)); "    \
      "T: " types "; Tindices: index; use_locking: bool = " locking,                             \
      scatter_shape, scatter<Combine::how>, Effect::effect),                                     \
  writer("ResourceScatter" name "(resource: Var, indices: Tindices, updates: dtype) -> (); "     \
         "dtype: " types "; Tindices: index",                                                    \
         scatter_shape, scatter<Combine::how>, Effect::effect)

#define SCATTER_ND(name, how, types, locking, effect)                                            \
  writer(                                                                                        \
      "ScatterNd" name "(ref: Ref(T), indices: Tindices, updates: T) -> (output_ref: Ref(T)); "  \
      "T: " types "; Tindices: index; use_locking: bool = " locking,                             \
      scatter_nd_shape, scatter_nd<Combine::how>, Effect::effect),                               \
  writer("ResourceScatterNd" name "(ref: Var, indices: Tindices, updates: T) -> (); "            \
         "T: type; Tindices: index; use_locking: bool = true",                                   \
         scatter_nd_shape, scatter_nd<Combine::how>, Effect::effect)
// clang-format on

const OpDef kOps[] = {
    {.signature = "Assign(ref: Ref(T), value: T) -> (output_ref: Ref(T)); T: type; "
                  "validate_shape: bool = true; use_locking: bool = true",
     .shape = assign_shape,
     .gradient = no_gradient,
     .kernel = assign,
     .effect = Effect::kOverwrite,
     .runs_on_device = true,
     .allows_uninitialized = true},
    {.signature = "AssignVariableOp(resource: Var, value: dtype) -> (); dtype: type",
     .shape = assign_resource_shape,
     .kernel = assign,
     .effect = Effect::kOverwrite,
     .runs_on_device = true,
     .allows_uninitialized = true},
    writer("AssignAdd(ref: Ref(T), value: T) -> (output_ref: Ref(T)); T: number; "
           "use_locking: bool = false",
           same_shape_as_variable, assign_add),
    writer("AssignSub(ref: Ref(T), value: T) -> (output_ref: Ref(T)); T: number; "
           "use_locking: bool = false",
           same_shape_as_variable, assign_sub),
    writer("AssignAddVariableOp(resource: Var, value: dtype) -> (); dtype: type",
           same_shape_as_variable, assign_add),
    writer("AssignSubVariableOp(resource: Var, value: dtype) -> (); dtype: type",
           same_shape_as_variable, assign_sub),
    writer("CountUpTo(ref: Ref(T)) -> (output: T); limit: int; T: index", count_shape, count_up_to),
    writer("ResourceCountUpTo(resource: Var) -> (output: T); limit: int; T: index", count_shape,
           count_up_to),
    SCATTER("Update", kReplace, "type", "true", kOverwrite),
    SCATTER("Add", kSum, "number", "false", kUpdate),
    SCATTER("Sub", kSub, "number", "false", kUpdate),
    SCATTER("Mul", kProd, "number", "false", kUpdate),
    SCATTER("Div", kDiv, "number", "false", kUpdate),
    SCATTER("Min", kMin, "real", "false", kUpdate),
    SCATTER("Max", kMax, "real", "false", kUpdate),
    SCATTER_ND("Update", kReplace, "type", "true", kOverwrite),
    SCATTER_ND("Add", kSum, "number", "false", kUpdate),
    SCATTER_ND("Sub", kSub, "number", "false", kUpdate),
};
const OpRegistration kRegistration(kOps);

#undef SCATTER
#undef SCATTER_ND

}  // namespace
}  // namespace flowstone
