#include "graph/signature.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace flowstone {
namespace {

using Kind = Attr::Kind;

bool is_in_set(DType dtype, std::string_view set) {
  const bool real = is_floating(dtype) || is_integer(dtype);
  return set == name_of(dtype) || (set == "floating" && is_floating(dtype)) ||
         (set == "integer" && is_integer(dtype)) || (set == "complex" && is_complex(dtype)) ||
         (set == "real" && real) || (set == "number" && (real || is_complex(dtype))) ||
         (set == "index" && (dtype == DType::kInt32 || dtype == DType::kInt64));
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source), rest_(source) {}

  Signature parse() {
    Signature signature;
    signature.name = word();
    signature.arguments = arguments();
    if (accept("->")) signature.results = arguments();
    while (accept(";")) signature.attrs.push_back(attr_spec());
    check(rest_.empty());
    for (auto* list : {&signature.arguments, &signature.results}) {
      for (Signature::Argument& argument : *list) {
        if (argument.type_attr.empty()) continue;
        const Signature::AttrSpec* spec = signature.find_attr_spec(argument.type_attr);
        check(spec != nullptr && spec->kind == Kind::kType);
        if (spec->is_list) argument.type_attr.swap(argument.type_list_attr);
      }
    }
    return signature;
  }

 private:
  void check(bool condition) const {
    if (!condition) fail(Code::kInternal, "bad signature \"{}\" before \"{}\"", source_, rest_);
  }

  bool is_at(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!is_at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { check(accept(token)); }

  std::string_view take_until(std::string_view delimiters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(delimiters));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string word() {
    is_at("");
    const std::string_view taken = take_until(" ()[]{}:;,*=");
    check(!taken.empty());
    return std::string(taken);
  }

  // Reads items between commas, up to `closer`.
  template <class ReadItem>
  void items(std::string_view closer, ReadItem read_item) {
    if (accept(closer)) return;
    do read_item();
    while (accept(","));
    expect(closer);
  }

  std::vector<Signature::Argument> arguments() {
    std::vector<Signature::Argument> list;
    expect("(");
    items(")", [&] { list.push_back(argument()); });
    return list;
  }

  Signature::Argument argument() {
    Signature::Argument argument;
    argument.name = word();
    expect(":");
    argument.is_ref = accept("Ref(");
    std::string type = word();
    if (accept("*")) argument.number_attr = std::exchange(type, word());
    if (argument.is_ref) expect(")");
    argument.is_var = type == "Var";
    argument.dtype = argument.is_var ? DType::kResource : dtype_named(type);
    if (argument.dtype == DType::kInvalid) argument.type_attr = type;
    return argument;
  }

  Signature::AttrSpec attr_spec() {
    Signature::AttrSpec spec;
    spec.name = word();
    expect(":");
    spec.is_list = accept("list(");
    if (accept("{")) {
      items("}", [&] { add_choices(spec); });
    } else if (!accept_kind(spec)) {
      add_choices(spec);
    }
    if (spec.is_list) expect(")");
    if (!accept("=")) return spec;
    if (spec.is_list) {
      std::vector<Attr> values;
      expect("[");
      items("]", [&] { values.push_back(value(spec.kind)); });
      spec.default_value = Attr::list(spec.kind, values);
    } else {
      spec.default_value = value(spec.kind);
    }
    return spec;
  }

  bool accept_kind(Signature::AttrSpec& spec) {
    const std::string_view before = rest_;
    const std::string name = word();
    for (int kind = 0; kind <= static_cast<int>(Kind::kFunction); ++kind) {
      spec.kind = static_cast<Kind>(kind);
      if (name == name_of(spec.kind)) return true;
    }
    rest_ = before;
    return false;
  }

  void add_choices(Signature::AttrSpec& spec) {
    spec.kind = is_at("'") ? Kind::kString : Kind::kType;
    if (spec.kind == Kind::kString) {
      spec.choices.push_back(value(Kind::kString));
      return;
    }
    const std::string set = word();
    const std::size_t before = spec.choices.size();
    for (int number = 1; dtype_numbered(number) != DType::kInvalid; ++number) {
      if (is_in_set(dtype_numbered(number), set)) spec.choices.emplace_back(dtype_numbered(number));
    }
    check(spec.choices.size() > before);
  }

  template <class T>
  T number() {
    const std::string digits = word();
    T parsed = 0;
    const char* end = digits.data() + digits.size();
    check(std::from_chars(digits.data(), end, parsed).ptr == end);
    return parsed;
  }

  // As in "uint8[1, 2]".
  Tensor integer_vector() {
    const DType dtype = dtype_named(word());
    Dims values;
    expect("[");
    items("]", [&] { values.push_back(std::stoll(word())); });
    return Tensor::of_ints(dtype, {std::ssize(values)}, values);
  }

  Attr value(Kind kind) {
    if (kind == Kind::kTensor) return integer_vector();
    switch (kind) {
      case Kind::kInt:
        return number<int64_t>();
      case Kind::kFloat:
        return number<double>();
      case Kind::kBool:
        return word() == "true";
      case Kind::kType:
        return dtype_named(word());
      case Kind::kString: {
        expect("'");
        const std::string_view quoted = take_until("'");
        expect("'");
        return std::string(quoted);
      }
      default: {
        if (accept("?")) return Shape::unknown();
        Dims dims;
        expect("[");
        items("]", [&] { dims.push_back(number<int64_t>()); });
        return Shape(dims);
      }
    }
  }

  std::string_view source_;
  std::string_view rest_;
};

}  // namespace

int Signature::Argument::count(const Attrs& attrs) const {
  if (!is_list()) return 1;
  const std::string& attr_name = number_attr.empty() ? type_list_attr : number_attr;
  const Attr* attr = find_attr(attrs, attr_name);
  require(attr != nullptr, "attr '{}' is missing", attr_name);
  if (number_attr.empty()) return attr->size();
  constexpr int64_t kMaxCount = 1 << 20;
  const int64_t length = attr->as_int();
  require(length >= 0 && length <= kMaxCount, "attr '{}' must be between 0 and {}, but is {}",
          attr_name, kMaxCount, length);
  return static_cast<int>(length);
}

const Signature::AttrSpec* Signature::find_attr_spec(std::string_view attr_name) const {
  const auto found = std::find_if(attrs.begin(), attrs.end(),
                                  [&](const AttrSpec& spec) { return spec.name == attr_name; });
  return found == attrs.end() ? nullptr : &*found;
}

Signature parse_signature(std::string_view source) { return Parser(source).parse(); }

}  // namespace flowstone
