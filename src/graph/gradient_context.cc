#include "graph/gradient_context.h"

#include <algorithm>
#include <optional>

namespace flowstone {
namespace {

// The axes along which `own` is stretched to meet `other`, if static shapes settle that. Summing
// over an axis that turns out to have size 1 does no harm.
std::optional<Dims> stretched_axes(const Shape& own, const Shape& other) {
  if (other.rank() == 0) return Dims();
  if (!own.has_rank() || !other.has_rank()) return std::nullopt;
  const int rank = std::max(own.rank(), other.rank());
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int from_end = axis - rank;
    const int64_t theirs = -from_end > other.rank() ? 1 : other.dim(from_end);
    if (-from_end > own.rank() || (own.dim(from_end) == 1 && theirs != 1)) {
      axes.push_back(axis);
    } else if (own.dim(from_end) == kUnknown && theirs != 1) {
      return std::nullopt;
    }
  }
  return axes;
}

}  // namespace

GradientContext::GradientContext(Graph& graph, Site site, Node& forward,
                                 std::vector<Gradient> of_outputs, std::vector<bool> needed)
    : Builder(graph, std::move(site)),
      forward_(forward),
      of_outputs_(std::move(of_outputs)),
      needed_(std::move(needed)),
      of_inputs_(forward.inputs.size()) {}

Attrs GradientContext::attrs(std::initializer_list<std::string_view> names) const {
  Attrs chosen;
  for (std::string_view name : names) chosen.push_back({std::string(name), attr(name)});
  return chosen;
}

Term GradientContext::grad(int i) {
  Gradient& gradient = of_outputs_[i];
  gradient = {gradient ? to_dense(*this, gradient) : zeros_like(output(i)), {}, {}};
  return term(gradient.values);
}

void GradientContext::set_unbroadcast(int i, Term dense) {
  const Term own = input(i);
  const Term other = input(1 - i);
  std::optional<Dims> axes = stretched_axes(own.shape(), other.shape());
  if (own == other) axes = Dims();
  if (!axes) {
    const Term shape = shape_of(own);
    const Term dynamic_axes = op("BroadcastGradientArgs", {shape, shape_of(other)});
    set(i, reshape(reduce_sum(dense, dynamic_axes), shape));
  } else if (axes->empty()) {
    set(i, dense);
  } else {
    const int added = std::max(other.shape().rank() - own.shape().rank(), 0);
    if (std::ssize(*axes) == added || added == 0) {
      set(i, reduce_sum(dense, ints(*axes), added == 0));
    } else {
      const Term sum = reduce_sum(dense, ints(*axes));
      set(i, reshape(sum, shape_of(own)));
    }
  }
}

Term to_dense(Builder& builder, const Gradient& gradient) {
  const Term values = builder.term(gradient.values);
  if (!gradient.is_sparse()) return values;
  require(static_cast<bool>(gradient.dense_shape),
          "the slices '{}' have no dense shape, so they cannot be made dense", values.name());
  const Term rows = builder.op(
      "StridedSlice",
      {builder.term(gradient.dense_shape), builder.ints({0}), builder.ints({1}), builder.ints({1})},
      {{"shrink_axis_mask", 1}});
  return builder.op("UnsortedSegmentSum", {values, builder.term(gradient.indices), rows});
}

void pass_gradient(GradientContext& g) { g.set(0, g.incoming()); }

}  // namespace flowstone
