#include "core/dtype.h"

#include <array>

namespace flowstone {
namespace {

enum class Kind { kOther, kFloating, kSigned, kUnsigned, kComplex };

struct Facts {
  std::string_view name;
  std::size_t size;
  Kind kind;
};

// Indexed by the type's number.
constexpr std::array<Facts, 24> kFacts = {{
    {"invalid", 0, Kind::kOther},
    {"float32", 4, Kind::kFloating},
    {"float64", 8, Kind::kFloating},
    {"int32", 4, Kind::kSigned},
    {"uint8", 1, Kind::kUnsigned},
    {"int16", 2, Kind::kSigned},
    {"int8", 1, Kind::kSigned},
    {"string", sizeof(std::string), Kind::kOther},
    {"complex64", 8, Kind::kComplex},
    {"int64", 8, Kind::kSigned},
    {"bool", 1, Kind::kOther},
    {"qint8", 1, Kind::kOther},
    {"quint8", 1, Kind::kOther},
    {"qint32", 4, Kind::kOther},
    {"bfloat16", 2, Kind::kFloating},
    {"qint16", 2, Kind::kOther},
    {"quint16", 2, Kind::kOther},
    {"uint16", 2, Kind::kUnsigned},
    {"complex128", 16, Kind::kComplex},
    {"float16", 2, Kind::kFloating},
    {"resource", sizeof(Handle), Kind::kOther},
    {"variant", sizeof(Handle), Kind::kOther},
    {"uint32", 4, Kind::kUnsigned},
    {"uint64", 8, Kind::kUnsigned},
}};

const Facts& facts(DType dtype) { return kFacts[static_cast<std::size_t>(dtype)]; }

}  // namespace

std::size_t size_of(DType dtype) { return facts(dtype).size; }
std::string_view name_of(DType dtype) { return facts(dtype).name; }

DType dtype_named(std::string_view name) {
  for (std::size_t number = 0; number < kFacts.size(); ++number) {
    if (kFacts[number].name == name) return static_cast<DType>(number);
  }
  return DType::kInvalid;
}

DType dtype_numbered(std::int64_t number) {
  return number > 0 && number < std::ssize(kFacts) ? static_cast<DType>(number) : DType::kInvalid;
}

bool is_floating(DType dtype) { return facts(dtype).kind == Kind::kFloating; }
bool is_integer(DType dtype) { return facts(dtype).kind == Kind::kSigned || is_unsigned(dtype); }
bool is_unsigned(DType dtype) { return facts(dtype).kind == Kind::kUnsigned; }
bool is_complex(DType dtype) { return facts(dtype).kind == Kind::kComplex; }

}  // namespace flowstone
