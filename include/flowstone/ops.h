#pragma once

// The common ops, which behave as TensorFlow's of the same names. Graph::op builds all the others.

#include <concepts>

#include "flowstone/graph.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

// A tensor, or a number that takes the dtype of the tensor it meets.
class Operand {
 public:
  Operand(Tensor tensor) : value_(std::move(tensor)) {}
  Operand(const Variable& variable) : value_(Tensor(variable)) {}
  Operand(double number) : value_(number) {}
  template <std::integral T>
  Operand(T number) : value_(static_cast<long double>(number)) {}

  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  // The tensor, or the number as a constant beside `other`. A number that an integer dtype cannot
  // hold is an error.
  Tensor like(const Tensor& other) const;

 private:
  std::variant<Tensor, long double> value_;  // which holds every double and 64-bit integer
};

using Axes = std::vector<std::int64_t>;

// Element by element, broadcasting as NumPy does.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);  // integers round toward zero
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor operator&(const Tensor& a, const Tensor& b);  // of bools, as are | and !
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& x);
Tensor operator-(const Tensor& x);
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor pow(const Operand& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor cast(const Tensor& x, DType dtype);

// Over all axes, unless some are given.
Tensor reduce_sum(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor reduce_mean(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor reduce_max(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor reduce_min(const Tensor& x, const Axes& axes = {}, bool keep_dims = false);
Tensor argmax(const Tensor& x, int axis);  // int64

Tensor shape_of(const Tensor& x);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor transpose(const Tensor& x, const Axes& order = {1, 0});
Tensor expand_dims(const Tensor& x, int axis);
Tensor slice(const Tensor& x, const Shape& begin, const Shape& size);  // kAny: to the end
Tensor concat(const std::vector<Tensor>& parts, int axis);
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);
Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0);
Tensor one_hot(const Tensor& indices, int depth);  // float32

enum class Padding { kSame, kValid };

Tensor matmul(const Tensor& a, const Tensor& b);  // of matrices, or of batches of them
// Images are [batch, height, width, channels], and filters [height, width, in, out].
Tensor conv2d(const Tensor& images, const Tensor& filter, int stride = 1,
              Padding padding = Padding::kSame);
Tensor max_pool(const Tensor& images, int size, int stride, Padding padding = Padding::kValid);
Tensor avg_pool(const Tensor& images, int size, int stride, Padding padding = Padding::kValid);
Tensor softmax(const Tensor& logits);
Tensor log_softmax(const Tensor& logits);
// A loss for each row of logits. Labels are class numbers, or a row of probabilities each.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels);
Tensor dropout(const Tensor& x, const Operand& rate);

Tensor identity(const Tensor& x, const std::string& name = "");
Tensor stop_gradient(const Tensor& x);
Tensor assign(const Variable& variable, const Operand& value);
Tensor assign_add(const Variable& variable, const Operand& amount);

// An operation that runs all of these.
Operation group(const std::vector<Operation>& operations);
// What `build` makes runs only after `operations`.
Tensor after(const std::vector<Operation>& operations, const std::function<Tensor()>& build);

// The functions are called once, now. What they build runs when the graph says so.
Tensor cond(const Tensor& predicate, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false);

using Tensors = std::vector<Tensor>;

// Replaces `variables` by body(variables) while condition(variables) holds. Each keeps its shape.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& condition,
                   const std::function<Tensors(const Tensors&)>& body, const Tensors& variables);

}  // namespace flowstone::api
#pragma GCC visibility pop
