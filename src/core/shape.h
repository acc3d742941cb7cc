#pragma once

#include <cstdint>
#include <string>

#include "core/small_vector.h"

namespace flowstone {

using std::int32_t;
using std::int64_t;

// Sizes, strides or axes: one number for each axis of a tensor.
using Dims = SmallVector<int64_t, 6>;

inline constexpr int64_t kUnknown = -1;

// The sizes of a tensor's axes. While a graph is built, a size or the rank may be unknown.
class Shape {
 public:
  Shape() = default;  // a scalar
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  Shape(Dims dims) : dims_(std::move(dims)) {}
  static Shape unknown();
  static Shape of_rank(int64_t rank);  // every size unknown; kUnknown gives unknown()

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : -1; }
  bool is_known() const;
  // The number of elements, or kUnknown. Throws if it overflows.
  int64_t size() const { return has_rank_ && dims_.empty() ? 1 : product(); }

  // Unchecked.
  int64_t& operator[](int64_t axis) { return dims_[axis]; }
  int64_t operator[](int64_t axis) const { return dims_[axis]; }
  // Checked; a negative axis counts from the end. kUnknown if the rank is unknown.
  int64_t dim(int64_t axis) const;

  Dims& dims() { return dims_; }
  const Dims& dims() const { return dims_; }
  const int64_t* begin() const { return dims_.begin(); }
  const int64_t* end() const { return dims_.end(); }

  // Axes [first, last), clamped and counted as in a Python slice. Unknown if the rank is.
  Shape slice(int64_t first, int64_t last = INT32_MAX) const;
  // Concatenation. Unknown if either rank is.
  Shape operator+(const Shape& other) const;

  bool operator==(const Shape& other) const = default;
  bool is_compatible_with(const Shape& other) const;
  // Whether every shape that fits `other` fits this one too.
  bool covers(const Shape& other) const;

  std::string to_string() const;  // "[?,28,28]"

 private:
  int64_t product() const;

  Dims dims_;
  bool has_rank_ = true;
};

// All of these accept unknowns, and throw InvalidArgument with the values if there is no answer.
Shape merge(const Shape& a, const Shape& b);  // what is known from either
Shape relax(const Shape& a, const Shape& b);  // what is common to both
Shape broadcast(const Shape& a, const Shape& b);
int64_t merge_dim(int64_t a, int64_t b);
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);
// An axis in [-rank, rank) as one in [0, rank).
int normalize_axis(int64_t axis, int rank);
// Row-major strides, in elements.
Dims strides_of(const Shape& shape);

}  // namespace flowstone
