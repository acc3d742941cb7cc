#include "graph/attr.h"

#include <algorithm>
#include <array>
#include <bit>

#include "graph/function.h"

namespace flowstone {
namespace {

constexpr std::array<std::string_view, 8> kKindNames = {"int",  "float", "bool",   "string",
                                                        "type", "shape", "tensor", "func"};

template <class T>
void extend(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Attr::Attr(Kind kind) : kind_(kind) {}
Attr::Attr(int64_t value) : kind_(Kind::kInt), numbers_{value} {}
Attr::Attr(double value)
    : kind_(Kind::kFloat), numbers_{std::bit_cast<int32_t>(static_cast<float>(value))} {}
Attr::Attr(bool value) : kind_(Kind::kBool), numbers_{value ? 1 : 0} {}
Attr::Attr(std::string value) : kind_(Kind::kString) { strings_.push_back(std::move(value)); }
Attr::Attr(DType value) : kind_(Kind::kType), numbers_{static_cast<int64_t>(value)} {}
Attr::Attr(Shape value) : kind_(Kind::kShape) { shapes_.push_back(std::move(value)); }
Attr::Attr(Tensor value) : kind_(Kind::kTensor) { tensors_.push_back(std::move(value)); }
Attr::Attr(std::shared_ptr<const Function> value) : kind_(Kind::kFunction) {
  functions_.push_back(std::move(value));
}
Attr::Attr(const Dims& ints) : kind_(Kind::kInt), is_list_(true), numbers_(ints) {}

Attr Attr::list(Kind kind, const std::vector<Attr>& items) {
  Attr list(kind);
  list.is_list_ = true;
  for (const Attr& item : items) {
    item.checked(kind, 0);
    list.numbers_.append(item.numbers_);
    extend(list.strings_, item.strings_);
    extend(list.shapes_, item.shapes_);
    extend(list.tensors_, item.tensors_);
    extend(list.functions_, item.functions_);
  }
  return list;
}

Attr::Attr(const Attr& other) = default;
Attr::Attr(Attr&& other) noexcept = default;
Attr& Attr::operator=(const Attr& other) = default;
Attr& Attr::operator=(Attr&& other) noexcept = default;
Attr::~Attr() = default;

int Attr::size() const {
  return static_cast<int>(numbers_.size() + strings_.size() + shapes_.size() + tensors_.size() +
                          functions_.size());
}

int Attr::checked(Kind kind, int i) const {
  if (kind != kind_ || i < 0 || i >= size()) {
    fail(Code::kInvalidArgument, "expected an attr with {} {} values, but it is {}", i + 1,
         name_of(kind), to_string());
  }
  return i;
}

int64_t Attr::as_int(int i) const { return numbers_[checked(Kind::kInt, i)]; }
float Attr::as_float(int i) const {
  return std::bit_cast<float>(static_cast<int32_t>(numbers_[checked(Kind::kFloat, i)]));
}
bool Attr::as_bool(int i) const { return numbers_[checked(Kind::kBool, i)] != 0; }
const std::string& Attr::as_string(int i) const { return strings_[checked(Kind::kString, i)]; }
DType Attr::as_dtype(int i) const { return static_cast<DType>(numbers_[checked(Kind::kType, i)]); }
const Shape& Attr::as_shape(int i) const { return shapes_[checked(Kind::kShape, i)]; }
const Tensor& Attr::as_tensor(int i) const { return tensors_[checked(Kind::kTensor, i)]; }

const std::shared_ptr<const Function>& Attr::as_function(int i) const {
  return functions_[checked(Kind::kFunction, i)];
}

const Dims& Attr::as_ints() const {
  if (size() > 0) checked(Kind::kInt, 0);
  return numbers_;
}

bool Attr::operator==(const Attr& other) const {
  return kind_ == other.kind_ && is_list_ == other.is_list_ && numbers_ == other.numbers_ &&
         strings_ == other.strings_ && shapes_ == other.shapes_ && functions_ == other.functions_ &&
         std::equal(tensors_.begin(), tensors_.end(), other.tensors_.begin(), other.tensors_.end(),
                    [](const Tensor& a, const Tensor& b) { return a.is_identical_to(b); });
}

std::string Attr::to_string() const {
  const auto item = [&](int i) -> std::string {
    switch (kind_) {
      case Kind::kInt:
        return text("{}", as_int(i));
      case Kind::kFloat:
        return text("{}", as_float(i));
      case Kind::kBool:
        return text("{}", as_bool(i));
      case Kind::kString:
        return text("'{}'", as_string(i));
      case Kind::kType:
        return text("{}", as_dtype(i));
      case Kind::kShape:
        return as_shape(i).to_string();
      case Kind::kFunction:
        return as_function(i)->name;
      case Kind::kTensor:
        return text("{}{}", as_tensor(i).dtype(), as_tensor(i).shape());
    }
    return {};
  };
  std::string items;
  for (int i = 0; i < size(); ++i) items += (i > 0 ? ", " : "") + item(i);
  return is_list_ ? "[" + items + "]" : items;
}

std::string_view name_of(Attr::Kind kind) { return kKindNames[static_cast<int>(kind)]; }

const Attr* find_attr(const Attrs& attrs, std::string_view name) {
  for (const NamedAttr& attr : attrs) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

}  // namespace flowstone
