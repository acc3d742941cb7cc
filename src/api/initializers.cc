#include <cmath>

#include "api/access.h"
#include "flowstone/training.h"

namespace flowstone::api {
namespace {

// The standard deviation of a standard normal that is cut at two of its own.
constexpr double kTruncatedStddev = 0.87962566103423978;

Initializer drawn(const char* type, double scale, double offset) {
  return [=](const Graph& graph, const Shape& shape, DType dtype) {
    return add_op(type, {int_vector(graph, shape)}, {{"dtype", dtype}}) * scale + offset;
  };
}

// How many inputs reach one output (`axis` 2), or outputs one input (`axis` 1).
double fan(const Shape& shape, int axis) {
  const int64_t rank = std::ssize(shape);
  int64_t count = rank == 0 ? 1 : shape[std::max<int64_t>(rank - axis, 0)];
  for (int64_t i = 0; i < rank - 2; ++i) count *= shape[i];
  return static_cast<double>(std::max<int64_t>(count, 1));
}

}  // namespace

Initializer zeros() { return filled(0); }

Initializer filled(double value) {
  return [=](const Graph& graph, const Shape& shape, DType dtype) {
    const Tensor zero = graph.constant(Array::zeros({}, dtype));
    return add_op("Fill",
                  {int_vector(graph, shape), value == 0 ? zero : Operand(value).like(zero)});
  };
}

Initializer uniform(double low, double high) { return drawn("RandomUniform", high - low, low); }
Initializer normal(double stddev) { return drawn("RandomStandardNormal", stddev, 0); }
Initializer truncated_normal(double stddev) { return drawn("TruncatedNormal", stddev, 0); }

Initializer glorot_uniform() {
  return [](const Graph& graph, const Shape& shape, DType dtype) {
    const double limit = std::sqrt(6 / (fan(shape, 2) + fan(shape, 1)));
    return uniform(-limit, limit)(graph, shape, dtype);
  };
}

Initializer he_normal() {
  return [](const Graph& graph, const Shape& shape, DType dtype) {
    return truncated_normal(std::sqrt(2 / fan(shape, 2)) / kTruncatedStddev)(graph, shape, dtype);
  };
}

}  // namespace flowstone::api
