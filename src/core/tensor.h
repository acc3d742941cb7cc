#pragma once

#include <array>
#include <atomic>
#include <span>
#include <utility>

#include "core/dtype.h"
#include "core/error.h"
#include "core/function_ref.h"
#include "core/shape.h"

namespace flowstone {

class Device;

// A dense row-major array. Copies share their elements, so only whoever made a tensor, or holds
// the only reference to it, may write to it.
class Tensor {
 public:
  Tensor() = default;  // no value at all
  // Numbers are left uninitialised; strings and handles start empty.
  Tensor(DType dtype, Shape shape);
  // In a device's memory. Null is the host, where strings and handles always stay.
  Tensor(DType dtype, Shape shape, Device* device);

  static Tensor zeros(DType dtype, Shape shape);
  // `value` converted to any real or boolean type.
  static Tensor scalar(DType dtype, double value);
  // From as many integers as `shape` has elements. Throws if one does not fit `dtype`.
  static Tensor of_ints(DType dtype, Shape shape, std::span<const int64_t> values);
  // Over plain elements that the caller owns and keeps alive for as long as a run takes.
  static Tensor borrow(DType dtype, Shape shape, const void* data);

  template <class T>
  static Tensor scalar(T value) {
    Tensor tensor(kDTypeOf<T>, {});
    *tensor.data<T>() = std::move(value);
    return tensor;
  }

  Tensor(const Tensor& other)
      : buffer_(other.buffer_),
        data_(other.data_),
        device_(other.device_),
        dtype_(other.dtype_),
        shape_(other.shape_) {
    if (buffer_ != nullptr) buffer_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept
      : buffer_(std::exchange(other.buffer_, nullptr)),
        data_(other.data_),
        device_(std::exchange(other.device_, nullptr)),
        dtype_(std::exchange(other.dtype_, DType::kInvalid)),
        shape_(std::move(other.shape_)) {}
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() { reset(); }

  explicit operator bool() const { return dtype_ != DType::kInvalid; }
  void reset() noexcept {
    if (buffer_ != nullptr) release();
    device_ = nullptr;
    dtype_ = DType::kInvalid;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t dim(int64_t axis) const { return shape_.dim(axis); }
  int64_t size() const { return shape_.size(); }
  std::size_t bytes() const { return size() * size_of(dtype_); }

  Device* device() const { return device_; }
  // This tensor if it is there already or cannot move, and otherwise a copy.
  Tensor on(Device* device) const;
  Tensor on_host() const { return on(nullptr); }
  // Of the elements, in the memory that they are in.
  std::byte* address() const { return static_cast<std::byte*>(data_); }

  // These throw unless the elements are on the host. T is not checked against the dtype.
  template <class T = std::byte>
  T* data() {
    if (device_ != nullptr) fail_on_device();
    return static_cast<T*>(data_);
  }
  template <class T = std::byte>
  const T* data() const {
    if (device_ != nullptr) fail_on_device();
    return static_cast<const T*>(data_);
  }
  template <class T>
  std::span<T> elements() {
    return {data<T>(), static_cast<std::size_t>(size())};
  }
  template <class T>
  std::span<const T> elements() const {
    return {data<T>(), static_cast<std::size_t>(size())};
  }

  // One element, converted. For shapes, axes and messages, not for inner loops. On a device,
  // these wait for its work.
  int64_t int_at(int64_t index) const;
  double double_at(int64_t index) const;
  Dims to_ints() const;

  // These share the elements.
  Tensor reshaped(Shape shape) const;
  Tensor rows(int64_t first, int64_t last) const;
  Tensor bitcast(DType dtype, Shape shape) const;

  Tensor clone() const;
  // What to keep beyond the current run: this tensor, or a clone if it is borrowed.
  Tensor retained() const { return buffer_ != nullptr || !*this ? *this : clone(); }
  // Whether nobody else holds the elements.
  bool is_exclusive() const {
    return buffer_ != nullptr && buffer_->references.load(std::memory_order_acquire) == 1;
  }
  // The same, and if so the elements may now be overwritten: they are no longer lasting.
  bool claim();

  // Promises that the elements stay as they are until a claim, and are likely to be used again.
  void mark_lasting() const;
  // Another form of lasting elements, such as packed weights, which is kept until they change.
  // `key` says all that `make` depends on besides them. Making it pays only for elements that are
  // used repeatedly, so the first call with a key returns no value, as do calls on other tensors.
  using FormKey = std::array<int64_t, 8>;
  Tensor form(const FormKey& key, FunctionRef<Tensor()> make) const;

  // The same dtype, shape and bits.
  bool is_identical_to(const Tensor& other) const;
  // At most `limit` elements, bracketed as tf.Print and tf.Assert show them. Negative: all.
  std::string summarize(int64_t limit) const;

 private:
  struct Buffer {
    std::atomic<int> references;
    DType dtype;
    std::size_t bytes;  // of the elements
  };

  struct DeviceBuffer;
  struct Forms;

  // Null for a small or borrowed tensor, or one on a device, which has no room for it.
  std::atomic<Forms*>* forms() const;
  void release() noexcept;
  [[noreturn]] static void fail_on_device();

  Buffer* buffer_ = nullptr;  // null if borrowed
  void* data_ = nullptr;
  Device* device_ = nullptr;
  DType dtype_ = DType::kInvalid;
  Shape shape_;
};

// Copies `count` contiguous elements of any dtype.
void copy_elements(DType dtype, const void* from, void* to, int64_t count);

}  // namespace flowstone
