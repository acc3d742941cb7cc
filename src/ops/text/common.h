#pragma once

// What the ops on strings share.

#include "ops/common.h"

namespace flowstone {

inline constexpr std::string_view kSpaces = " \t\n\v\f\r";

std::string_view stripped(std::string_view string, std::string_view characters = kSpaces);

// In quotes and shortened, with all that is not printable UTF-8 escaped. For messages.
std::string excerpt(std::string_view string);

// Reads a number, which may have spaces around it, into element `index` of a float32, float64,
// int32 or int64 tensor. False if `string` is no number of that type.
[[nodiscard]] bool parse_number(std::string_view string, Tensor& into, int64_t index);

inline const std::string& only_string(const Tensor& scalar) { return *scalar.data<std::string>(); }

// Sets each element of output 0 to `function` of that of input 0.
template <class Function>
void map_strings(KernelContext& k, Function function) {
  using Result = std::invoke_result_t<Function, const std::string&>;
  Result* result = k.allocate(0, k.input(0).shape()).data<Result>();
  for (const std::string& string : k.input(0).elements<std::string>()) *result++ = function(string);
}

// Output 0 is shaped like input 0, and the other inputs are scalars.
void shape_of_first_with_scalars(ShapeContext& c);

}  // namespace flowstone
