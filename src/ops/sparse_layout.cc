// Ops that move the values of sparse tensors without computing with them.

#include <algorithm>
#include <numeric>

#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

// A scalar or a vector lists positions along the only axis.
Shape as_index_matrix(const Shape& indices) {
  require(indices.rank() <= 2, "sparse_indices must have at most rank 2, not shape {}", indices);
  if (!indices.has_rank()) return Shape::of_rank(2);
  return indices.rank() == 2 ? indices : Shape{indices.size(), 1};
}

void to_dense_shape(ShapeContext& c) {
  c.with_rank(1, 1);
  c.set_output(0, c.as_shape(1));
}

void to_dense_kernel(KernelContext& k) {
  const Indices indices(k.input(0).reshaped(as_index_matrix(k.input(0).shape())));
  const Shape shape = to_shape(k.input(1));
  const Tensor& values = k.input(2);
  require(indices.rank() == shape.rank(), "indices of rank {} do not fit the shape {}",
          indices.rank(), shape);
  require(values.rank() == 0 || values.shape() == Shape{indices.size()},
          "sparse_values must have the shape [] or [{}], not {}", indices.size(), values.shape());
  require(k.input(3).rank() == 0, "default_value must be a scalar, not of shape {}",
          k.input(3).shape());
  indices.check_bounds(shape);
  if (k.attr("validate_indices").as_bool()) indices.check_order();
  Tensor dense(values.dtype(), {shape.size()});
  k.fill(dense, k.input(3));
  k.backend().scatter(Combine::kReplace, to_tensor(indices.offsets(shape)), values, dense);
  k.set_output(0, dense.reshaped(shape));
}

// Each element's gradient goes to the value that it came from. The default counts as the last.
void to_dense_gradient(GradientContext& g) {
  const Term values = g.input(2);
  const Term count = element_count(values);
  const Term sources =
      g.op("SparseToDense",
           {g.input(0), g.input(1), reshape(positions_of(values), shape_of(values)), count},
           g.attrs({"validate_indices"}));
  const Term sums = call("UnsortedSegmentSum", g.grad(), sources, count + 1);
  if (g.needs(2)) g.set(2, reshape(gather(sums, positions_of(values)), shape_of(values)));
  if (g.needs(3)) g.set(3, gather(sums, count));
}

void reorder_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, c.with_rank(0, 2));
  c.set_output(1, c.with_rank(1, 1));
}

void reorder_kernel(KernelContext& k) {
  const Sparse x(k, 0);
  const Ints order = x.indices.order();
  set_parts(k, x.indices.at(order), take(k, x.values, order), x.shape);
}

void reorder_gradient(GradientContext& g) {
  const Term sources =
      g.outputs("SparseReorder", {g.input(0), positions_of(g.input(1)), g.input(2)})[1];
  g.set(1, call("UnsortedSegmentSum", g.grad(1), sources, element_count(sources)));
}

void reshape_shape(ShapeContext& c) {
  const Shape indices = c.with_rank(0, 2);
  merge_dim(indices[1], c.with_rank(1, 1)[0]);
  const Shape sizes = c.with_rank(2, 1);
  c.set_output(0, {indices[0], sizes[0]});
  c.set_output(1, sizes);
}

Shape resolve_sizes(const Shape& from, const Dims& wanted) {
  Shape to = wanted;
  int64_t* open = std::find(to.dims().begin(), to.dims().end(), -1);
  const bool has_open = open != to.dims().end();
  if (has_open) *open = 1;
  for (const int64_t size : to) {
    require(size >= 0, "the shape {} may have one size of -1, and no other negative one", wanted);
  }
  if (has_open) {
    require(to.size() > 0, "cannot infer the missing size in {}, as another is 0", wanted);
    *open = from.size() / to.size();
  }
  require(to.size() == from.size(), "cannot reshape a sparse tensor of shape {} to {}", from,
          wanted);
  return to;
}

void sparse_reshape_kernel(KernelContext& k) {
  const Sparse x(k.input(0), {}, k.input(1));
  const Shape to = resolve_sizes(x.shape, k.input(2).to_ints());
  int64_t* index = k.allocate(0).data<int64_t>();
  for (int64_t offset : x.indices.offsets(x.shape)) {
    for (int axis = to.rank() - 1; axis >= 0; --axis) {
      index[axis] = offset % to[axis];
      offset /= to[axis];
    }
    index += to.rank();
  }
  k.set_output(1, to_tensor({to.begin(), to.end()}));
}

void concat_shape(ShapeContext& c) {
  const int n = c.num_inputs() / 3;
  require(n >= 2, "needs at least 2 sparse tensors, not {}", n);
  int64_t rank = kUnknown;
  int64_t count = 0;
  for (int i = 0; i < n; ++i) {
    rank = merge_dim(rank, check_parts(c, i, n + i, 2 * n + i));
    count = add_dims(count, merge_dim(c.input(i).dim(0), c.input(n + i).dim(0)));
  }
  c.set_output(0, {count, rank});
  c.set_output(1, {count});
  c.set_output(2, {rank});
}

void concat_kernel(KernelContext& k) {
  const int n = k.num_inputs() / 3;
  Shape shape = to_shape(k.input(2 * n));
  const int axis = normalize_axis(k.attr("concat_dim").as_int(), shape.rank());
  shape[axis] = 0;
  Indices indices(shape.rank());
  std::vector<Tensor> values;
  for (int i = 0; i < n; ++i) {
    const Sparse x(k.input(i), k.input(n + i), k.input(2 * n + i));
    for (int other = 0; other < shape.rank(); ++other) {
      require(other == axis || x.shape[other] == shape[other],
              "the shapes {} and {} may differ only in axis {}", k.input(2 * n).to_ints(), x.shape,
              axis);
    }
    const int64_t start = std::exchange(shape[axis], add_dims(shape[axis], x.shape[axis]));
    for (int64_t j = 0; j < x.indices.size(); ++j) indices.add(x.indices[j])[axis] += start;
    values.push_back(x.values);
  }
  const Ints order = indices.order();
  set_parts(k, indices.at(order), take(k, join(values), order), shape);
}

void concat_gradient(GradientContext& g) {
  const int n = g.num_inputs() / 3;
  std::vector<Term> inputs(g.num_inputs());
  for (int i = 0; i < 3 * n; ++i) inputs[i] = g.input(i);
  Term count = g.integer(0);
  for (int i = n; i < 2 * n; ++i) {
    inputs[i] = positions_of(g.input(i)) + count;
    count = count + element_count(g.input(i));
  }
  const Term sources = g.outputs("SparseConcat", inputs, g.attrs({"concat_dim"}))[1];
  const Term joined = call("UnsortedSegmentSum", g.grad(1), sources, count);
  for (int i = n; i < 2 * n; ++i) g.set(i, gather(joined, inputs[i]));
}

// Gives the part of x in a box as the outputs `first`, `first + step` and `first + 2 * step`.
void set_slice(KernelContext& k, const Sparse& x, const Dims& start, Dims size, int first,
               int step) {
  const int rank = x.shape.rank();
  for (int axis = 0; axis < rank; ++axis) {
    size[axis] = std::clamp<int64_t>(x.shape[axis] - start[axis], 0, size[axis]);
  }
  Indices indices(rank);
  Ints kept;
  Ints moved(rank);
  for (int64_t i = 0; i < x.indices.size(); ++i) {
    bool is_inside = true;
    for (int axis = 0; axis < rank; ++axis) {
      moved[axis] = x.indices[i][axis] - start[axis];
      is_inside = is_inside && moved[axis] >= 0 && moved[axis] < size[axis];
    }
    if (!is_inside) continue;
    indices.add(moved);
    kept.push_back(i);
  }
  k.set_output(first, indices.tensor());
  k.set_output(first + step, take(k, x.values, kept));
  k.set_output(first + 2 * step, to_tensor({size.begin(), size.end()}));
}

void slice_shape(ShapeContext& c) {
  const int64_t rank = check_parts(c, 0);
  merge_dim(merge_dim(rank, c.with_rank(3, 1)[0]), c.with_rank(4, 1)[0]);
  set_parts(c, rank);
}

void slice_kernel(KernelContext& k) {
  const Dims start = k.input(3).to_ints();
  const Dims size = k.input(4).to_ints();
  for (int64_t axis = 0; axis < k.input(3).size(); ++axis) {
    require(start[axis] >= 0 && size[axis] >= 0, "start {} and size {} must not be negative", start,
            size);
  }
  set_slice(k, Sparse(k, 0), start, size, 0, 1);
}

void slice_gradient(GradientContext& g) {
  g.set(1, call("SparseSliceGrad", g.grad(1), g.input(0), g.input(3), g.output(0)));
}

void slice_grad_shape(ShapeContext& c) {
  const Shape indices = c.with_rank(1, 2);
  merge_dim(indices[1], check_parts(c, 3, 0, 2));
  c.set_output(0, {indices[0]});
}

// A slice keeps the order of the entries.
void slice_grad_kernel(KernelContext& k) {
  const Indices whole(k.input(1));
  const Indices part(k.input(3));
  const auto* start = k.input(2).data<std::uint64_t>();
  const auto is_moved = [&](Index from, Index to) {
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] - start[axis] != static_cast<std::uint64_t>(to[axis])) return false;
    }
    return true;
  };
  Ints sources;
  for (int64_t i = 0; i < whole.size() && std::ssize(sources) < part.size(); ++i) {
    if (is_moved(whole[i], part[std::ssize(sources)])) sources.push_back(i);
  }
  require(std::ssize(sources) == part.size(), "output_indices[{}] is not among the input's",
          sources.size());
  k.set_output(0, combine(k, Combine::kReplace, k.input(0), sources, whole.size()));
}

void slice_grad_gradient(GradientContext& g) {
  const Term numbers =
      call("SparseSliceGrad", positions_of(g.input(0)) + 1, g.input(1), g.input(2), g.input(3));
  g.set(0, call("UnsortedSegmentSum", g.grad(), numbers - 1, element_count(g.input(0))));
}

void split_shape(ShapeContext& c) {
  const int n = c.num_outputs() / 3;
  require(n >= 1, "num_split must be at least 1");
  c.with_rank(0, 0);
  const int64_t rank = check_parts(c, 1);
  for (int i = 0; i < n; ++i) {
    c.set_output(i, {kUnknown, rank});
    c.set_output(n + i, {kUnknown});
    c.set_output(2 * n + i, {rank});
  }
}

// If the axis does not divide evenly, the first parts are longer by one.
void split_kernel(KernelContext& k) {
  const Sparse x(k, 1);
  const int n = k.num_outputs() / 3;
  const int axis = normalize_axis(k.input(0).int_at(0), x.shape.rank());
  const int64_t length = x.shape[axis];
  require(n <= length, "cannot split an axis of size {} into {} parts", length, n);
  Dims start(x.shape.rank(), 0);
  Dims size = x.shape.dims();
  for (int i = 0; i < n; ++i) {
    size[axis] = length / n + (i < length % n ? 1 : 0);
    set_slice(k, x, start, size, i, n);
    start[axis] += size[axis];
  }
}

void split_gradient(GradientContext& g) {
  const int n = g.num_outputs() / 3;
  const std::vector<Term> sources =
      g.outputs("SparseSplit", {g.input(0), g.input(1), positions_of(g.input(2)), g.input(3)},
                g.attrs({"num_split"}));
  std::vector<Term> terms(n);
  for (int i = 0; i < n; ++i) {
    terms[i] = call("UnsortedSegmentSum", g.grad(n + i), sources[n + i], element_count(g.input(2)));
  }
  g.set(2, g.op("AddN", terms));
}

void fill_shape(ShapeContext& c) {
  const int64_t rank = check_parts(c, 0);
  require(rank != 0, "a scalar has no rows to fill");
  c.with_rank(3, 0);
  set_parts(c, rank);
  c.set_output(2, {c.as_shape(2).dim(0)});
  c.set_output(3, {c.input(0).dim(0)});
}

// Entries are sorted by row, and keep their order within one.
void fill_kernel(KernelContext& k) {
  Sparse x(k, 0);
  const int64_t count = x.indices.size();
  const std::span<bool> is_empty = k.allocate(2, {x.shape[0]}).elements<bool>();
  std::fill(is_empty.begin(), is_empty.end(), true);
  for (int64_t i = 0; i < count; ++i) is_empty[x.indices[i][0]] = false;
  Ints filler(x.shape.rank());
  for (; filler[0] < x.shape[0]; ++filler[0]) {
    if (is_empty[filler[0]]) x.indices.add(filler);
  }
  Indices rows(1);
  for (int64_t i = 0; i < x.indices.size(); ++i) rows.add(x.indices[i].first(1));
  Ints order = rows.order();
  k.set_output(0, x.indices.at(order).tensor());
  int64_t* places = k.allocate(3).data<int64_t>();
  for (int64_t i = 0; i < rows.size(); ++i) {
    if (order[i] < count) places[order[i]] = i;
    order[i] = std::min(order[i], count);
  }
  k.set_output(1, take(k, join({x.values, k.input(3)}), order));
}

void fill_gradient(GradientContext& g) {
  const std::vector<Term> parts = g.outputs("SparseFillEmptyRowsGrad", {g.output(3), g.grad(1)});
  g.set(1, parts[0]);
  g.set(3, parts[1]);
}

void fill_grad_shape(ShapeContext& c) {
  c.with_rank(1, 1);
  c.set_output(0, c.with_rank(0, 1));
  c.set_output(1, {});
}

void fill_grad_kernel(KernelContext& k) {
  const Tensor& places = k.input(0);
  k.backend().gather(k.input(1), 0, places, k.allocate(0));
  Tensor rest = k.input(1).clone();
  k.backend().scatter(Combine::kReplace, places, Tensor::zeros(rest.dtype(), {}), rest);
  k.backend().reduce(Combine::kSum, rest, {0}, k.allocate(1));
}

void fill_grad_gradient(GradientContext& g) {
  const Term size = cast(shape_of(g.input(1)), DType::kInt64);
  g.set(1, g.op("SparseToDense", {g.input(0), size, g.grad(0), g.grad(1)},
                {{"validate_indices", false}}));
}

const OpDef kOps[] = {
    {.signature = "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, "
                  "sparse_values: T, default_value: T) -> (dense: T); "
                  "validate_indices: bool = true; T: type; Tindices: index",
     .shape = to_dense_shape,
     .gradient = to_dense_gradient,
     .kernel = to_dense_kernel},
    {.signature = "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) -> "
                  "(output_indices: int64, output_values: T); T: type",
     .shape = reorder_shape,
     .gradient = reorder_gradient,
     .kernel = reorder_kernel},
    {.signature = "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) -> "
                  "(output_indices: int64, output_shape: int64)",
     .shape = reshape_shape,
     .gradient = no_gradient,
     .kernel = sparse_reshape_kernel},
    {.signature = "SparseConcat(indices: N * int64, values: N * T, shapes: N * int64) -> "
                  "(output_indices: int64, output_values: T, output_shape: int64); "
                  "concat_dim: int; N: int; T: type",
     .shape = concat_shape,
     .gradient = concat_gradient,
     .kernel = concat_kernel},
    {.signature = "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) "
                  "-> (output_indices: int64, output_values: T, output_shape: int64); T: type",
     .shape = slice_shape,
     .gradient = slice_gradient,
     .kernel = slice_kernel},
    {.signature = "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64, "
                  "output_indices: int64) -> (val_grad: T); T: number",
     .shape = slice_grad_shape,
     .gradient = slice_grad_gradient,
     .kernel = slice_grad_kernel},
    {.signature = "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) -> "
                  "(output_indices: num_split * int64, output_values: num_split * T, "
                  "output_shape: num_split * int64); num_split: int; T: type",
     .shape = split_shape,
     .gradient = split_gradient,
     .kernel = split_kernel},
    {.signature = "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, "
                  "default_value: T) -> (output_indices: int64, output_values: T, "
                  "empty_row_indicator: bool, reverse_index_map: int64); T: type",
     .shape = fill_shape,
     .gradient = fill_gradient,
     .kernel = fill_kernel},
    {.signature = "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> "
                  "(d_values: T, d_default_value: T); T: type",
     .shape = fill_grad_shape,
     .gradient = fill_grad_gradient,
     .kernel = fill_grad_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
