#include "ops/math_support.h"

namespace flowstone::math {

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
  return power.type() == "Pow" && power.inputs[0].node->type() == "Abs";
}

}  // namespace flowstone::math
