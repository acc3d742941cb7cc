#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace flowstone::api {

// The numbers are those of TensorFlow's DataType.
enum class DType : std::uint8_t {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kFloat16 = 19,
  kUInt32 = 22,
  kUInt64 = 23,
};

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>           ? DType::kFloat32
                                  : std::is_same_v<T, double>        ? DType::kFloat64
                                  : std::is_same_v<T, std::int8_t>   ? DType::kInt8
                                  : std::is_same_v<T, std::int16_t>  ? DType::kInt16
                                  : std::is_same_v<T, std::int32_t>  ? DType::kInt32
                                  : std::is_same_v<T, std::int64_t>  ? DType::kInt64
                                  : std::is_same_v<T, std::uint8_t>  ? DType::kUInt8
                                  : std::is_same_v<T, std::uint16_t> ? DType::kUInt16
                                  : std::is_same_v<T, std::uint32_t> ? DType::kUInt32
                                  : std::is_same_v<T, std::uint64_t> ? DType::kUInt64
                                  : std::is_same_v<T, bool>          ? DType::kBool
                                  : std::is_same_v<T, std::string>   ? DType::kString
                                                                     : DType::kInvalid;

template <class T>
concept Element = kDTypeOf<T>
!= DType::kInvalid;

// The sizes of the axes. In a graph, kAny stands for a size that only a run decides.
using Shape = std::vector<std::int64_t>;
inline constexpr std::int64_t kAny = -1;

namespace detail {
struct Access;
struct Elements;
}  // namespace detail

// A row-major array in host memory. Like a std::vector, it owns its elements.
class Array {
 public:
  Array() = default;  // no value: what running an Operation gives

  template <Element T>
  Array(T scalar) : Array({}, {std::move(scalar)}) {}
  Array(const char* scalar) : Array(std::string(scalar)) {}

  // Copies a container that has as many elements as `shape`.
  template <class Container, Element T = typename Container::value_type>
  Array(const Shape& shape, const Container& elements)
      : Array(allocate(kDTypeOf<T>, shape, std::size(elements))) {
    std::copy(std::begin(elements), std::end(elements), values<T>().begin());
  }
  template <Element T>
  Array(const Shape& shape, std::initializer_list<T> elements)
      : Array(shape, std::span(elements.begin(), elements.size())) {}

  static Array zeros(const Shape& shape, DType dtype = DType::kFloat32);

  Array(const Array& other);
  Array(Array&& other) noexcept = default;
  Array& operator=(const Array& other) { return *this = Array(other); }
  Array& operator=(Array&& other) noexcept = default;
  ~Array() = default;

  bool has_value() const { return elements_ != nullptr; }
  DType dtype() const;
  Shape shape() const;
  std::size_t size() const;

  // T must be the array's own type.
  template <Element T>
  std::span<T> values() & {
    return {static_cast<T*>(data(kDTypeOf<T>)), size()};
  }
  template <Element T>
  std::span<const T> values() const& {
    return {static_cast<const T*>(data(kDTypeOf<T>)), size()};
  }
  template <Element T>
  void values() const&& = delete;  // the span would outlive the array: use to_vector

  template <Element T>
  std::vector<T> to_vector() const {
    const std::span<const T> all = values<T>();
    return {all.begin(), all.end()};
  }
  // The only element.
  template <Element T>
  T item() const {
    require_single();
    return values<T>()[0];
  }

  // The same dtype, shape and bits.
  bool operator==(const Array& other) const;

 private:
  friend detail::Access;

  static Array allocate(DType dtype, const Shape& shape, std::size_t count);
  void* data(DType dtype) const;
  void require_single() const;

  std::shared_ptr<detail::Elements> elements_;
};

std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, const Array& array);  // its first 100 elements

}  // namespace flowstone::api
#pragma GCC visibility pop
