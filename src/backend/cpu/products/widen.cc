#include "backend/cpu/products/widen.h"

#include <algorithm>

#include "backend/cpu/widen.h"

namespace flowstone::products {

void compute_as(DType wide, const Tensor& a, const Tensor& b, Tensor& out,
                FunctionRef<void(const Tensor&, const Tensor&, Tensor&)> compute) {
  if (out.dtype() == wide) return compute(a, b, out);
  Tensor wide_out(wide, out.shape());
  compute(cpu::cast_to(wide, a), cpu::cast_to(wide, b), wide_out);
  cpu::cast_into(wide_out, out);
}

DType floating_type_for(DType dtype, std::string_view primitive) {
  if (!is_floating(dtype)) fail(Code::kUnimplemented, "{} does not support {}", primitive, dtype);
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

bool settle_if_empty(const Tensor& a, const Tensor& b, Tensor& out) {
  if (a.size() > 0 && b.size() > 0 && out.size() > 0) return false;
  std::fill_n(out.data(), out.bytes(), std::byte{0});
  return true;
}

}  // namespace flowstone::products
