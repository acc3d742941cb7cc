#include "backend/cuda/folding.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/prelude.h"
#include "backend/scalar_table.h"

namespace flowstone::cuda {
namespace {

std::string_view expression_of(ScalarOp op, DType dtype) {
#define FLOWSTONE_ROW(name, expression) {ScalarOp::name, #expression},
  using Row = std::pair<ScalarOp, std::string_view>;
  static constexpr Row kFloating[] = {FLOWSTONE_FLOATING_OPS(FLOWSTONE_ROW)};
  static constexpr Row kInteger[] = {FLOWSTONE_INTEGER_OPS(FLOWSTONE_ROW)};
  static constexpr Row kBool[] = {FLOWSTONE_BOOL_OPS(FLOWSTONE_ROW)};
#undef FLOWSTONE_ROW
  std::span<const Row> rows = kBool;
  if (is_floating(dtype)) rows = kFloating;
  if (is_integer(dtype)) rows = kInteger;
  for (const Row& row : rows) {
    if (row.first == op) return row.second;
  }
  fail(Code::kInternal, "values of {} cannot be combined in this way", dtype);
}

std::string identity_of(Combine how, DType dtype) {
  if (how != Combine::kMin && how != Combine::kMax) return how == Combine::kProd ? "1" : "0";
  const bool greatest = how == Combine::kMin;
  if (dtype == DType::kBool) return greatest ? "true" : "false";
  const std::string sign = greatest ? "" : "-";
  if (is_floating(dtype)) return sign + "bit_cast<float>(0x7F800000U)";
  return sign + (dtype == DType::kInt32 ? "0x7FFFFFFF" : "0x7FFFFFFFFFFFFFFF") +
         (greatest ? "" : " - 1");
}

}  // namespace

std::string definitions(DType dtype) {
  return "#define TYPE " + std::string(type_name(dtype)) + "\n";
}

std::string definitions(DType dtype, Combine how) {
  return definitions(dtype) + "#define UNSIGNED_TYPE " +
         (size_of(dtype) == 8 ? "uint64_t" : "uint32_t") + "\n#define IDENTITY " +
         identity_of(how, dtype) + "\n#define COMBINE " +
         std::string(expression_of(cpu::scalar_op(how, dtype), dtype)) + "\n";
}

void launch_threads(Gpu& gpu, const std::string& definitions, std::string_view file,
                    int64_t threads, Arguments& arguments, int block) {
  gpu.launch(gpu.kernel(definitions, {"prelude", "fold_common", file}), {divide_up(threads, block)},
             {block}, arguments);
}

int team_depth(int64_t length, int most) {
  constexpr int64_t kElementsPerThread = 8;
  const int64_t wanted = std::clamp<int64_t>(divide_up(length, kElementsPerThread), 1, most);
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)));
}

Tensor cast_to(const Backend& backend, DType dtype, const Tensor& x) {
  if (x.dtype() == dtype) return x;
  Tensor result(dtype, x.shape(), backend.device());
  cast_into(backend, x, result);
  return result;
}

Tensor stand_in(DType dtype, const Tensor& out) {
  return out.dtype() == dtype ? out : Tensor(dtype, out.shape(), out.device());
}

void cast_into(const Backend& backend, const Tensor& from, Tensor& to) {
  if (from.dtype() == to.dtype() && from.address() == to.address()) return;
  ScalarProgram program;
  cast(Expr::input(program, from.dtype()), to.dtype()).emit();
  const Tensor alike = from.reshaped(to.shape());
  backend.compile(program)->run(std::array{&alike}, std::array{&to});
}

}  // namespace flowstone::cuda
