#include "ops/math_support.h"

#include <cmath>

namespace flowstone::math {
namespace {

// NaN unless it is one constant.
double exponent_of(const Node& power) {
  const Tensor* exponent = power.inputs[1].info().constant();
  return exponent != nullptr && exponent->size() == 1 ? exponent->double_at(0) : NAN;
}

}  // namespace

bool is_computable(DType dtype) {
  return is_floating(dtype) || is_integer(dtype) || dtype == DType::kBool;
}

int64_t broadcast_source(const Shape& from, const Shape& to, int64_t i) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= from.rank(); ++back) {
    const int64_t size = from[from.rank() - back];
    const int64_t full_size = to[to.rank() - back];
    if (size != 1) source += i % full_size * stride;
    stride *= size;
    i /= full_size;
  }
  return source;
}

Term choose(Term condition, Term a, Term b) { return call("SelectV2", condition, a, b); }
Term zero_unless(Term condition, Term x) { return choose(condition, x, x.like(0)); }
Term zero_where(Term condition, Term x) { return choose(condition, x.like(0), x); }

Term sum_to_shape_of(Term x, Term dense) {
  if (x.shape().is_known() && x.shape() == dense.shape()) return dense;
  const Term shape = shape_of(x);
  return reshape(reduce_sum(dense, call("BroadcastGradientArgs", shape, shape_of(dense))), shape);
}

bool is_root_of_norm(const Node& node) {
  const Node& sum = *node.inputs[0].node;
  if (sum.type() != "Sum" || !sum.attr("keep_dims").as_bool()) return false;
  const Node& power = *sum.inputs[0].node;
  if (node.type() == "Sqrt") return power.type() == "Mul" && power.inputs[0] == power.inputs[1];
  if (node.type() != "Pow" || power.type() != "Pow" || power.inputs[0].node->type() != "Abs") {
    return false;
  }
  const double order = exponent_of(power);
  // The exponents are reciprocals, as far as rounding to their type allows.
  const double slack = size_of(node.outputs[0].dtype) == 2 ? 1e-2 : 1e-6;
  return order > 0 && order != 1 && std::abs(order * exponent_of(node) - 1) < slack;
}

bool is_power_in_norm(const Node& node) {
  for (const Node* sum : node.consumers) {
    for (const Node* root : sum->consumers) {
      if (root->type() == "Pow" && root->inputs[0].node == sum && is_root_of_norm(*root)) {
        return sum->inputs[0].node == &node;
      }
    }
  }
  return false;
}

}  // namespace flowstone::math
