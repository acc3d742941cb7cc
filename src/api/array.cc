#include <ostream>

#include "api/access.h"

namespace flowstone::api {
namespace {

constexpr int64_t kPrintedElements = 100;

flowstone::Shape known_shape(const Shape& shape) {
  flowstone::Shape known = to_engine(shape);
  check(known.is_known(), "an array cannot have the shape {}", known);
  return known;
}

}  // namespace

flowstone::DType to_engine(DType dtype) {
  const flowstone::DType known = dtype_numbered(static_cast<int>(dtype));
  check(known != flowstone::DType::kInvalid, "{} is not a dtype", static_cast<int>(dtype));
  return known;
}

flowstone::Shape to_engine(const Shape& shape) {
  Dims dims;
  for (const int64_t size : shape) {
    check(size >= kAny, "an axis cannot have the size {}", size);
    dims.push_back(size);
  }
  return dims;
}

const flowstone::Tensor& Access::tensor(const Array& array) {
  check(array.has_value(), "the array has no value");
  return array.elements_->tensor;
}

Array Access::array(flowstone::Tensor tensor) {
  Array array;
  if (!tensor) return array;
  array.elements_ = std::make_shared<Elements>();
  array.elements_->tensor = tensor.claim() ? std::move(tensor) : tensor.clone();
  return array;
}

Array Array::allocate(DType dtype, const Shape& shape, std::size_t count) {
  return guarded([&] {
    const flowstone::Shape known = known_shape(shape);
    check(std::cmp_equal(known.size(), count), "the shape {} has {} elements, but {} were given",
          known, known.size(), count);
    return Access::array({to_engine(dtype), known});
  });
}

Array Array::zeros(const Shape& shape, DType dtype) {
  return guarded([&] {
    return Access::array(flowstone::Tensor::zeros(to_engine(dtype), known_shape(shape)));
  });
}

Array::Array(const Array& other) {
  if (other.has_value()) *this = guarded([&] { return Access::array(Access::tensor(other)); });
}

DType Array::dtype() const { return static_cast<DType>(Access::tensor(*this).dtype()); }

Shape Array::shape() const {
  const flowstone::Shape& shape = Access::tensor(*this).shape();
  return {shape.begin(), shape.end()};
}

std::size_t Array::size() const { return Access::tensor(*this).size(); }

void* Array::data(DType dtype) const {
  check(this->dtype() == dtype, "the array holds {}, not {}", to_engine(this->dtype()),
        to_engine(dtype));
  return elements_->tensor.data();
}

void Array::require_single() const {
  check(size() == 1, "an array of shape {} is not one item", elements_->tensor.shape());
}

bool Array::operator==(const Array& other) const {
  if (!has_value() || !other.has_value()) return has_value() == other.has_value();
  return elements_->tensor.is_identical_to(other.elements_->tensor);
}

std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << name_of(dtype_numbered(static_cast<int>(dtype)));
}

std::ostream& operator<<(std::ostream& stream, const Array& array) {
  if (!array.has_value()) return stream << "(no value)";
  return stream << guarded([&] { return Access::tensor(array).summarize(kPrintedElements); });
}

}  // namespace flowstone::api
