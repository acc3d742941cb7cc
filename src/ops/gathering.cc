// Ops that read or write the elements that a tensor of indices names.

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

int64_t batch_dims_of(const Node& node) {
  const Attr* attr = find_attr(node.attrs, "batch_dims");
  return attr == nullptr ? 0 : attr->as_int();
}

// How many leading axes params and indices have in common.
int batch_axes(const Node& node, int indices_rank) {
  const int64_t given = batch_dims_of(node);
  require(given >= -indices_rank && given <= indices_rank, "batch_dims = {} is not in [{}, {}]",
          given, -indices_rank, indices_rank);
  return static_cast<int>(given < 0 ? given + indices_rank : given);
}

// Only GatherV2 has an axis, as input 2. The others take the first one after the batch.
void gather_rule(ShapeContext& c) {
  const Shape& params = c.with_rank_at_least(0, 1);
  const Shape& indices = c.input(1);
  const bool has_axis = c.num_inputs() == 3;
  if (has_axis) c.with_rank(2, 0);
  if (!params.has_rank() || !indices.has_rank()) return;
  const int batch = batch_axes(c.node(), indices.rank());
  const std::optional<int64_t> given = has_axis ? c.integer(2) : batch;
  if (!given) {
    c.set_output(0, Shape::of_rank(params.rank() + indices.rank() - 1 - batch));
    return;
  }
  const int axis = normalize_axis(*given, params.rank());
  require(axis >= batch, "axis {} lies within the {} batch axes", axis, batch);
  c.set_output(0, merge(params.slice(0, batch), indices.slice(0, batch)) +
                      params.slice(batch, axis) + indices.slice(batch) + params.slice(axis + 1));
}

// Nothing but this ties a resource variable's dtype to the node's.
const Tensor& params_of(const KernelContext& k) {
  require(k.input(0).dtype() == k.output_dtype(), "cannot read a variable of {} as {}",
          k.input(0).dtype(), k.output_dtype());
  return k.input(0);
}

void gather_kernel(KernelContext& k) {
  const Tensor& params = params_of(k);
  const Tensor& indices = k.input(1);
  const int batch = batch_axes(k.node(), indices.rank());
  const int axis =
      k.num_inputs() == 3 ? normalize_axis(k.input(2).int_at(0), params.rank()) : batch;
  Tensor& out = k.allocate();
  if (batch == 0) {
    k.backend().gather(params, axis, indices, out);
    return;
  }
  const int64_t count = params.shape().slice(0, batch).size();
  const auto entry = [&](const Tensor& x, int64_t i) {
    const Shape shape = x.shape().slice(batch);
    return x.reshaped(Shape{count} + shape).rows(i, i + 1).reshaped(shape);
  };
  for (int64_t i = 0; i < count && indices.size() > 0; ++i) {
    Tensor target = entry(out, i);
    k.backend().gather(entry(params, i), axis - batch, entry(indices, i), target);
  }
}

Gradient gathered_rows(GradientContext& g, Term shape) {
  const Term indices = g.input(1);
  if (indices.shape().rank() == 1) return {g.grad(), indices, shape};
  const Term count = g.op("Pack", {g.op("Size", {indices})});
  const Term rows = g.op("ConcatV2", {count, elements_from(shape, g.integer(1)), g.integer(0)});
  return {reshape(g.grad(), rows), reshape(indices, count), shape};
}

// With params seen as [batch, outer, size, inner], adds the gradient up along `size`.
Term gathered_anywhere(GradientContext& g, Term shape, Term axis, Term batch_axes) {
  const Term zero = g.integer(0);
  const Term one = g.integer(1);
  const auto product = [&](Term sizes) { return g.op("Prod", {sizes, zero}); };
  const auto view = [&](Term x, const std::vector<Term>& sizes) {
    return reshape(x, g.op("Pack", sizes));
  };
  const auto swap_middle = [&](Term x) { return g.op("Transpose", {x, g.ints({0, 2, 1, 3})}); };

  const Term indices = cast(g.input(1), DType::kInt32);
  const Term batch = product(elements_before(shape, batch_axes));
  const Term outer = product(elements_from(elements_before(shape, axis), batch_axes));
  const Term rest = elements_from(shape, axis);
  const Term size = g.op("GatherV2", {rest, zero, zero});
  const Term inner = product(elements_from(rest, one));
  const Term picks = product(elements_from(shape_of(indices), batch_axes));

  const Term starts = view(g.op("Range", {zero, batch, one}) * size, {batch, one});
  const Term sums =
      g.op("UnsortedSegmentSum", {swap_middle(view(g.grad(), {batch, outer, picks, inner})),
                                  view(indices, {batch, picks}) + starts, batch * size});
  return reshape(swap_middle(view(sums, {batch, size, outer, inner})), shape);
}

Term params_shape(GradientContext& g, DType dtype) {
  const bool is_variable = g.forward().op->arguments[0].is_var;
  return g.op(is_variable ? "VariableShape" : "Shape", {g.input(0)}, {{"out_type", dtype}});
}

void gather_gradient(GradientContext& g) {
  const Term shape = params_shape(g, DType::kInt32);
  const bool has_axis = g.num_inputs() == 3;
  const int64_t batch_dims = batch_dims_of(g.forward());
  // Whether a gradient is sparse is part of the graph, so it has to follow from the static axis.
  const Tensor* axis = has_axis ? g.input(2).info().constant() : nullptr;
  if (batch_dims == 0 && (!has_axis || (axis != nullptr && axis->int_at(0) == 0))) {
    g.set(0, gathered_rows(g, shape));
    return;
  }
  const Term batch =
      batch_dims < 0 ? rank_of(g.input(1)) + g.integer(batch_dims) : g.integer(batch_dims);
  g.set(0, gathered_anywhere(g, shape, has_axis ? cast(g.input(2), DType::kInt32) : batch, batch));
}

// The shape of what `indices`, whose last axis holds coordinates, picks from a tensor.
Shape picked_shape(const Shape& whole, const Shape& indices) {
  const int64_t depth = indices.dim(-1);
  if (!whole.has_rank() || depth == kUnknown) return Shape::unknown();
  require(depth <= whole.rank(), "indices of shape {} have more coordinates than shape {} has axes",
          indices, whole);
  return indices.slice(0, -1) + whole.slice(depth);
}

// `x` with the axes that coordinates of this depth cover joined into one.
Tensor as_rows(const Tensor& x, int64_t depth) {
  return x.reshaped({x.shape().slice(0, depth).size(), x.shape().slice(depth).size()});
}

// The row of as_rows() that each list of coordinates names.
Tensor rows_named(KernelContext& k, const Tensor& indices, const Shape& whole) {
  whole.size();  // refuses a shape whose rows cannot be counted
  const Tensor coordinates = as_int64(k, indices);
  const int64_t depth = indices.dim(-1);
  Tensor rows(DType::kInt64, {indices.shape().slice(0, -1).size()});
  const auto* index = coordinates.data<int64_t>();
  for (int64_t& row : rows.elements<int64_t>()) {
    row = 0;
    for (int axis = 0; axis < depth; ++axis) {
      if (index[axis] < 0 || index[axis] >= whole[axis]) {
        fail(Code::kInvalidArgument, "indices[{}] = {} is outside shape {}",
             &row - rows.data<int64_t>(), Dims(std::span(index, depth)), whole);
      }
      row = row * whole[axis] + index[axis];
    }
    index += depth;
  }
  return rows;
}

void gather_nd_rule(ShapeContext& c) {
  c.set_output(0, picked_shape(c.input(0), c.with_rank_at_least(1, 1)));
}

void gather_nd_kernel(KernelContext& k) {
  const Tensor rows = rows_named(k, k.input(1), k.input(0).shape());
  const Tensor params = as_rows(params_of(k), k.input(1).dim(-1));
  Tensor out = k.allocate().reshaped({rows.size(), params.dim(1)});
  k.backend().gather(params, 0, rows, out);
}

void gather_nd_gradient(GradientContext& g) {
  const Term indices = g.input(1);
  const Term shape = params_shape(g, indices.dtype());
  if (indices.shape().rank() == 2 && indices.shape()[1] == 1) {
    g.set(0, Gradient{g.grad(), flat(indices), shape});
  } else {
    g.set(0, g.op("ScatterNd", {indices, g.grad(), shape}));
  }
}

void scatter_nd_rule(ShapeContext& c) {
  c.with_rank(2, 1);
  const Shape whole = c.as_shape(2);
  const Shape picked = picked_shape(whole, c.with_rank_at_least(0, 1));
  require(picked.is_compatible_with(c.input(1)),
          "indices of shape {} into shape {} need updates of shape {}, not {}", c.input(0), whole,
          picked, c.input(1));
  c.set_output(0, whole);
}

void scatter_nd_kernel(KernelContext& k) {
  const Tensor rows = rows_named(k, k.input(0), k.output_shape());
  Tensor out = as_rows(allocate_zeros(k, k.output_shape()), k.input(0).dim(-1));
  k.backend().scatter(out.dtype() == DType::kBool ? Combine::kMax : Combine::kSum, rows,
                      k.input(1).reshaped({rows.size(), out.dim(1)}), out);
}

void tensor_scatter_rule(ShapeContext& c) {
  const Shape picked = picked_shape(c.input(0), c.with_rank_at_least(1, 1));
  require(picked.is_compatible_with(c.input(2)),
          "indices of shape {} into shape {} need updates of shape {}, not {}", c.input(1),
          c.input(0), picked, c.input(2));
  c.set_output(0, c.input(0));
}

template <Combine kHow>
void tensor_scatter_kernel(KernelContext& k) {
  const Tensor rows = rows_named(k, k.input(1), k.output_shape());
  Tensor out = as_rows(k.allocate(), k.input(1).dim(-1));
  insert(k, k.input(0), out);
  k.backend().scatter(kHow, rows, k.input(2).reshaped({rows.size(), out.dim(1)}), out);
}

template <Combine kHow>
void tensor_scatter_gradient(GradientContext& g) {
  const Term grad = g.grad();
  if (g.needs(0)) {
    g.set(0, kHow == Combine::kReplace
                 ? g.op("TensorScatterUpdate", {grad, g.input(1), zeros_like(g.input(2))})
                 : grad);
  }
  if (!g.needs(2)) return;
  const Term picked = g.op("GatherNd", {grad, g.input(1)});
  g.set(2, kHow == Combine::kSub ? -picked : picked);
}

template <Combine kHow>
constexpr OpDef tensor_scatter(std::string_view signature) {
  return {.signature = signature,
          .shape = tensor_scatter_rule,
          .gradient = tensor_scatter_gradient<kHow>,
          .kernel = tensor_scatter_kernel<kHow>,
          .runs_on_device = true};
}

void gather_rows(RowContext& c) {
  if (batch_dims_of(c.node()) == 0 && (c.num_inputs() == 2 || c.integer(2) == 0)) c.cut(1);
}

const OpDef kOps[] = {
    {.signature = "Gather(params: Tparams, indices: Tindices) -> (output: Tparams); "
                  "validate_indices: bool = true; Tparams: type; Tindices: index",
     .shape = gather_rule,
     .gradient = gather_gradient,
     .kernel = gather_kernel,
     .rows = gather_rows,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams); "
                  "batch_dims: int = 0; Tparams: type; Tindices: index; Taxis: index",
     .shape = gather_rule,
     .gradient = gather_gradient,
     .kernel = gather_kernel,
     .rows = gather_rows,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ResourceGather(resource: Var, indices: Tindices) -> (output: dtype); "
                  "batch_dims: int = 0; validate_indices: bool = true; dtype: type; "
                  "Tindices: index",
     .shape = gather_rule,
     .gradient = gather_gradient,
     .kernel = gather_kernel,
     .rows = gather_rows,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams); "
                  "Tparams: type; Tindices: index",
     .shape = gather_nd_rule,
     .gradient = gather_nd_gradient,
     .kernel = gather_nd_kernel,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ResourceGatherNd(resource: Var, indices: Tindices) -> (output: dtype); "
                  "dtype: type; Tindices: index",
     .shape = gather_nd_rule,
     .gradient = gather_nd_gradient,
     .kernel = gather_nd_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T); "
                  "T: type; Tindices: index",
     .shape = scatter_nd_rule,
     .gradient =
         [](GradientContext& g) {
           g.set(1, g.op("GatherNd", {g.grad(), g.input(0)}));
         },
     .kernel = scatter_nd_kernel,
     .runs_on_device = true},
    tensor_scatter<Combine::kReplace>("TensorScatterUpdate(tensor: T, indices: Tindices, updates: "
                                      "T) -> (output: T); T: type; Tindices: index"),
    tensor_scatter<Combine::kSum>("TensorScatterAdd(tensor: T, indices: Tindices, updates: T) -> "
                                  "(output: T); T: type; Tindices: index"),
    tensor_scatter<Combine::kSub>("TensorScatterSub(tensor: T, indices: Tindices, updates: T) -> "
                                  "(output: T); T: type; Tindices: index"),
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
