#include "core/shape.h"

#include <algorithm>

#include "core/error.h"

namespace flowstone {
namespace {

constexpr int64_t kMaxRank = 254;

bool dims_fit(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }

}  // namespace

Shape Shape::unknown() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

Shape Shape::of_rank(int64_t rank) {
  require(rank <= kMaxRank, "a tensor has at most {} axes, not {}", kMaxRank, rank);
  return rank < 0 ? unknown() : Shape(Dims(rank, kUnknown));
}

bool Shape::is_known() const {
  return has_rank_ && std::all_of(begin(), end(), [](int64_t dim) { return dim >= 0; });
}

int64_t Shape::product() const {
  if (!has_rank_) return kUnknown;
  // Zeros are left out of the check, so that strides of an empty tensor cannot overflow either.
  int64_t nonzero = 1;
  bool empty = false;
  for (int64_t dim : dims_) {
    if (dim < 0) return kUnknown;
    empty |= dim == 0;
    if (dim != 0 && __builtin_mul_overflow(nonzero, dim, &nonzero)) {
      fail(Code::kInvalidArgument, "shape {} has too many elements", *this);
    }
  }
  return empty ? 0 : nonzero;
}

int64_t Shape::dim(int64_t axis) const {
  return has_rank_ ? dims_[normalize_axis(axis, rank())] : kUnknown;
}

Shape Shape::slice(int64_t first, int64_t last) const {
  if (!has_rank_) return unknown();
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank() : axis, 0, rank());
  };
  Shape part;
  for (int64_t axis = clamp(first); axis < clamp(last); ++axis) part.dims_.push_back(dims_[axis]);
  return part;
}

Shape Shape::operator+(const Shape& other) const {
  if (!has_rank_ || !other.has_rank_) return unknown();
  Shape joined = *this;
  joined.dims_.append(other.dims_);
  return joined;
}

bool Shape::is_compatible_with(const Shape& other) const {
  return !has_rank_ || !other.has_rank_ ||
         std::equal(begin(), end(), other.begin(), other.end(), dims_fit);
}

bool Shape::covers(const Shape& other) const {
  if (!has_rank_) return true;
  return other.has_rank_ &&
         std::equal(begin(), end(), other.begin(), other.end(),
                    [](int64_t a, int64_t b) { return a == kUnknown || a == b; });
}

std::string Shape::to_string() const {
  if (!has_rank_) return "<unknown>";
  std::string text = "[";
  for (int64_t dim : dims_) {
    if (text.size() > 1) text += ',';
    text += dim == kUnknown ? "?" : std::to_string(dim);
  }
  return text + "]";
}

Shape merge(const Shape& a, const Shape& b) {
  require(a.is_compatible_with(b), "shapes {} and {} are not compatible", a, b);
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < b.rank(); ++axis) merged[axis] = std::max(a[axis], b[axis]);
  return merged;
}

Shape relax(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::unknown();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) common[axis] = kUnknown;
  }
  return common;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  const bool a_is_longer = a.rank() >= b.rank();
  Shape result = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  const int offset = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = result[offset + axis];
    const int64_t other = shorter[axis];
    if (other == 1) continue;
    require(dim == 1 || dims_fit(dim, other), "Incompatible shapes: {} vs. {}", a, b);
    dim = dim == 1 ? other : std::max(dim, other);
  }
  return result;
}

int64_t merge_dim(int64_t a, int64_t b) {
  require(dims_fit(a, b), "dimensions must be equal, but are {} and {}", a, b);
  return std::max(a, b);
}

int64_t add_dims(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} is too large", a, b);
  return sum;
}

int64_t multiply_dims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} is too large", a, b);
  return product;
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is not in [{}, {})", axis, -rank, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims strides_of(const Shape& shape) {
  Dims strides(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

}  // namespace flowstone
