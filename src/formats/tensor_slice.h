#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace flowstone {

// A box within a tensor of the shape `whole`.
struct TensorSlice {
  static constexpr int64_t kAll = -1;  // as a length; files tell it from the axis's size

  Shape whole;
  Dims starts;
  Dims lengths;

  static TensorSlice all_of(const Shape& whole);
  // From text such as "4 2 0,2:-". The result is valid.
  static TensorSlice parse(std::string_view spec);

  bool is_valid() const;
  Shape shape() const;
  // The key under which tables keep this slice of the tensor `name`.
  std::string key(std::string_view name) const;
};

TensorSlice intersection(const TensorSlice& a, const TensorSlice& b);

// Copies the elements that two slices of one tensor have in common.
void copy_intersection(const TensorSlice& from, const Tensor& source, const TensorSlice& to,
                       Tensor& target);

// Whether any two share an element. All are slices of one shape.
bool any_overlap(std::vector<const TensorSlice*> slices);

}  // namespace flowstone
