// Between numbers and text.

#include <cstdio>

#include "ops/text/common.h"

namespace flowstone {
namespace {

void to_number(KernelContext& k) {
  Tensor& numbers = k.allocate();
  int64_t i = 0;
  for (const std::string& string : k.input(0).elements<std::string>()) {
    if (!parse_number(string, numbers, i++))
      fail(Code::kInvalidArgument, "{} is not a valid {}", excerpt(string), numbers.dtype());
  }
}

template <class Number>
std::string printed(const std::string& format, int width, int precision, Number number) {
  std::string result(std::snprintf(nullptr, 0, format.c_str(), width, precision, number), '\0');
  std::snprintf(result.data(), result.size() + 1, format.c_str(), width, precision, number);
  return result;
}

void as_string(KernelContext& k) {
  constexpr int64_t kWidest = 1 << 16;
  const Tensor& input = k.input(0);
  const DType dtype = input.dtype();
  const bool scientific = k.attr("scientific").as_bool();
  const bool shortest = k.attr("shortest").as_bool();
  const std::string& fill = k.attr("fill").as_string();
  require(k.attr("width").as_int() <= kWidest && k.attr("precision").as_int() <= kWidest,
          "width and precision can be at most {}", kWidest);
  const auto width = static_cast<int>(std::max<int64_t>(k.attr("width").as_int(), 0));
  const auto precision = static_cast<int>(std::max<int64_t>(k.attr("precision").as_int(), -1));
  require(is_floating(dtype) || is_complex(dtype) || !(scientific || shortest || precision >= 0),
          "precision, scientific and shortest do not apply to {}", dtype);
  require(!scientific || !shortest, "scientific and shortest exclude each other");
  require(fill.empty() || (fill.size() == 1 && stripped(fill, " 0+-#").empty()),
          "fill must be one of ' ', '0', '+', '-' and '#', not {}", excerpt(fill));
  std::string format = "%" + (width > 0 ? fill : "") + "*.*";
  format += is_integer(dtype) ? "lld" : (scientific ? "e" : (shortest ? "g" : "f"));

  Tensor parts = input;
  if (is_complex(dtype))
    parts = input.bitcast(dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64,
                          {2 * input.size()});
  const auto real = [&](int64_t i) {
    return printed(format, width, precision, parts.double_at(i));
  };
  auto* strings = k.allocate().data<std::string>();
  for (int64_t i = 0; i < input.size(); ++i) {
    if (dtype == DType::kBool) {
      strings[i] = input.int_at(i) != 0 ? "true" : "false";
    } else if (is_integer(dtype)) {
      strings[i] = printed(format, width, precision, static_cast<long long>(input.int_at(i)));
    } else {
      strings[i] = is_complex(dtype) ? text("({},{})", real(2 * i), real(2 * i + 1)) : real(i);
    }
  }
}

const OpDef kOps[] = {
    {.signature = "StringToNumber(string_tensor: string) -> (output: out_type); "
                  "out_type: {float32, float64, int32, int64} = float32",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = to_number},
    {.signature = "AsString(input: T) -> (output: string); "
                  "T: {int8, int16, int32, int64, complex, float32, float64, bool}; "
                  "precision: int = -1; scientific: bool = false; shortest: bool = false; "
                  "width: int = -1; fill: string = ''",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = as_string},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
