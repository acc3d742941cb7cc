#include "graph/builder.h"

#include "graph/graph.h"

namespace flowstone {

Term Term::like(double value) const {
  // A complex number has no scalar of its own to convert to.
  if (is_complex(dtype())) return cast(builder->constant(Tensor::scalar(value)), dtype());
  return builder->constant(Tensor::scalar(dtype(), value));
}

Node& Builder::node(std::string_view type, const std::vector<Term>& inputs, Attrs attrs) {
  std::string name = graph_.unique_name(site_.scope + std::string(type));
  return graph_.add_node(
      {std::string(type), std::move(name), {inputs.begin(), inputs.end()}, std::move(attrs)},
      site_);
}

Term Builder::op(std::string_view type, const std::vector<Term>& inputs, Attrs attrs) {
  return term({&node(type, inputs, std::move(attrs)), 0});
}

std::vector<Term> Builder::outputs(std::string_view type, const std::vector<Term>& inputs,
                                   Attrs attrs) {
  Node& made = node(type, inputs, std::move(attrs));
  std::vector<Term> terms(made.outputs.size());
  for (int i = 0; i < std::ssize(terms); ++i) terms[i] = term({&made, i});
  return terms;
}

Term Builder::constant(Tensor value) {
  const DType dtype = value.dtype();
  return op("Const", {}, {{"value", std::move(value)}, {"dtype", dtype}});
}

Term Builder::integer(int64_t value, DType dtype) {
  return constant(Tensor::of_ints(dtype, {}, Dims{value}));
}

Term Builder::ints(const Dims& values, DType dtype) {
  return constant(Tensor::of_ints(dtype, {std::ssize(values)}, values));
}

Term shape_of(Term x, DType dtype) {
  const bool is_variable = x.dtype() == DType::kResource;
  const Shape& shape = is_variable ? x.info().held_shape : x.shape();
  // A constant does not keep x alive, in a loop's history least of all.
  if (shape.is_known()) return x.builder->ints(shape.dims(), dtype);
  return x.builder->op(is_variable ? "VariableShape" : "Shape", {x}, {{"out_type", dtype}});
}

Term rank_of(Term x) {
  return x.shape().has_rank() ? x.builder->integer(x.shape().rank()) : x.builder->op("Rank", {x});
}

Term reshape(Term x, Term shape) { return x.builder->op("Reshape", {x, shape}); }

Term flat(Term x) { return reshape(x, x.builder->ints({-1})); }

Term zeros_like(Term x) {
  Builder& builder = *x.builder;
  const DType dtype = x.dtype() == DType::kResource ? x.info().held_dtype : x.dtype();
  const bool is_plain_fill = x.shape().is_known() && dtype != DType::kVariant;
  if (dtype == x.dtype() && !is_plain_fill) return builder.op("ZerosLike", {x});
  const Term shape = shape_of(x);
  return builder.op("Fill", {shape, builder.constant(Tensor::zeros(dtype, {}))});
}

Term cast(Term x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder->op("Cast", {x}, {{"DstT", dtype}});
}

Term reduce_sum(Term x, Term axes, bool keep_dims) {
  return x.builder->op("Sum", {x, axes}, {{"keep_dims", keep_dims}});
}

Term select(Term condition, Term a, Term b) { return a.builder->op("Select", {condition, a, b}); }

}  // namespace flowstone
