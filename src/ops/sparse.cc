#include "ops/sparse.h"

#include <algorithm>
#include <numeric>

#include "graph/call_kernel.h"

namespace flowstone::sparse {
namespace {

bool precedes(Index a, Index b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
}

Dims to_dims(Index index) {
  Dims dims;
  for (const int64_t i : index) dims.push_back(i);
  return dims;
}

}  // namespace

Indices::Indices(const Tensor& matrix) : rank_(matrix.dim(1)), size_(matrix.dim(0)) {
  require(!is_vast_and_empty(matrix.shape()), "indices cannot have the shape {}", matrix.shape());
  if (matrix.dtype() == DType::kInt64) {
    flat_.assign(matrix.data<int64_t>(), matrix.data<int64_t>() + matrix.size());
  } else {
    flat_.assign(matrix.data<int32_t>(), matrix.data<int32_t>() + matrix.size());
  }
}

std::span<int64_t> Indices::add(Index index) {
  flat_.insert(flat_.end(), index.begin(), index.end());
  ++size_;
  return std::span(flat_).last(rank_);
}

void Indices::append(const Indices& other) {
  flat_.insert(flat_.end(), other.flat_.begin(), other.flat_.end());
  size_ += other.size_;
}

Indices Indices::leading() const {
  Indices result(rank_ - 1);
  for (int64_t i = 0; i < size_; ++i) result.add((*this)[i].first(rank_ - 1));
  return result;
}

Tensor Indices::tensor() const { return to_tensor(flat_).reshaped({size_, rank_}); }

Ints Indices::order() const {
  Ints positions(size_);
  std::iota(positions.begin(), positions.end(), 0);
  const auto less = [&](int64_t a, int64_t b) { return precedes((*this)[a], (*this)[b]); };
  if (!std::is_sorted(positions.begin(), positions.end(), less)) {
    std::stable_sort(positions.begin(), positions.end(), less);
  }
  return positions;
}

Indices Indices::at(const Ints& positions) const {
  Indices result(rank_);
  for (const int64_t i : positions) result.add((*this)[i]);
  return result;
}

Ints Indices::offsets(const Shape& shape) const {
  Ints result(size_);
  for (int64_t i = 0; i < size_; ++i) {
    const Index index = (*this)[i].last(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) result[i] = result[i] * shape[axis] + index[axis];
    }
  }
  return result;
}

void Indices::check_bounds(const Shape& shape) const {
  for (int64_t i = 0; i < size_; ++i) {
    const Index index = (*this)[i];
    for (int64_t axis = 0; axis < rank_; ++axis) {
      if (index[axis] < 0 || index[axis] >= shape[axis]) {
        fail(Code::kInvalidArgument, "indices[{}] = {} is out of bounds for the shape {}", i,
             to_dims(index), shape);
      }
    }
  }
}

void Indices::check_order() const {
  for (int64_t i = 1; i < size_; ++i) {
    if (precedes((*this)[i - 1], (*this)[i])) continue;
    const bool is_early = precedes((*this)[i], (*this)[i - 1]);
    fail(Code::kInvalidArgument, "indices[{}] = {} is {}", i, to_dims((*this)[i]),
         is_early ? "out of order; tf.sparse.reorder sorts a sparse tensor" : "repeated");
  }
}

Groups::Groups(const Indices& indices) : keys(indices.rank()), of_entry(indices.size()) {
  for (const int64_t i : indices.order()) {
    if (keys.size() == 0 || precedes(keys[keys.size() - 1], indices[i])) keys.add(indices[i]);
    of_entry[i] = keys.size() - 1;
  }
}

Sparse::Sparse(const Tensor& index_matrix, Tensor value_vector, const Tensor& dense_shape)
    : indices(index_matrix), values(std::move(value_vector)), shape(to_shape(dense_shape)) {
  indices.check_bounds(shape);
}

int64_t check_parts(const ShapeContext& c, int indices, int values, int shape) {
  const Shape matrix = c.with_rank(indices, 2);
  const Shape vector = c.with_rank(values, 1);
  require(vector.is_compatible_with({matrix[0]}), "there are {} indices for {} values", matrix[0],
          vector[0]);
  const Shape sizes = c.with_rank(shape, 1);
  require(sizes.is_compatible_with({matrix[1]}),
          "the indices have rank {}, but the dense shape has rank {}", matrix[1], sizes[0]);
  return merge_dim(matrix[1], sizes[0]);
}

void set_parts(ShapeContext& c, int64_t rank) {
  c.set_output(0, {kUnknown, rank});
  c.set_output(1, {kUnknown});
  if (c.num_outputs() > 2) c.set_output(2, {rank});
}

void set_parts(KernelContext& k, const Indices& indices, Tensor values, const Shape& shape) {
  k.set_output(0, indices.tensor());
  k.set_output(1, std::move(values));
  if (k.num_outputs() > 2) k.set_output(2, to_tensor({shape.begin(), shape.end()}));
}

Shape to_shape(const Tensor& sizes) {
  const Dims dims = sizes.to_ints();
  for (const int64_t size : dims) {
    require(size >= 0, "the dense shape {} has a negative size", dims);
  }
  return dims;
}

Tensor to_tensor(Index values) {
  Tensor result(DType::kInt64, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), result.data<int64_t>());
  return result;
}

Tensor take(const KernelContext& k, const Tensor& vector, const Ints& positions) {
  Tensor result(vector.dtype(), {static_cast<int64_t>(positions.size())});
  k.backend().gather(vector.reshaped({vector.size()}), 0, to_tensor(positions), result);
  return result;
}

Tensor join(const std::vector<Tensor>& vectors) {
  int64_t size = 0;
  for (const Tensor& vector : vectors) size += vector.size();
  Tensor result(vectors[0].dtype(), {size});
  std::byte* next = result.data();
  for (const Tensor& vector : vectors) {
    if (vector.size() > 0) copy_elements(vector.dtype(), vector.data(), next, vector.size());
    next += vector.bytes();
  }
  return result;
}

Tensor combine(const KernelContext& k, Combine how, const Tensor& values, const Ints& targets,
               int64_t size) {
  Tensor result = Tensor::zeros(values.dtype(), {size});
  const Tensor where = to_tensor(targets);
  // The zeros must not take part in a maximum.
  if (how == Combine::kMax) k.backend().scatter(Combine::kReplace, where, values, result);
  k.backend().scatter(how, where, values, result);
  return result;
}

Term element_count(Term x) { return call("Size", x); }

Term positions_of(Term x) {
  return call("Range", x.builder->integer(0), element_count(x), x.builder->integer(1));
}

Term gather(Term x, Term indices, int axis) {
  return call("GatherV2", x, indices, x.builder->integer(axis));
}

}  // namespace flowstone::sparse
