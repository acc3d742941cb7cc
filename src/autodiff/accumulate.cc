#include "autodiff/accumulate.h"

#include <algorithm>

namespace flowstone {
namespace {

Term slice_of(Term vector, int64_t first, Attrs masks) {
  Builder& b = *vector.builder;
  return b.op("StridedSlice", {vector, b.ints({first}), b.ints({first + 1}), b.ints({1})},
              std::move(masks));
}

Term concatenate(Builder& builder, std::vector<Term> parts) {
  parts.push_back(builder.integer(0));
  return builder.op("ConcatV2", parts);
}

Gradient all_rows(Term dense) {
  Builder& b = *dense.builder;
  const Term shape = shape_of(dense);
  const Term rows = slice_of(shape, 0, {{"shrink_axis_mask", 1}});
  return {dense, b.op("Range", {b.integer(0), rows, b.integer(1)}), shape};
}

}  // namespace

DType gradient_dtype(Output x) {
  return x.dtype() == DType::kResource ? x.info().held_dtype : x.dtype();
}

const Shape& gradient_shape(Output x) {
  return x.dtype() == DType::kResource ? x.info().held_shape : x.shape();
}

Gradient accumulate(Builder& builder, const std::vector<Gradient>& parts) {
  if (parts.size() <= 1) return parts.empty() ? Gradient() : parts[0];
  std::vector<Term> dense;
  std::vector<Gradient> sparse;
  for (const Gradient& part : parts) {
    if (part.is_sparse()) {
      sparse.push_back(part);
    } else {
      dense.push_back(builder.term(part.values));
    }
  }
  if (dense.size() > 1) dense = {builder.op("AddN", dense)};
  if (sparse.empty()) return {dense[0], {}, {}};
  if (!dense.empty()) sparse.push_back(all_rows(dense[0]));

  const bool is_wide = std::any_of(sparse.begin(), sparse.end(), [](const Gradient& part) {
    return part.indices.dtype() == DType::kInt64;
  });
  std::vector<Term> values;
  std::vector<Term> indices;
  Output dense_shape;
  for (const Gradient& part : sparse) {
    values.push_back(builder.term(part.values));
    indices.push_back(cast(builder.term(part.indices), is_wide ? DType::kInt64 : DType::kInt32));
    if (!dense_shape) dense_shape = part.dense_shape;
  }
  const Term all_values = concatenate(builder, values);
  return {all_values, concatenate(builder, indices), dense_shape};
}

Gradient no_slices(Builder& builder, DType dtype, Term dense_shape, DType index_dtype) {
  const Term row_shape = slice_of(dense_shape, 1, {{"end_mask", 1}});
  const Term shape = concatenate(builder, {builder.ints({0}, dense_shape.dtype()), row_shape});
  const Term values = builder.op("Fill", {shape, builder.constant(Tensor::zeros(dtype, {}))});
  return {values, builder.ints({}, index_dtype), dense_shape};
}

}  // namespace flowstone
