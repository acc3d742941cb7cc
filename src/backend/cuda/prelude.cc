#include "backend/cuda/prelude.h"

#include "backend/cuda/gpu.h"

namespace flowstone::cuda {

const std::string& prelude() {
  static const std::string source =
      std::string(kernel_text("prelude")).append(kernel_text("scalar_formulas"));
  return source;
}

std::string_view type_name(DType dtype) {
  static constexpr std::pair<DType, std::string_view> kNames[] = {
      {DType::kFloat32, "float"},   {DType::kFloat64, "double"},    {DType::kBool, "bool"},
      {DType::kFloat16, "Float16"}, {DType::kBFloat16, "BFloat16"}, {DType::kInt8, "int8_t"},
      {DType::kInt16, "int16_t"},   {DType::kInt32, "int32_t"},     {DType::kInt64, "int64_t"},
      {DType::kUInt8, "uint8_t"},   {DType::kUInt16, "uint16_t"},   {DType::kUInt32, "uint32_t"},
      {DType::kUInt64, "uint64_t"}};
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return name;
  }
  fail(Code::kUnimplemented, "arithmetic on {} is not supported", dtype);
}

}  // namespace flowstone::cuda
