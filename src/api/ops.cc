#include "flowstone/ops.h"

#include <cmath>

#include "api/access.h"

namespace flowstone::api {
namespace {

Tensors as_tensors(const Operand& a, const Operand& b) {
  const Tensor* model = a.tensor() != nullptr ? a.tensor() : b.tensor();
  check(model != nullptr, "one of two operands must be a tensor");
  return {a.like(*model), b.like(*model)};
}

Tensor binary(const std::string& type, const Operand& a, const Operand& b) {
  return add_op(type, as_tensors(a, b));
}

Tensor integer(const Tensor& beside, int value) { return beside.graph().constant(value); }

Tensor reduce(const std::string& type, const Tensor& x, Axes axes, bool keep_dims) {
  const std::optional<Shape> shape = x.shape();
  if (axes.empty() && shape) {
    for (int axis = 0; axis < std::ssize(*shape); ++axis) axes.push_back(axis);
  }
  const Tensor over = shape || !axes.empty()
                          ? int_vector(x.graph(), axes)
                          : add_op("Range", {integer(x, 0), add_op("Rank", {x}), integer(x, 1)});
  return add_op(type, {x, over}, {{"keep_dims", keep_dims}});
}

std::vector<Attr> window(int stride, Padding padding) {
  return {{"strides", {1, stride, stride, 1}},
          {"padding", padding == Padding::kSame ? "SAME" : "VALID"}};
}

Tensor pool(const std::string& type, const Tensor& images, int size, std::vector<Attr> attrs) {
  attrs.push_back({"ksize", {1, size, size, 1}});
  return add_op(type, {images}, attrs);
}

flowstone::Tensor exact_integer(long double number, flowstone::DType dtype) {
  const int bits = static_cast<int>(8 * size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1);
  const long double limit = std::ldexp(1.0L, bits);
  check(
      number == std::trunc(number) && number < limit && number >= (is_unsigned(dtype) ? 0 : -limit),
      "{} cannot hold {}", dtype, number);
  if (dtype == flowstone::DType::kUInt64) {
    return flowstone::Tensor::scalar(static_cast<std::uint64_t>(number));
  }
  return flowstone::Tensor::of_ints(dtype, {}, Dims{static_cast<int64_t>(number)});
}

}  // namespace

Tensor add_op(const std::string& type, const Tensors& inputs, const std::vector<Attr>& attrs) {
  check(!inputs.empty(), "{} needs at least one tensor", type);
  return inputs[0].graph().op(type, inputs, attrs).output();
}

Tensor int_vector(const Graph& graph, const std::vector<int64_t>& values) {
  return graph.constant(guarded([&] {
    return Access::array(
        flowstone::Tensor::of_ints(flowstone::DType::kInt32, {std::ssize(values)}, values));
  }));
}

Tensor Operand::like(const Tensor& other) const {
  if (const Tensor* given = tensor()) return *given;
  const long double number = std::get<long double>(value_);
  const flowstone::DType dtype = to_engine(other.dtype());
  return other.graph().constant(guarded([&] {
    return Access::array(is_integer(dtype)
                             ? exact_integer(number, dtype)
                             : flowstone::Tensor::scalar(dtype, static_cast<double>(number)));
  }));
}

Tensor operator+(const Operand& a, const Operand& b) { return binary("Add", a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return binary("Sub", a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return binary("Mul", a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return binary("Less", a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return binary("LessEqual", a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return binary("Greater", a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return binary("GreaterEqual", a, b); }
Tensor operator&(const Tensor& a, const Tensor& b) { return binary("LogicalAnd", a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return binary("LogicalOr", a, b); }
Tensor operator!(const Tensor& x) { return add_op("LogicalNot", {x}); }
Tensor operator-(const Tensor& x) { return add_op("Neg", {x}); }
Tensor equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return binary("NotEqual", a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary("Maximum", a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary("Minimum", a, b); }
Tensor pow(const Operand& a, const Operand& b) { return binary("Pow", a, b); }

Tensor operator/(const Operand& a, const Operand& b) {
  const Tensors both = as_tensors(a, b);
  return add_op(is_integer(to_engine(both[0].dtype())) ? "Div" : "RealDiv", both);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const Tensors both = as_tensors(a, b);
  return add_op("SelectV2", {condition, both[0], both[1]});
}

Tensor abs(const Tensor& x) { return add_op("Abs", {x}); }
Tensor square(const Tensor& x) { return add_op("Square", {x}); }
Tensor sqrt(const Tensor& x) { return add_op("Sqrt", {x}); }
Tensor exp(const Tensor& x) { return add_op("Exp", {x}); }
Tensor log(const Tensor& x) { return add_op("Log", {x}); }
Tensor sin(const Tensor& x) { return add_op("Sin", {x}); }
Tensor cos(const Tensor& x) { return add_op("Cos", {x}); }
Tensor tanh(const Tensor& x) { return add_op("Tanh", {x}); }
Tensor sigmoid(const Tensor& x) { return add_op("Sigmoid", {x}); }
Tensor relu(const Tensor& x) { return add_op("Relu", {x}); }
Tensor cast(const Tensor& x, DType dtype) { return add_op("Cast", {x}, {{"DstT", dtype}}); }

Tensor reduce_sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce("Sum", x, axes, keep_dims);
}

Tensor reduce_mean(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce("Mean", x, axes, keep_dims);
}

Tensor reduce_max(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce("Max", x, axes, keep_dims);
}

Tensor reduce_min(const Tensor& x, const Axes& axes, bool keep_dims) {
  return reduce("Min", x, axes, keep_dims);
}

Tensor argmax(const Tensor& x, int axis) { return add_op("ArgMax", {x, integer(x, axis)}); }

Tensor shape_of(const Tensor& x) { return add_op("Shape", {x}); }

Tensor reshape(const Tensor& x, const Shape& shape) {
  return add_op("Reshape", {x, int_vector(x.graph(), shape)});
}

Tensor transpose(const Tensor& x, const Axes& order) {
  return add_op("Transpose", {x, int_vector(x.graph(), order)});
}

Tensor expand_dims(const Tensor& x, int axis) {
  return add_op("ExpandDims", {x, integer(x, axis)});
}

Tensor slice(const Tensor& x, const Shape& begin, const Shape& size) {
  return add_op("Slice", {x, int_vector(x.graph(), begin), int_vector(x.graph(), size)});
}

Tensor concat(const Tensors& parts, int axis) {
  if (parts.size() < 2) return add_op("Identity", parts);
  Tensors inputs = parts;
  inputs.push_back(integer(parts[0], axis));
  return add_op("ConcatV2", inputs);
}

Tensor stack(const Tensors& parts, int axis) { return add_op("Pack", parts, {{"axis", axis}}); }

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  return add_op("GatherV2", {x, indices, integer(x, axis)});
}

Tensor one_hot(const Tensor& indices, int depth) {
  const Graph graph = indices.graph();
  return add_op("OneHot",
                {indices, graph.constant(depth), graph.constant(1.0F), graph.constant(0.0F)});
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const auto is_matrix = [](const Tensor& x) {
    const std::optional<Shape> shape = x.shape();
    return shape && shape->size() <= 2;
  };
  return add_op(is_matrix(a) && is_matrix(b) ? "MatMul" : "BatchMatMulV2", {a, b});
}

Tensor conv2d(const Tensor& images, const Tensor& filter, int stride, Padding padding) {
  return add_op("Conv2D", {images, filter}, window(stride, padding));
}

Tensor max_pool(const Tensor& images, int size, int stride, Padding padding) {
  return pool("MaxPool", images, size, window(stride, padding));
}

Tensor avg_pool(const Tensor& images, int size, int stride, Padding padding) {
  return pool("AvgPool", images, size, window(stride, padding));
}

Tensor softmax(const Tensor& logits) { return add_op("Softmax", {logits}); }
Tensor log_softmax(const Tensor& logits) { return add_op("LogSoftmax", {logits}); }

Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels) {
  return add_op(is_integer(to_engine(labels.dtype())) ? "SparseSoftmaxCrossEntropyWithLogits"
                                                      : "SoftmaxCrossEntropyWithLogits",
                {logits, labels});
}

Tensor dropout(const Tensor& x, const Operand& rate) {
  const Tensor share = rate.like(x);
  if (rate.tensor() == nullptr) {
    const flowstone::Tensor* known = Access::output(x.graph(), share).info().constant();
    const double number = known != nullptr ? known->double_at(0) : 0;
    check(number >= 0 && number < 1, "a dropout rate must be in [0, 1), not {}", number);
  }
  const Tensor noise = add_op("RandomUniform", {shape_of(x)}, {{"dtype", x.dtype()}});
  return x * (cast(noise >= share, x.dtype()) / (1 - share));
}

Tensor identity(const Tensor& x, const std::string& name) {
  return x.graph().op("Identity", {x}, {}, name).output();
}

Tensor stop_gradient(const Tensor& x) { return add_op("StopGradient", {x}); }

Tensor assign(const Variable& variable, const Operand& value) {
  return add_op("Assign", {variable, value.like(variable)});
}

Tensor assign_add(const Variable& variable, const Operand& amount) {
  return add_op("AssignAdd", {variable, amount.like(variable)});
}

}  // namespace flowstone::api
