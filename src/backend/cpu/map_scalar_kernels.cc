// Map kernels that take one element at a time, from the table of scalar expressions.

#include <algorithm>
#include <cstring>

#include "backend/cpu/map_kernel.h"
#include "backend/scalar_functions.h"
#include "backend/scalar_table.h"
#include "core/half.h"

namespace flowstone::scalar {
namespace {

template <ScalarOp kOp>
struct Is {};

// Overloads of of(Is<op>, a, b). They live here so that names find the functions of this namespace.
#define FLOWSTONE_DEFINE(op, expression) \
  static auto of(Is<ScalarOp::op>, T a, [[maybe_unused]] T b) { return expression; }

template <class T>
struct FloatingOps {
  FLOWSTONE_FLOATING_OPS(FLOWSTONE_DEFINE)
  FLOWSTONE_COMPARISONS(FLOWSTONE_DEFINE)
};

template <class T>
struct IntegerOps {
  using U = std::make_unsigned_t<T>;
  FLOWSTONE_INTEGER_OPS(FLOWSTONE_DEFINE)
  FLOWSTONE_COMPARISONS(FLOWSTONE_DEFINE)
};

template <class T>
struct BoolOps {
  FLOWSTONE_BOOL_OPS(FLOWSTONE_DEFINE)
};

#undef FLOWSTONE_DEFINE

}  // namespace
}  // namespace flowstone::scalar

namespace flowstone::cpu {
namespace {

constexpr int kSimpleCost = 6;
constexpr int kLibraryCallCost = 80;

template <class T, template <class> class Ops, ScalarOp kOp>
void evaluate(const Operand& first, const Operand& second, const Operand&, void* out,
              std::size_t count) {
  const Operand a = first;
  const Operand b = second;
  for (std::size_t i = 0; i < count; ++i) {
    const T y = *b.at<T>(i);
    if constexpr (std::is_integral_v<T> && kOp >= ScalarOp::kDiv && kOp <= ScalarOp::kFloorMod) {
      if (y == 0) throw_error(Code::kInvalidArgument, "Integer division by zero");
    } else if constexpr (std::is_integral_v<T> && kOp == ScalarOp::kPow) {
      require(y >= 0, "Integers to negative integer powers are not allowed: got {}", y);
    }
    auto result = Ops<T>::of(scalar::Is<kOp>(), *a.at<T>(i), y);
    static_cast<decltype(result)*>(out)[i] = result;
  }
}

int cost_of(ScalarOp op) {
  const bool divides = op >= ScalarOp::kDiv && op <= ScalarOp::kPow;
  return divides || (op >= ScalarOp::kSqrt && op < ScalarOp::kNot) ? kLibraryCallCost : kSimpleCost;
}

#define FLOWSTONE_CASE(op, expression) \
  case ScalarOp::op:                   \
    return {evaluate<T, Ops, ScalarOp::op>, cost_of(ScalarOp::op)};

template <class T, template <class> class Ops = scalar::FloatingOps>
MapKernel floating_kernel(ScalarOp op) {
  switch (op) {
    FLOWSTONE_FLOATING_OPS(FLOWSTONE_CASE)
    FLOWSTONE_COMPARISONS(FLOWSTONE_CASE)
    default:
      return {};
  }
}

template <class T, template <class> class Ops = scalar::IntegerOps>
MapKernel integer_kernel(ScalarOp op) {
  switch (op) {
    FLOWSTONE_INTEGER_OPS(FLOWSTONE_CASE)
    FLOWSTONE_COMPARISONS(FLOWSTONE_CASE)
    default:
      return {};
  }
}

template <class T, template <class> class Ops = scalar::BoolOps>
MapKernel bool_kernel(ScalarOp op) {
  switch (op) {
    FLOWSTONE_BOOL_OPS(FLOWSTONE_CASE)
    default:
      return {};
  }
}

#undef FLOWSTONE_CASE

template <class From, class To, To (*kConvert)(From) = scalar::convert<To, From>>
void convert(const Operand& first, const Operand&, const Operand&, void* out, std::size_t count) {
  const Operand a = first;
  for (std::size_t i = 0; i < count; ++i) static_cast<To*>(out)[i] = kConvert(*a.at<From>(i));
}

using Run = decltype(MapKernel::run);

template <class From>
Run cast_from(DType to) {
  switch (to) {
    case DType::kFloat32:
      return convert<From, float>;
    case DType::kFloat64:
      return convert<From, double>;
    case DType::kInt32:
      return convert<From, int32_t>;
    case DType::kInt64:
      return convert<From, int64_t>;
    case DType::kUInt64:
      return convert<From, std::uint64_t>;
    case DType::kBool:
      return convert<From, bool>;
    default:
      return nullptr;
  }
}

// cast() joins a narrow type only to its arithmetic type.
Run cast_between(DType from, DType to) {
  using std::uint16_t;
  switch (from) {
    case DType::kFloat32:
      if (to == DType::kFloat16) return convert<float, uint16_t, to_float16>;
      if (to == DType::kBFloat16) return convert<float, uint16_t, to_bfloat16>;
      return cast_from<float>(to);
    case DType::kFloat64:
      return cast_from<double>(to);
    case DType::kInt32:
      if (to == DType::kInt8 || to == DType::kUInt8) return convert<int32_t, std::uint8_t>;
      if (to == DType::kInt16 || to == DType::kUInt16) return convert<int32_t, uint16_t>;
      return cast_from<int32_t>(to);
    case DType::kInt64:
      return to == DType::kUInt32 ? convert<int64_t, std::uint32_t> : cast_from<int64_t>(to);
    case DType::kUInt64:
      return cast_from<std::uint64_t>(to);
    case DType::kBool:
      return cast_from<bool>(to);
    case DType::kFloat16:
      return to == DType::kFloat32 ? convert<uint16_t, float, from_float16> : nullptr;
    case DType::kBFloat16:
      return to == DType::kFloat32 ? convert<uint16_t, float, from_bfloat16> : nullptr;
    case DType::kInt8:
      return to == DType::kInt32 ? convert<std::int8_t, int32_t> : nullptr;
    case DType::kUInt8:
      return to == DType::kInt32 ? convert<std::uint8_t, int32_t> : nullptr;
    case DType::kInt16:
      return to == DType::kInt32 ? convert<std::int16_t, int32_t> : nullptr;
    case DType::kUInt16:
      return to == DType::kInt32 ? convert<uint16_t, int32_t> : nullptr;
    case DType::kUInt32:
      return to == DType::kInt64 ? convert<std::uint32_t, int64_t> : nullptr;
    default:
      return nullptr;
  }
}

void select_bools(const Operand& a, const Operand& b, const Operand& c, void* out,
                  std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<bool*>(out)[i] = *a.at<bool>(i) ? *b.at<bool>(i) : *c.at<bool>(i);
  }
}

template <class Word>
void copy_words(const Operand& a, const Operand&, const Operand&, void* out, std::size_t count) {
  if (a.mask == Operand::kVarying) {
    std::memmove(out, a.data, count * sizeof(Word));
  } else {
    std::fill_n(static_cast<Word*>(out), count, *a.at<Word>(0));
  }
}

}  // namespace

MapKernel scalar_kernel(ScalarOp op, DType dtype, DType result) {
  if (op == ScalarOp::kCast) return {cast_between(dtype, result), kSimpleCost};
  switch (dtype) {
    case DType::kFloat32:
      return floating_kernel<float>(op);
    case DType::kFloat64:
      return floating_kernel<double>(op);
    case DType::kInt32:
      return integer_kernel<int32_t>(op);
    case DType::kInt64:
      return integer_kernel<int64_t>(op);
    case DType::kBool:
      return op == ScalarOp::kSelect ? MapKernel{select_bools, kSimpleCost} : bool_kernel<bool>(op);
    default:
      return {};
  }
}

MapKernel copy_kernel(std::size_t element_size) {
  switch (element_size) {
    case 1:
      return {copy_words<std::uint8_t>};
    case 2:
      return {copy_words<std::uint16_t>};
    case 4:
      return {copy_words<std::uint32_t>};
    default:
      return {copy_words<std::uint64_t>};
  }
}

}  // namespace flowstone::cpu
