#include "ops/tensor_array.h"

#include <algorithm>

#include "ops/container_limit.h"
#include "ops/views.h"

namespace flowstone {

TensorArray::TensorArray(const Node& node, int64_t size)
    : layout_(std::make_shared<Layout>(
          Layout{.name = node.name,
                 .dtype = node.attr("dtype").as_dtype(),
                 .size = size,
                 .element_shape = node.attr("element_shape").as_shape(),
                 .is_uniform = node.attr("identical_element_shapes").as_bool(),
                 .is_dynamic = node.attr("dynamic_size").as_bool()})),
      clears_(node.attr("clear_after_read").as_bool()) {
  require(size >= 0, "the size of a TensorArray cannot be negative, but is {}", size);
  check_container_size(size);
}

void TensorArray::require_dtype(DType dtype) const {
  require(dtype == layout_->dtype, "the TensorArray '{}' holds {}, not {}", layout_->name,
          layout_->dtype, dtype);
}

void TensorArray::require_shape(const Shape& shape) {
  Shape& known = layout_->element_shape;
  if (known == shape) return;
  require(known.is_compatible_with(shape),
          "the elements of the TensorArray '{}' have shape {}, not {}; with infer_shape=False and "
          "no element_shape they may differ",
          layout_->name, known, shape);
  if (layout_->is_uniform) known = merge(known, shape);
}

void TensorArray::make_room(int64_t size) {
  if (!layout_->is_dynamic || order_ > 0) return;
  check_container_size(size);
  layout_->size = std::max(layout_->size, size);
}

TensorArray::Element& TensorArray::element_at(int64_t index) {
  require(index >= 0 && index < size(), "index {} is outside the TensorArray '{}' of size {}",
          index, layout_->name, size());
  if (index >= std::ssize(elements_)) elements_.resize(index + 1);
  return elements_[index];
}

Shape TensorArray::shape_at(int64_t index) const {
  const std::vector<Shape>& shapes = layout_->shapes;
  return index < std::ssize(shapes) && shapes[index].has_rank() ? shapes[index] : element_shape();
}

void TensorArray::write(KernelContext& k, int64_t index, Tensor value) {
  make_room(index + 1);
  Element& element = element_at(index);
  require_shape(value.shape());
  if (order_ == 0) {
    require(!element.value && !element.was_read,
            "cannot write to index {} of the TensorArray '{}': it has already been {}", index,
            layout_->name, element.was_read ? "read" : "written to");
    if (!layout_->is_uniform) {
      std::vector<Shape>& shapes = layout_->shapes;
      shapes.resize(elements_.size(), Shape::unknown());
      shapes[index] = value.shape();
    }
  } else if (element.value && !element.was_read) {
    require(element.value.shape() == value.shape(),
            "cannot add a gradient of shape {} to one of {}", value.shape(), element.value.shape());
    value = k.map([](Expr a, Expr b) { return a + b; }, within_reach(k, element.value), value);
  }
  element = {std::move(value), false};
}

Tensor TensorArray::read(KernelContext& k, int64_t index, const Shape& expected) {
  Element& element = element_at(index);
  const bool is_repeated = std::exchange(element.was_read, true);
  if (element.value) return clears_ ? std::move(element.value) : element.value;
  require(!is_repeated || !clears_ || order_ > 0,
          "cannot read index {} of the TensorArray '{}' twice: it was cleared after the first "
          "read; make the array with clear_after_read=False",
          index, layout_->name);
  const Shape shape = merge(shape_at(index), expected);
  require(shape.is_known(),
          "cannot read index {} of the TensorArray '{}': it has not been written to, and zeros "
          "cannot stand in for elements of the partly known shape {}",
          index, layout_->name, shape);
  return zeros(k, layout_->dtype, shape);
}

// A differentiation inside a loop uses the same array in every iteration, so nothing may be left
// over. An element is written once and read often, so its gradient is written often and read once,
// which clears it. The next order is the other way round, and a write after a read starts afresh.
std::shared_ptr<TensorArray> TensorArray::gradients(const std::string& source) {
  std::shared_ptr<TensorArray>& found = gradients_[source];
  if (found == nullptr) found = std::make_shared<TensorArray>(layout_, order_ + 1);
  return found;
}

void TensorArray::close() {
  elements_.clear();
  is_closed_ = true;
}

}  // namespace flowstone
