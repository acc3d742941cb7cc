#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/tensor.h"

namespace flowstone::cuda {

class Gpu;

// What a check's word holds until a kernel lowers it.
inline constexpr std::uint64_t kNoOffender = ~std::uint64_t{0};
// Throws the Error for the least number that a kernel recorded.
using Complaint = std::function<void(std::uint64_t offender)>;

// The one struct that a kernel takes, built field by field in the order of its declaration and
// aligned as C does. At most 4,096 bytes. It serves for one launch.
class Arguments {
 public:
  explicit Arguments(Gpu& gpu) : gpu_(gpu) {}

  // A number, or an array or struct of them that has no padding. A batch replays as a graph only
  // while these repeat.
  template <class T>
  Arguments& value(const T& field) {
    static_assert(std::is_trivially_copyable_v<T>);
    return append(&field, sizeof(T), alignof(T));
  }

  // The rest add one pointer each.

  // To the elements of a tensor that is anywhere, for reading. Null for no value.
  Arguments& input(const Tensor& tensor);
  // To those of a tensor on this GPU.
  Arguments& output(const Tensor& tensor);
  // To this GPU's memory, such as a View's data.
  Arguments& pointer(const void* address) { return value(address); }
  // To a copy of host memory of any size, aligned to 16 bytes, for reading. The bytes may change
  // from step to step at no cost.
  Arguments& staged(const void* data, std::size_t bytes);
  // To an unsigned long long that holds kNoOffender, and which the kernel lowers with atomicMin,
  // usually to the position of a bad value. If it does, settling the thread's checks calls
  // `complain`, which may hold tensors and download them. One to a launch.
  Arguments& check(Complaint complain);

 private:
  friend class Gpu;

  struct StagedField {
    std::size_t field;   // offset in fields_
    std::size_t offset;  // in staged_
  };

  Arguments& append(const void* data, std::size_t bytes, std::size_t alignment);

  Gpu& gpu_;
  std::string fields_;
  std::string staged_;
  std::vector<StagedField> staged_fields_;
  std::vector<Tensor> held_;  // so that nothing takes their memory before the launch
  Complaint complain_;
  std::size_t check_field_ = 0;
};

// All that a library call depends on: its name, and every size, option and address.
class Identity {
 public:
  explicit Identity(std::string_view name) : bytes_(name) { bytes_ += '\0'; }

  // Numbers, enums, pointers, and arrays or structs of them that have no padding.
  template <class... T>
  Identity& add(const T&... values) {
    static_assert((std::is_trivially_copyable_v<T> && ...));
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer stands for itself
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof(T)), ...);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace flowstone::cuda
