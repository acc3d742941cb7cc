// Elementwise arithmetic and reductions on sparse tensors.

#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

// Two lists of indices, laid over each other.
struct Overlay {
  Overlay(const Indices& a, const Indices& b) : keys(a) {
    keys.append(b);
    Groups groups(keys);
    keys = std::move(groups.keys);
    of_a.assign(groups.of_entry.begin(), groups.of_entry.begin() + a.size());
    of_b.assign(groups.of_entry.begin() + a.size(), groups.of_entry.end());
  }

  Indices keys;
  Ints of_a;
  Ints of_b;
};

Overlay overlay(const Sparse& a, const Sparse& b) {
  require(a.shape == b.shape, "the operands' shapes {} and {} differ", a.shape, b.shape);
  return {a.indices, b.indices};
}

void add_shape(ShapeContext& c) {
  set_parts(c, merge_dim(check_parts(c, 0), check_parts(c, 3)));
  c.with_rank(6, 0);
}

// The threshold applies only where both operands have a value.
void add_kernel(KernelContext& k) {
  const Sparse a(k, 0);
  const Sparse b(k, 3);
  const Overlay both = overlay(a, b);
  const int64_t count = both.keys.size();
  Tensor sums = combine(k, Combine::kSum, a.values, both.of_a, count);
  k.backend().scatter(Combine::kSum, to_tensor(both.of_b), b.values, sums);
  const Tensor is_small = k.map(
      [](Expr sum, Expr least) {
        return abs(cast(sum, DType::kFloat64)) < cast(least, DType::kFloat64);
      },
      sums, k.input(6));
  Ints owners(count);
  for (const int64_t i : both.of_a) owners[i] |= 1;
  for (const int64_t i : both.of_b) owners[i] |= 2;
  Ints kept;
  for (int64_t i = 0; i < count; ++i) {
    if (owners[i] != 3 || !is_small.data<bool>()[i]) kept.push_back(i);
  }
  set_parts(k, both.keys.at(kept), take(k, sums, kept), a.shape);
}

void add_gradient(GradientContext& g) {
  const std::vector<Term> parts =
      g.outputs("SparseAddGrad", {g.grad(1), g.input(0), g.input(3), g.output(0)});
  g.set(1, parts[0]);
  g.set(4, parts[1]);
}

void add_grad_shape(ShapeContext& c) {
  const Shape sum = merge(c.with_rank(3, 2), {c.with_rank(0, 1)[0], kUnknown});
  for (int i = 0; i < 2; ++i)
    c.set_output(i, {merge(c.with_rank(1 + i, 2), {kUnknown, sum[1]})[0]});
}

void add_grad_kernel(KernelContext& k) {
  const Indices sum(k.input(3));
  for (int i = 0; i < 2; ++i) {
    const Overlay both(sum, Indices(k.input(1 + i)));
    const Tensor spread = combine(k, Combine::kSum, k.input(0), both.of_a, both.keys.size());
    k.set_output(i, take(k, spread, both.of_b));
  }
}

void add_grad_gradient(GradientContext& g) {
  const Term sum = g.input(3);
  g.set(0, call("SparseAddGrad", g.grad(0), sum, sum, g.input(1)) +
               call("SparseAddGrad", g.grad(1), sum, sum, g.input(2)));
}

void extremum_shape(ShapeContext& c) {
  merge_dim(check_parts(c, 0), check_parts(c, 3));
  set_parts(c, kUnknown);
}

template <ScalarOp kOp>
void extremum_kernel(KernelContext& k) {
  const Sparse a(k, 0);
  const Sparse b(k, 3);
  const Overlay both = overlay(a, b);
  const Tensor values = k.map([](Expr x, Expr y) { return apply(kOp, x, y); },
                              combine(k, Combine::kSum, a.values, both.of_a, both.keys.size()),
                              combine(k, Combine::kSum, b.values, both.of_b, both.keys.size()));
  set_parts(k, both.keys, values, a.shape);
}

void dense_add_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, c.input(3));
}

void dense_add_kernel(KernelContext& k) {
  const Sparse a(k, 0);
  const Tensor& b = k.input(3);
  require(a.shape == b.shape(), "the operands' shapes {} and {} differ", a.shape, b.shape());
  Tensor sum = b.clone().reshaped({b.size()});
  k.backend().scatter(Combine::kSum, to_tensor(a.indices.offsets(a.shape)), a.values, sum);
  k.set_output(0, sum.reshaped(a.shape));
}

void dense_add_gradient(GradientContext& g) {
  if (g.needs(1)) g.set(1, call("GatherNd", g.grad(), g.input(0)));
  g.set(3, g.grad());
}

void cwise_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, {c.input(0).dim(0)});
}

template <ScalarOp kOp>
void cwise_kernel(KernelContext& k) {
  const Sparse x(k, 0);
  const Tensor& dense = k.input(3);
  require(broadcast(x.shape, dense.shape()) == x.shape,
          "the dense shape {} does not broadcast to the sparse shape {}", dense.shape(), x.shape);
  const Tensor met =
      dense.size() == 1 ? dense.reshaped({}) : take(k, dense, x.indices.offsets(dense.shape()));
  k.set_output(0, k.map([](Expr a, Expr b) { return apply(kOp, a, b); }, x.values, met));
}

// The elements of `dense`, which broadcasts, at the indices of the forward op's sparse input.
Term at_entries(GradientContext& g, Term dense) {
  const Term zeros = call("Fill", shape_of(g.input(1)), dense.like(0));
  return call("SparseDenseCwiseAdd", g.input(0), zeros, g.input(2), dense);
}

template <ScalarOp kOp>
void cwise_gradient(GradientContext& g) {
  const Term dense = g.input(3);
  Term of_values = g.grad();
  if (kOp == ScalarOp::kMul) of_values = of_values * at_entries(g, dense);
  if (kOp == ScalarOp::kDiv) of_values = of_values / at_entries(g, dense);
  g.set(1, of_values);
  if (!g.needs(3)) return;
  Term of_met = g.grad();
  if (kOp == ScalarOp::kMul) of_met = of_met * g.input(1);
  if (kOp == ScalarOp::kDiv) of_met = -of_values * g.output();
  const Term sources = at_entries(g, reshape(positions_of(dense), shape_of(dense)));
  g.set(3, reshape(call("UnsortedSegmentSum", of_met, sources, element_count(dense)),
                   shape_of(dense)));
}

// Which axes of the input stay in the result; -1 stands for a reduced one that is kept.
Dims remaining_axes(int rank, const Dims& axes, bool keep_dims) {
  Dims is_reduced(rank, 0);
  for (const int64_t axis : axes) is_reduced[normalize_axis(axis, rank)] = 1;
  Dims remaining;
  for (int axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis] == 0 || keep_dims) remaining.push_back(is_reduced[axis] == 0 ? axis : -1);
  }
  return remaining;
}

Dims pick(const int64_t* values, Dims axes, int64_t if_reduced) {
  for (int64_t& axis : axes) axis = axis < 0 ? if_reduced : values[axis];
  return axes;
}

void reduce_shape(ShapeContext& c) {
  check_parts(c, 0);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, Shape::unknown());
  if (c.num_outputs() > 1) return;
  const std::optional<Dims> axes = c.ints(3);
  if (c.value(2) == nullptr || !axes) return;
  const Shape shape = c.as_shape(2);
  const Dims remaining = remaining_axes(shape.rank(), *axes, c.attr("keep_dims").as_bool());
  c.set_output(0, pick(shape.begin(), remaining, 1));
}

// Only stored values take part. The result is sparse if the op has three outputs.
void reduce(KernelContext& k, Combine how) {
  const Sparse x(k, 0);
  const Dims axes =
      remaining_axes(x.shape.rank(), k.input(3).to_ints(), k.attr("keep_dims").as_bool());
  const Shape shape = pick(x.shape.begin(), axes, 1);
  Indices targets(shape.rank());
  for (int64_t i = 0; i < x.indices.size(); ++i) {
    const Dims target = pick(x.indices[i].data(), axes, 0);
    targets.add({target.begin(), target.end()});
  }
  if (k.num_outputs() == 1) {
    const int64_t size = shape.size();
    return k.set_output(0, combine(k, how, x.values, targets.offsets(shape), size).reshaped(shape));
  }
  const Groups groups(targets);
  set_parts(k, groups.keys, combine(k, how, x.values, groups.of_entry, groups.keys.size()), shape);
}

template <Combine kHow>
void reduce_kernel(KernelContext& k) {
  reduce(k, kHow);
}

void reduce_sum_gradient(GradientContext& g) {
  const Term shape = g.input(2);
  const Term rank = element_count(shape);
  const Term axes = call("FloorMod", flat(g.input(3)), rank);
  const Term mentions = call("UnsortedSegmentSum", call("OnesLike", axes), axes, rank);
  const Term kept = math::choose(call("Greater", mentions, g.integer(0)), shape.like(1), shape);
  g.set(1, at_entries(g, reshape(g.grad(), kept)));
}

void softmax_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, c.with_rank(1, 1));
}

void softmax_kernel(KernelContext& k) {
  const Sparse x(k, 0);
  require(x.shape.rank() >= 2, "needs at least rank 2, not the shape {}", x.shape);
  const Groups rows(x.indices.leading());
  const auto over_row = [&](Combine how, const Tensor& values) {
    return take(k, combine(k, how, values, rows.of_entry, rows.keys.size()), rows.of_entry);
  };
  const Tensor powers = k.map([](Expr value, Expr most) { return exp(value - most); }, x.values,
                              over_row(Combine::kMax, x.values));
  k.set_output(0, k.map([](Expr power, Expr sum) { return power / sum; }, powers,
                        over_row(Combine::kSum, powers)));
}

void softmax_gradient(GradientContext& g) {
  const Term sums =
      g.op("SparseReduceSum", {g.input(0), g.grad() * g.output(), g.input(2), g.integer(-1)},
           {{"keep_dims", true}});
  g.set(1, (g.grad() - at_entries(g, sums)) * g.output());
}

#define TWO_SPARSE \
  "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
#define CWISE \
  "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> (output: T); T: number"
#define REDUCE "(input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32)"
#define TO_DENSE " -> (output: T); keep_dims: bool = false; "
#define TO_SPARSE \
  " -> (output_indices: int64, output_values: T, output_shape: int64); keep_dims: bool = false; "

const OpDef kOps[] = {
    {.signature = "SparseAdd(" TWO_SPARSE ", thresh: Treal) -> "
                  "(sum_indices: int64, sum_values: T, sum_shape: int64); T: number; Treal: real",
     .shape = add_shape,
     .gradient = add_gradient,
     .kernel = add_kernel},
    {.signature = "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, "
                  "sum_indices: int64) -> (a_val_grad: T, b_val_grad: T); T: number",
     .shape = add_grad_shape,
     .gradient = add_grad_gradient,
     .kernel = add_grad_kernel},
    {.signature = "SparseSparseMaximum(" TWO_SPARSE
                  ") -> (output_indices: int64, output_values: T); T: real",
     .shape = extremum_shape,
     .kernel = extremum_kernel<ScalarOp::kMax>},
    {.signature = "SparseSparseMinimum(" TWO_SPARSE
                  ") -> (output_indices: int64, output_values: T); T: number",
     .shape = extremum_shape,
     .kernel = extremum_kernel<ScalarOp::kMin>},
    {.signature = "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) "
                  "-> (output: T); T: number; Tindices: index",
     .shape = dense_add_shape,
     .gradient = dense_add_gradient,
     .kernel = dense_add_kernel},
    {.signature = "SparseDenseCwiseAdd" CWISE,
     .shape = cwise_shape,
     .gradient = cwise_gradient<ScalarOp::kAdd>,
     .kernel = cwise_kernel<ScalarOp::kAdd>},
    {.signature = "SparseDenseCwiseMul" CWISE,
     .shape = cwise_shape,
     .gradient = cwise_gradient<ScalarOp::kMul>,
     .kernel = cwise_kernel<ScalarOp::kMul>},
    {.signature = "SparseDenseCwiseDiv" CWISE,
     .shape = cwise_shape,
     .gradient = cwise_gradient<ScalarOp::kDiv>,
     .kernel = cwise_kernel<ScalarOp::kDiv>},
    {.signature = "SparseReduceSum" REDUCE TO_DENSE "T: number",
     .shape = reduce_shape,
     .gradient = reduce_sum_gradient,
     .kernel = reduce_kernel<Combine::kSum>},
    {.signature = "SparseReduceSumSparse" REDUCE TO_SPARSE "T: number",
     .shape = reduce_shape,
     .kernel = reduce_kernel<Combine::kSum>},
    {.signature = "SparseReduceMax" REDUCE TO_DENSE "T: real",
     .shape = reduce_shape,
     .kernel = reduce_kernel<Combine::kMax>},
    {.signature = "SparseReduceMaxSparse" REDUCE TO_SPARSE "T: real",
     .shape = reduce_shape,
     .kernel = reduce_kernel<Combine::kMax>},
    {.signature = "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T); "
                  "T: {float32, float64}",
     .shape = softmax_shape,
     .gradient = softmax_gradient,
     .kernel = softmax_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
