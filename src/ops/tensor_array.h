#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/kernel_context.h"

namespace flowstone {

// Elements share memory with the tensors that were written. Each run makes its own arrays, so they
// need no lock.
class TensorArray : public Resource {
  struct Layout;

 public:
  // From the attrs of a TensorArrayV3 node.
  TensorArray(const Node& node, int64_t size);
  TensorArray(std::shared_ptr<Layout> layout, int order)
      : layout_(std::move(layout)), order_(order), clears_(order % 2 == 1) {}

  int64_t size() const { return layout_->size; }
  const Shape& element_shape() const { return layout_->element_shape; }
  void require_dtype(DType dtype) const;
  // Announces the shape of elements that are written or expected.
  void require_shape(const Shape& shape);
  // Grows the array to this size if it is dynamic.
  void make_room(int64_t size);

  void write(KernelContext& k, int64_t index, Tensor value);
  // An element that was never written is zeros, if its shape is known here or from `expected`.
  Tensor read(KernelContext& k, int64_t index, const Shape& expected);

  // The array in which one differentiation sums the gradients of these elements.
  std::shared_ptr<TensorArray> gradients(const std::string& source);

  void close();
  bool is_closed() const { return is_closed_; }

 private:
  // What an array shares with its gradients.
  struct Layout {
    std::string name;
    DType dtype = DType::kInvalid;
    int64_t size = 0;
    Shape element_shape;
    bool is_uniform = false;
    bool is_dynamic = false;
    std::vector<Shape> shapes;  // of the elements written so far, unless the array is uniform
  };

  struct Element {
    Tensor value;
    bool was_read = false;
  };

  Element& element_at(int64_t index);
  Shape shape_at(int64_t index) const;

  std::shared_ptr<Layout> layout_;
  std::vector<Element> elements_;  // up to the last one that was used
  std::map<std::string, std::shared_ptr<TensorArray>> gradients_;
  int order_ = 0;  // 1 for gradients, 2 for theirs
  bool clears_ = true;
  bool is_closed_ = false;
};

}  // namespace flowstone
