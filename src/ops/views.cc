#include "ops/views.h"

namespace flowstone {
namespace {

bool is_one_run(const View& window) {
  int64_t run = 1;
  for (int axis = static_cast<int>(window.dims.size()) - 1; axis >= 0; --axis) {
    if (window.dims[axis] != 1 && window.strides[axis] != run) return false;
    run *= window.dims[axis];
  }
  return true;
}

Term open_slice(Term vector, Term bound, const char* open_side) {
  Builder& b = *vector.builder;
  const Term bounds = b.op("Pack", {bound});
  return b.op("StridedSlice", {vector, bounds, bounds, b.ints({1}, bound.dtype())},
              {{open_side, 1}});
}

}  // namespace

Tensor extract(KernelContext& k, const Tensor& x, const View& window, const Shape& shape) {
  const int64_t count = shape.size();
  if (count > 0 && is_one_run(window)) {
    const int64_t first = (window.data - x.address()) / static_cast<int64_t>(size_of(x.dtype()));
    return x.reshaped({x.size()}).rows(first, first + count).reshaped(shape);
  }
  Tensor result = k.temporary(x.dtype(), shape);
  if (count > 0) k.backend().copy(window, result.reshaped(window.dims));
  return result;
}

void insert(KernelContext& k, const Tensor& x, const View& window) {
  if (x.size() > 0) k.backend().copy(x.reshaped(window.dims), window);
}

void spread(KernelContext& k, const Tensor& x, const View& window) {
  if (Shape(window.dims).size() == 0) return;
  View from(x);
  while (from.dims.size() < window.dims.size()) {
    from.dims.insert(0, 1);
    from.strides.insert(0, 0);
  }
  for (std::size_t axis = 0; axis < from.dims.size(); ++axis) {
    if (from.dims[axis] == 1) from.strides[axis] = 0;
  }
  from.dims = window.dims;
  k.backend().copy(from, window);
}

Tensor zeros(KernelContext& k, DType dtype, const Shape& shape) {
  if (k.backend().device() == nullptr || !is_plain(dtype)) return Tensor::zeros(dtype, shape);
  Tensor result = k.temporary(dtype, shape);
  spread(k, Tensor::zeros(dtype, {}), result);
  return result;
}

Tensor& allocate_zeros(KernelContext& k, const Shape& shape) {
  Tensor& out = k.allocate(0, shape);
  spread(k, Tensor::zeros(out.dtype(), {}), out);
  return out;
}

Tensor positions_tensor(std::span<const int64_t> positions) {
  Tensor tensor(DType::kInt64, {std::ssize(positions)});
  copy_elements(DType::kInt64, positions.data(), tensor.data(), tensor.size());
  return tensor;
}

Tensor multiples_of(int64_t step, const Shape& shape) {
  Tensor multiples(DType::kInt64, shape);
  for (int64_t count = 0; int64_t & value : multiples.elements<int64_t>()) value = count++ * step;
  return multiples;
}

Tensor within_reach(const KernelContext& k, const Tensor& x) {
  return k.backend().device() == nullptr ? x.on_host() : x;
}

Tensor as_int64(KernelContext& k, const Tensor& indices) {
  if (indices.dtype() == DType::kInt64) return indices.on_host();
  if (k.backend().device() == nullptr) return k.cast(indices, DType::kInt64);
  return Tensor::of_ints(DType::kInt64, indices.shape(), indices.to_ints());
}

void require_range(KernelContext& k, const Tensor& values, int64_t low, int64_t limit,
                   RangeCheck check) {
  if (values.device() == nullptr) return check(values, limit);
  k.backend().check_range(values, low, limit, [=] { check(values.on_host(), limit); });
}

Term elements_from(Term vector, Term begin) { return open_slice(vector, begin, "end_mask"); }

Term elements_before(Term vector, Term end) { return open_slice(vector, end, "begin_mask"); }

}  // namespace flowstone
