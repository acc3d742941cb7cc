#include "ops/text/common.h"

#include <bit>
#include <charconv>

namespace flowstone {
namespace {

template <class T, class... Format>
std::errc parse_all(std::string_view digits, T& number, Format... format) {
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, number, format...);
  return result.ptr == end ? result.ec : std::errc::invalid_argument;
}

template <class T>
bool parse_floating(std::string_view digits, T& number) {
  if (digits.starts_with("0x")) {
    return parse_all(digits.substr(2), number, std::chars_format::hex) == std::errc();
  }
  const std::errc error = parse_all(digits, number);
  if (error != std::errc::result_out_of_range) return error == std::errc();
  // Too large is infinite, and too small is zero.
  long double wide = 0;
  if (parse_all(digits, wide) != std::errc()) return false;
  number = static_cast<T>(wide);
  return true;
}

// The length of the printable character that starts `string`, or 0.
std::size_t printable_length(std::string_view string) {
  const auto first = static_cast<unsigned char>(string[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7F ? 1 : 0;
  const std::size_t length = std::countl_one(first);
  if (length < 2 || length > 4 || length > string.size()) return 0;
  for (const char byte : string.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

std::string_view stripped(std::string_view string, std::string_view characters) {
  const std::size_t first = string.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return string.substr(first, string.find_last_not_of(characters) + 1 - first);
}

std::string excerpt(std::string_view string) {
  constexpr std::size_t kLongest = 200;
  std::string shown = "'";
  while (!string.empty() && shown.size() < kLongest) {
    const std::size_t length = printable_length(string);
    if (length > 0) {
      shown += string.substr(0, length);
    } else if (const std::size_t i = std::string_view("\t\n\r").find(string[0]); i < 3) {
      shown += {'\\', "tnr"[i]};
    } else {
      shown += text("\\x{:02x}", static_cast<unsigned char>(string[0]));
    }
    string.remove_prefix(length > 0 ? length : 1);
  }
  return shown + (string.empty() ? "'" : "'...");
}

bool parse_number(std::string_view string, Tensor& into, int64_t index) {
  if (string.empty()) return false;
  if (string.front() <= ' ' || string.back() <= ' ') string = stripped(string);
  if (string.starts_with('+') && !string.starts_with("+-")) string.remove_prefix(1);
  switch (into.dtype()) {
    case DType::kFloat32:
      return parse_floating(string, into.data<float>()[index]);
    case DType::kFloat64:
      return parse_floating(string, into.data<double>()[index]);
    case DType::kInt32:
      return parse_all(string, into.data<int32_t>()[index]) == std::errc();
    case DType::kInt64:
      return parse_all(string, into.data<int64_t>()[index]) == std::errc();
    default:
      fail(Code::kInvalidArgument, "cannot read text as {}", into.dtype());
  }
}

void shape_of_first_with_scalars(ShapeContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.with_rank(i, 0);
  shape_of_input(c);
}

}  // namespace flowstone
