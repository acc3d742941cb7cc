#pragma once

// Shared by the ops on sparse tensors, which work out on the host where values go, and leave the
// values to the back end.

#include "ops/math_support.h"

namespace flowstone::sparse {

using math::call;
using Ints = std::vector<int64_t>;
using Index = std::span<const int64_t>;

// A list of indices of one rank.
class Indices {
 public:
  explicit Indices(int64_t rank) : rank_(rank) {}
  explicit Indices(const Tensor& matrix);

  int64_t rank() const { return rank_; }
  int64_t size() const { return size_; }
  Index operator[](int64_t i) const {
    return {flat_.data() + i * rank_, static_cast<std::size_t>(rank_)};
  }
  // Returns the new entry, which may be changed until the next is added.
  std::span<int64_t> add(Index index);
  void append(const Indices& other);
  Indices leading() const;  // without the last axis
  Tensor tensor() const;

  // The positions of the entries in row-major order. Equal ones keep their order.
  Ints order() const;
  Indices at(const Ints& positions) const;
  // Where each entry lies in a dense tensor. An axis of size 1 broadcasts; so do missing first
  // ones.
  Ints offsets(const Shape& shape) const;

  void check_bounds(const Shape& shape) const;
  void check_order() const;  // row-major, without repeats

 private:
  int64_t rank_;
  int64_t size_ = 0;
  Ints flat_;
};

// The distinct indices in row-major order, and which of them each entry has.
struct Groups {
  explicit Groups(const Indices& indices);

  Indices keys;
  Ints of_entry;
};

// A sparse tensor whose indices lie inside its shape.
struct Sparse {
  Sparse(const Tensor& index_matrix, Tensor value_vector, const Tensor& dense_shape);
  // From three inputs in a row.
  Sparse(const KernelContext& k, int first)
      : Sparse(k.input(first), k.input(first + 1), k.input(first + 2)) {}

  Indices indices;
  Tensor values;
  Shape shape;
};

// Checks the shapes of a sparse tensor's three inputs and returns its rank, or kUnknown.
int64_t check_parts(const ShapeContext& c, int indices, int values, int shape);
inline int64_t check_parts(const ShapeContext& c, int first) {
  return check_parts(c, first, first + 1, first + 2);
}
// For the first outputs, which are indices, values and, if there is a third, a shape.
void set_parts(ShapeContext& c, int64_t rank);
void set_parts(KernelContext& k, const Indices& indices, Tensor values, const Shape& shape);

Shape to_shape(const Tensor& sizes);
Tensor to_tensor(Index values);
Tensor take(const KernelContext& k, const Tensor& vector, const Ints& positions);
Tensor join(const std::vector<Tensor>& vectors);
// A vector in which values[i] has gone into element targets[i]. What gets nothing is zero.
Tensor combine(const KernelContext& k, Combine how, const Tensor& values, const Ints& targets,
               int64_t size);

Term element_count(Term x);
Term positions_of(Term x);  // 0, 1, ... in int32, one for each element
Term gather(Term x, Term indices, int axis = 0);

}  // namespace flowstone::sparse
