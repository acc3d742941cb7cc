#include "backend/cpu/products/widen.h"

#include <algorithm>
#include <array>

#include "backend/backend.h"

namespace flowstone::products {
namespace {

void convert(const Tensor& from, Tensor& to) {
  const ScalarProgram program = {.inputs = {from.dtype()},
                                 .steps = {{ScalarOp::kInput, from.dtype(), {0, -1, -1}},
                                           {ScalarOp::kCast, to.dtype(), {0, -1, -1}}},
                                 .results = {1}};
  cpu_backend().compile(program)->run(std::array{&from}, std::array{&to});
}

}  // namespace

void compute_as(DType wide, const Tensor& a, const Tensor& b, Tensor& out,
                FunctionRef<void(const Tensor&, const Tensor&, Tensor&)> compute) {
  if (out.dtype() == wide) return compute(a, b, out);
  Tensor wide_a(wide, a.shape());
  Tensor wide_b(wide, b.shape());
  Tensor wide_out(wide, out.shape());
  convert(a, wide_a);
  convert(b, wide_b);
  compute(wide_a, wide_b, wide_out);
  convert(wide_out, out);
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
