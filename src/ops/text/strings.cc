// Ops on each string of a tensor: lengths, parts, case and regular expressions.

#include <re2/re2.h>

#include <algorithm>

#include "ops/text/common.h"

namespace flowstone {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }
bool counts_characters(const KernelContext& k) { return k.attr("unit").as_string() != "BYTE"; }

int64_t length_of(std::string_view string, bool in_characters) {
  return in_characters ? std::count_if(string.begin(), string.end(), starts_character)
                       : std::ssize(string);
}

// The bytes that the first `count` units take.
std::size_t bytes_of(std::string_view string, int64_t count, bool in_characters) {
  if (!in_characters) return std::min(count, std::ssize(string));
  std::size_t end = 0;
  for (; end < string.size(); ++end) {
    if (starts_character(string[end]) && count-- == 0) break;
  }
  return end;
}

void length(KernelContext& k) {
  const bool in_characters = counts_characters(k);
  map_strings(k, [&](const std::string& string) {
    return static_cast<int32_t>(length_of(string, in_characters));
  });
}

void substr_shape(ShapeContext& c) {
  c.set_output(0, broadcast(c.input(0), merge(c.input(1), c.input(2))));
}

// The element of an operand that broadcasting puts at `index` of the result.
int64_t source_index(int64_t index, const Shape& result, const Shape& operand) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= operand.rank(); ++back) {
    const int64_t size = operand[operand.rank() - back];
    source += index % size * stride;
    stride *= size;
    index /= result[result.rank() - back];
  }
  return source;
}

void substr(KernelContext& k) {
  const bool in_characters = counts_characters(k);
  Tensor& result = k.allocate();
  for (int64_t i = 0; i < result.size(); ++i) {
    std::string_view string =
        k.input(0).data<std::string>()[source_index(i, result.shape(), k.input(0).shape())];
    const int64_t at = source_index(i, result.shape(), k.input(1).shape());
    const int64_t position = k.input(1).int_at(at);
    const int64_t count = k.input(2).int_at(at);
    const int64_t size = length_of(string, in_characters);
    if (position < -size || position > size)
      fail(Code::kInvalidArgument, "position {} is outside the string {}", position,
           excerpt(string));
    string.remove_prefix(
        bytes_of(string, position < 0 ? position + size : position, in_characters));
    result.data<std::string>()[i] =
        count < 0 ? string : string.substr(0, bytes_of(string, count, in_characters));
  }
}

// Moves the 26 letters from `kFrom` on to `kTo`.
template <char kFrom, char kTo>
void change_case(KernelContext& k) {
  const std::string& encoding = k.attr("encoding").as_string();
  require(encoding.empty() || encoding == "utf-8", "the encoding must be '' or 'utf-8'");
  map_strings(k, [&](std::string string) {
    for (char& c : string) {
      if (!encoding.empty() && (c & 0x80) != 0)
        fail(Code::kUnimplemented, "only ASCII letters can change case, not {}", excerpt(string));
      if (c >= kFrom && c < kFrom + 26) c = static_cast<char>(c - kFrom + kTo);
    }
    return string;
  });
}

// Compiling costs more than matching, so each thread keeps its latest patterns.
const RE2& compiled(const std::string& pattern) {
  constexpr std::size_t kKept = 16;
  thread_local std::vector<std::unique_ptr<RE2>> recent;
  for (const std::unique_ptr<RE2>& regex : recent) {
    if (regex->pattern() == pattern) return *regex;
  }
  auto regex = std::make_unique<RE2>(pattern, RE2::Quiet);
  require(regex->ok(), "the pattern {} is invalid: {}", excerpt(pattern), regex->error());
  if (recent.size() == kKept) recent.erase(recent.begin());
  return *recent.emplace_back(std::move(regex));
}

// The static forms have as attrs what the others have as inputs.
const std::string& setting(const KernelContext& k, int input, std::string_view attr) {
  return k.num_inputs() > 1 ? only_string(k.input(input)) : k.attr(attr).as_string();
}

void full_match(KernelContext& k) {
  const RE2& regex = compiled(setting(k, 1, "pattern"));
  map_strings(k, [&](const std::string& string) { return RE2::FullMatch(string, regex); });
}

void replace(KernelContext& k) {
  const RE2& regex = compiled(setting(k, 1, "pattern"));
  const std::string& rewrite = setting(k, 2, "rewrite");
  if (std::string error; !regex.CheckRewriteString(rewrite, &error))
    fail(Code::kInvalidArgument, "the rewrite {} is invalid: {}", excerpt(rewrite), error);
  const bool everywhere = k.attr("replace_global").as_bool();
  map_strings(k, [&](std::string string) {
    if (everywhere) {
      RE2::GlobalReplace(&string, regex, rewrite);
    } else {
      RE2::Replace(&string, regex, rewrite);
    }
    return string;
  });
}

void strip(KernelContext& k) {
  map_strings(k, [](const std::string& string) { return std::string(stripped(string)); });
}

OpDef on_each(std::string_view signature, void (*kernel)(KernelContext&)) {
  return {.signature = signature,
          .shape = shape_of_first_with_scalars,
          .gradient = no_gradient,
          .kernel = kernel};
}

const OpDef kOps[] = {
    on_each("StringLength(input: string) -> (output: int32); unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
            length),
    on_each("StringStrip(input: string) -> (output: string)", strip),
    on_each("StringLower(input: string) -> (output: string); encoding: string = ''",
            change_case<'A', 'a'>),
    on_each("StringUpper(input: string) -> (output: string); encoding: string = ''",
            change_case<'a', 'A'>),
    on_each("RegexFullMatch(input: string, pattern: string) -> (output: bool)", full_match),
    on_each("StaticRegexFullMatch(input: string) -> (output: bool); pattern: string", full_match),
    on_each("RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string); "
            "replace_global: bool = true",
            replace),
    on_each("StaticRegexReplace(input: string) -> (output: string); pattern: string; "
            "rewrite: string; replace_global: bool = true",
            replace),
    {.signature = "Substr(input: string, pos: T, len: T) -> (output: string); T: index; "
                  "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
     .shape = substr_shape,
     .gradient = no_gradient,
     .kernel = substr},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
