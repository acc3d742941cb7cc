// Ops that join tensors along an axis.

#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

// In [n, 128] the 128 shows that n is a scalar. Folding cannot use that if n's rank is unknown.
void pack_sizes(ShapeContext& c) {
  if (c.dtype(0) != DType::kInt32 && c.dtype(0) != DType::kInt64) return;
  bool has_ranks = true;
  for (int i = 0; i < c.num_inputs(); ++i) has_ranks &= c.input(i).has_rank();
  if (has_ranks) return;
  Dims sizes;
  for (int i = 0; i < c.num_inputs(); ++i) sizes.push_back(c.integer(i).value_or(kUnknownElement));
  c.set_output_ints(0, c.output(0), sizes);
}

void pack_rule(ShapeContext& c) {
  require(c.num_inputs() > 0, "there are no tensors to stack");
  Shape result = c.input(0);
  for (int i = 1; i < c.num_inputs(); ++i) result = merge(result, c.input(i));
  if (!result.has_rank()) return;
  result.dims().insert(normalize_axis(c.attr("axis").as_int(), result.rank() + 1), c.num_inputs());
  c.set_output(0, result);
  if (result.rank() == 1) pack_sizes(c);
}

void pack_kernel(KernelContext& k) {
  if (k.num_inputs() == 1) {
    reshape_kernel(k);
    return;
  }
  const View whole(k.allocate());
  const int axis = normalize_axis(k.attr("axis").as_int(), k.output_shape().rank());
  for (int i = 0; i < k.num_inputs(); ++i) insert(k, k.input(i), View(whole).narrow(axis, i, 1));
}

void pack_gradient(GradientContext& g) {
  const std::vector<Term> parts =
      g.outputs("Unpack", {g.grad()}, {{"num", g.num_inputs()}, {"axis", g.attr("axis")}});
  for (int i = 0; i < g.num_inputs(); ++i) g.set(i, parts[i]);
}

// Concat takes its axis before the values, and ConcatV2 after them.
struct ConcatInputs {
  explicit ConcatInputs(const Node& node)
      : first(node.type() == "Concat" ? 1 : 0),
        end(first + static_cast<int>(node.inputs.size()) - 1),
        axis(first == 1 ? 0 : end) {}

  int first;
  int end;
  int axis;
};

Shape joined(const Shape& a, const Shape& b, int axis) {
  Shape result = a;
  Shape other = b;
  result[axis] = other[axis] = kUnknown;
  require(result.is_compatible_with(other), "shapes {} and {} must be equal except along axis {}",
          a, b, axis);
  result = merge(result, other);
  result[axis] = add_dims(a[axis], b[axis]);
  return result;
}

void concat_rule(ShapeContext& c) {
  const ConcatInputs in(c.node());
  require(in.end > in.first, "there are no tensors to concatenate");
  c.with_rank(in.axis, 0);
  int rank = -1;
  for (int i = in.first; i < in.end && rank < 0; ++i) rank = c.input(i).rank();
  if (rank < 0) return;
  require(rank > 0, "scalars cannot be concatenated; tf.stack joins them");
  const std::optional<int64_t> axis = c.integer(in.axis);
  Shape result = c.with_rank(in.first, rank);
  for (int i = in.first + 1; i < in.end; ++i) {
    const Shape next = c.with_rank(i, rank);
    if (axis) result = joined(result, next, normalize_axis(*axis, rank));
  }
  c.set_output(0, axis ? result : Shape::of_rank(rank));
}

void concat_kernel(KernelContext& k) {
  const ConcatInputs in(k.node());
  const int axis = normalize_axis(k.input(in.axis).int_at(0), k.output_shape().rank());
  for (int i = in.first; i < in.end; ++i) {
    if (k.input(i).shape() == k.output_shape()) {
      k.set_output(0, k.input(i));
      return;
    }
  }
  const View whole(k.allocate());
  int64_t offset = 0;
  for (int i = in.first; i < in.end; ++i) {
    const int64_t size = k.input(i).shape()[axis];
    insert(k, k.input(i), View(whole).narrow(axis, offset, size));
    offset += size;
  }
}

// The part of a sparse gradient that falls on the input of this offset and shape.
Gradient sparse_part(GradientContext& g, bool along_rows, Term offset, Term shape) {
  const Term values = g.term(g.incoming().values);
  const Term indices = g.term(g.incoming().indices);
  const Term zero = g.integer(0);
  if (!along_rows) {
    const Term size = g.op("ConcatV2", {g.ints({-1}), elements_from(shape, g.integer(1)), zero});
    return {g.op("Slice", {values, offset, size}), indices, shape};
  }
  const Term rows = indices - cast(g.op("GatherV2", {offset, zero, zero}), indices.dtype());
  const Term count = cast(g.op("GatherV2", {shape, zero, zero}), indices.dtype());
  const Term is_inside =
      g.op("LogicalAnd", {g.op("GreaterEqual", {rows, rows.like(0)}), g.op("Less", {rows, count})});
  const Term chosen = flat(g.op("Where", {is_inside}));
  return {g.op("GatherV2", {values, chosen, zero}), g.op("GatherV2", {rows, chosen, zero}), shape};
}

void concat_gradient(GradientContext& g) {
  const ConcatInputs in(g.forward());
  std::vector<Term> values;
  for (int i = in.first; i < in.end; ++i) values.push_back(g.input(i));
  const std::vector<Term> shapes = g.outputs("ShapeN", values);
  std::vector<Term> arguments = {cast(g.input(in.axis), DType::kInt32)};
  arguments.insert(arguments.end(), shapes.begin(), shapes.end());
  const std::vector<Term> offsets = g.outputs("ConcatOffset", arguments);

  // Whether a gradient is sparse is part of the graph, so it has to follow from the static axis.
  const Tensor* axis = g.input(in.axis).info().constant();
  const int rank = g.output().shape().rank();
  const bool stays_sparse =
      g.incoming().is_sparse() && axis != nullptr && (rank > 0 || axis->int_at(0) >= 0);
  const bool along_rows =
      stays_sparse && (axis->int_at(0) == 0 || (rank > 0 && axis->int_at(0) == -rank));
  const Term grad = stays_sparse ? Term() : g.grad();
  for (int i = in.first; i < in.end; ++i) {
    if (!g.needs(i)) continue;
    const Term offset = offsets[i - in.first];
    const Term shape = shapes[i - in.first];
    if (stays_sparse) {
      g.set(i, sparse_part(g, along_rows, offset, shape));
    } else {
      g.set(i, g.op("Slice", {grad, offset, shape}));
    }
  }
}

void concat_offset_rule(ShapeContext& c) {
  require(c.num_outputs() > 0, "there are no shapes to concatenate");
  c.with_rank(0, 0);
  Shape length = Shape::of_rank(1);
  for (int i = 1; i < c.num_inputs(); ++i) length = merge(length, c.input(i));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, length);
}

void concat_offset_kernel(KernelContext& k) {
  Shape so_far = k.input(1).to_ints();
  const int axis = normalize_axis(k.input(0).int_at(0), so_far.rank());
  so_far[axis] = 0;
  for (int i = 0; i < k.num_outputs(); ++i) {
    Dims offset(so_far.rank(), 0);
    offset[axis] = so_far[axis];
    k.set_output(i, Tensor::of_ints(DType::kInt32, k.output_shape(i), offset));
    so_far = joined(so_far, k.input(i + 1).to_ints(), axis);
  }
}

void concat_rows(RowContext& c) {
  const ConcatInputs in(c.node());
  if (c.names_later_axis(in.axis)) c.cut(in.first, in.end);
}

const OpDef kOps[] = {
    {.signature = "Pack(values: N * T) -> (output: T); N: int; T: type; axis: int = 0",
     .shape = pack_rule,
     .gradient = pack_gradient,
     .kernel = pack_kernel,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "Concat(concat_dim: int32, values: N * T) -> (output: T); N: int; T: type",
     .shape = concat_rule,
     .gradient = concat_gradient,
     .kernel = concat_kernel,
     .rows = concat_rows,
     .runs_on_device = true},
    {.signature = "ConcatV2(values: N * T, axis: Tidx) -> (output: T); N: int; T: type; "
                  "Tidx: index = int32",
     .shape = concat_rule,
     .gradient = concat_gradient,
     .kernel = concat_kernel,
     .rows = concat_rows,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "ConcatOffset(concat_dim: int32, shape: N * int32) -> (offset: N * int32); "
                  "N: int",
     .shape = concat_offset_rule,
     .gradient = no_gradient,
     .kernel = concat_offset_kernel,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
