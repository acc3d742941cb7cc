#include "core/tensor.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "core/allocator.h"
#include "core/device.h"
#include "core/half.h"

namespace flowstone {
namespace {

// The elements follow the buffer's header. Only large ones gain from a cache line's alignment.
constexpr std::size_t header_size(std::size_t bytes) { return bytes < 960 ? 16 : 64; }

// Calls `visit` with a zero of the C++ type that holds `dtype`.
template <class Visit>
auto with_native_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(std::int8_t{});
    case DType::kInt16:
      return visit(std::int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt8:
      return visit(std::uint8_t{});
    case DType::kUInt16:
      return visit(std::uint16_t{});
    case DType::kUInt32:
      return visit(std::uint32_t{});
    case DType::kUInt64:
      return visit(std::uint64_t{});
    case DType::kBool:
      return visit(bool{});
    default:
      fail(Code::kUnimplemented, "arithmetic on {} is not supported", dtype);
  }
}

// With few digits where those identify the value, so that 0.1 reads as it was written.
template <class Float>
std::string float_text(Float value) {
  using Limits = std::numeric_limits<Float>;
  std::string brief = text("{:.{}g}", value, Limits::digits10);
  Float parsed = 0;
  std::from_chars(brief.data(), brief.data() + brief.size(), parsed);
  if (parsed == value) return brief;
  return text("{:.{}g}", value, Limits::max_digits10);
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return tensor.data<std::string>()[index];
  if (dtype == DType::kFloat64) return float_text(tensor.double_at(index));
  if (is_floating(dtype)) return float_text(static_cast<float>(tensor.double_at(index)));
  if (dtype == DType::kUInt64) return std::to_string(tensor.data<std::uint64_t>()[index]);
  return is_integer(dtype) || dtype == DType::kBool ? std::to_string(tensor.int_at(index)) : "?";
}

}  // namespace

struct Tensor::DeviceBuffer : Buffer {
  void* block = nullptr;
};

struct Tensor::Forms {
  struct Entry {
    const void* data;
    FormKey key;
    Tensor value;
  };
  // Enough for a product and its gradient, each by two methods.
  static constexpr std::size_t kMost = 4;

  std::mutex mutex;
  std::vector<Entry> entries;  // the latest is last
};

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  const int64_t count = shape_.size();
  require(count >= 0, "cannot make a tensor of shape {}", shape_.dims());
  std::size_t bytes = 0;
  void* block = nullptr;
  try {
    if (count >= int64_t{1} << 56) throw Error(Code::kResourceExhausted, "");
    bytes = count * size_of(dtype);
    block = allocate(header_size(bytes) + bytes);
  } catch (const Error&) {
    fail(Code::kResourceExhausted, "out of memory for a {} tensor of shape {}", dtype, shape_);
  }
  static_assert(sizeof(Buffer) == header_size(0));
  buffer_ = new (block) Buffer{{1}, dtype, bytes};
  data_ = static_cast<std::byte*>(block) + header_size(bytes);
  if (auto* place = forms()) new (place) std::atomic<Forms*>();
  if (dtype == DType::kString) {
    std::uninitialized_default_construct_n(data<std::string>(), count);
  } else if (!is_plain(dtype)) {
    std::uninitialized_default_construct_n(data<Handle>(), count);
  }
}

Tensor::Tensor(DType dtype, Shape shape, Device* device) {
  const int64_t count = shape.size();
  if (device == nullptr || !is_plain(dtype) || count < 0 || count >= int64_t{1} << 56) {
    *this = Tensor(dtype, std::move(shape));
    return;
  }
  auto buffer = std::make_unique<DeviceBuffer>();
  buffer->references = 1;
  buffer->bytes = count * size_of(dtype);
  try {
    if (count > 0) buffer->block = device->allocate(buffer->bytes);
  } catch (const Error& error) {
    fail(error.code(), "{}, for a {} tensor of shape {}", error.what(), dtype, shape);
  }
  data_ = buffer->block;
  buffer_ = buffer.release();
  device_ = device;
  dtype_ = dtype;
  shape_ = std::move(shape);
}

Tensor Tensor::on(Device* device) const {
  if (device == device_ || !*this || !is_plain(dtype_)) return *this;
  if (device != nullptr && device_ != nullptr) return on_host().on(device);
  const auto transfer = [&] {
    Tensor copy(dtype_, shape_, device);
    if (size() > 0 && device != nullptr) device->upload(data_, copy.data_, bytes());
    if (size() > 0 && device == nullptr) device_->download(data_, copy.data_, bytes());
    return copy;
  };
  // A constant goes to a device once.
  const Tensor kept =
      form({reinterpret_cast<std::intptr_t>(device), static_cast<int64_t>(bytes())}, transfer);
  return kept ? kept.bitcast(dtype_, shape_) : transfer();
}

void Tensor::fail_on_device() {
  fail(Code::kInternal, "host code tried to reach the elements of a tensor on a device");
}

std::atomic<Tensor::Forms*>* Tensor::forms() const {
  if (buffer_ == nullptr || device_ != nullptr || header_size(buffer_->bytes) == sizeof(Buffer))
    return nullptr;
  return reinterpret_cast<std::atomic<Forms*>*>(buffer_ + 1);
}

bool Tensor::claim() {
  if (!is_exclusive()) return false;
  if (auto* place = forms(); place != nullptr && place->load() != nullptr) {
    delete place->exchange(nullptr);
  }
  return true;
}

void Tensor::mark_lasting() const {
  auto* place = forms();
  if (place == nullptr || place->load() != nullptr) return;
  auto fresh = std::make_unique<Forms>();
  if (Forms* none = nullptr; place->compare_exchange_strong(none, fresh.get())) {
    static_cast<void>(fresh.release());
  }
}

Tensor Tensor::form(const FormKey& key, FunctionRef<Tensor()> make) const {
  Forms* kept = forms() != nullptr ? forms()->load() : nullptr;
  if (kept == nullptr) return {};
  const auto find = [&] {
    return std::find_if(kept->entries.begin(), kept->entries.end(), [&](const Forms::Entry& entry) {
      return entry.data == data_ && entry.key == key;
    });
  };
  std::unique_lock lock(kept->mutex);
  if (const auto entry = find(); entry == kept->entries.end()) {
    if (kept->entries.size() == Forms::kMost) kept->entries.erase(kept->entries.begin());
    kept->entries.push_back({data_, key, {}});
    return {};
  } else if (entry->value) {
    return entry->value;
  }
  // Other threads may make it too, but none waits, and a fork finds the lock free.
  lock.unlock();
  Tensor value = make();
  lock.lock();
  if (const auto entry = find(); entry != kept->entries.end()) entry->value = value;
  return value;
}

void Tensor::release() noexcept {
  const bool last = is_exclusive() || buffer_->references.fetch_sub(1) == 1;
  if (auto* place = last ? forms() : nullptr) delete place->load();
  Buffer* buffer = std::exchange(buffer_, nullptr);
  if (!last) return;
  const std::size_t bytes = buffer->bytes;
  if (device_ != nullptr) {
    const std::unique_ptr<DeviceBuffer> owned(static_cast<DeviceBuffer*>(buffer));
    if (bytes > 0) device_->deallocate(owned->block, bytes);
    return;
  }
  void* elements = reinterpret_cast<std::byte*>(buffer) + header_size(bytes);
  if (buffer->dtype == DType::kString) {
    std::destroy_n(static_cast<std::string*>(elements), bytes / sizeof(std::string));
  } else if (!is_plain(buffer->dtype)) {
    std::destroy_n(static_cast<Handle*>(elements), bytes / sizeof(Handle));
  }
  deallocate(buffer, header_size(bytes) + bytes);
}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this != &other) *this = Tensor(other);
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  reset();
  buffer_ = std::exchange(other.buffer_, nullptr);
  data_ = other.data_;
  device_ = std::exchange(other.device_, nullptr);
  dtype_ = std::exchange(other.dtype_, DType::kInvalid);
  shape_ = std::move(other.shape_);
  return *this;
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (is_plain(dtype)) std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::scalar(DType dtype, double value) {
  Tensor tensor(dtype, {});
  if (dtype == DType::kFloat16) {
    *tensor.data<std::uint16_t>() = to_float16(static_cast<float>(value));
  } else if (dtype == DType::kBFloat16) {
    *tensor.data<std::uint16_t>() = to_bfloat16(static_cast<float>(value));
  } else {
    with_native_type(dtype, [&]<class T>(T) { *tensor.data<T>() = static_cast<T>(value); });
  }
  return tensor;
}

Tensor Tensor::of_ints(DType dtype, Shape shape, std::span<const int64_t> values) {
  require(shape.size() == std::ssize(values), "{} values do not fill shape {}", values.size(),
          shape);
  Tensor tensor(dtype, std::move(shape));
  with_native_type(dtype, [&]<class T>(T) {
    T* to = tensor.data<T>();
    for (int64_t value : values) {
      *to = static_cast<T>(value);
      require(static_cast<int64_t>(*to++) == value, "{} does not fit in {}", value, dtype);
    }
  });
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data) {
  Tensor tensor;
  tensor.data_ = const_cast<void*>(data);
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  return tensor;
}

int64_t Tensor::int_at(int64_t index) const {
  if (device_ != nullptr) return reshaped({size()}).rows(index, index + 1).on_host().int_at(0);
  return with_native_type(dtype_,
                          [&]<class T>(T) { return static_cast<int64_t>(data<T>()[index]); });
}

double Tensor::double_at(int64_t index) const {
  if (device_ != nullptr) return reshaped({size()}).rows(index, index + 1).on_host().double_at(0);
  if (dtype_ == DType::kFloat16) return from_float16(data<std::uint16_t>()[index]);
  if (dtype_ == DType::kBFloat16) return from_bfloat16(data<std::uint16_t>()[index]);
  return with_native_type(dtype_,
                          [&]<class T>(T) { return static_cast<double>(data<T>()[index]); });
}

Dims Tensor::to_ints() const {
  if (device_ != nullptr) return on_host().to_ints();
  Dims values;
  for (int64_t i = 0, count = size(); i < count; ++i) values.push_back(int_at(i));
  return values;
}

Tensor Tensor::reshaped(Shape shape) const {
  require(shape.size() == size(), "cannot reshape {} to {}", shape_, shape);
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::rows(int64_t first, int64_t last) const {
  require(first >= 0 && first <= last && last <= dim(0), "rows [{}, {}) are not within shape {}",
          first, last, shape_);
  Tensor tensor = *this;
  tensor.shape_[0] = 1;
  tensor.data_ = tensor.address() + first * tensor.bytes();
  tensor.shape_[0] = last - first;
  return tensor;
}

Tensor Tensor::bitcast(DType dtype, Shape shape) const {
  Tensor tensor = *this;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  require(is_plain(dtype) && is_plain(dtype_) && tensor.bytes() == bytes(),
          "cannot view {} {} as {} {}", dtype_, shape_, dtype, tensor.shape_);
  if (reinterpret_cast<std::uintptr_t>(data_) % size_of(dtype) != 0) return tensor.clone();
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_, device_);
  if (device_ == nullptr) {
    copy_elements(dtype_, data_, copy.data_, size());
  } else if (size() > 0) {
    device_->copy(data_, copy.data_, bytes());
  }
  return copy;
}

bool Tensor::is_identical_to(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (device_ != nullptr || other.device_ != nullptr)
    return on_host().is_identical_to(other.on_host());
  if (data_ == other.data_ || size() == 0) return true;
  if (is_plain(dtype_)) return std::memcmp(data_, other.data_, bytes()) == 0;
  return dtype_ == DType::kString &&
         std::equal(data<std::string>(), data<std::string>() + size(), other.data<std::string>());
}

std::string Tensor::summarize(int64_t limit) const {
  if (device_ != nullptr) return on_host().summarize(limit);
  const int64_t shown = limit < 0 ? size() : std::min(limit, size());
  const Dims strides = strides_of(shape_);
  const auto boundaries_at = [&](int64_t index) {
    int count = 0;
    for (int axis = 0; axis + 1 < rank(); ++axis) count += index % strides[axis] == 0 ? 1 : 0;
    return count;
  };
  std::string summary;
  for (int64_t i = 0; i < shown; ++i) {
    const int opened = boundaries_at(i);
    summary += opened > 0 || i == 0 ? std::string(opened, '[') : " ";
    summary += element_text(*this, i);
    const int closed = boundaries_at(i + 1);
    if (i + 1 < shown) {
      summary.append(closed, ']');
    } else if (rank() > 1) {
      summary += (closed == 0 ? "..." : "") + std::string(rank() - 1, ']');
    }
  }
  return shown < size() ? summary + "..." : summary;
}

void copy_elements(DType dtype, const void* from, void* to, int64_t count) {
  if (count == 0) return;
  if (is_plain(dtype)) {
    std::memcpy(to, from, count * size_of(dtype));
  } else if (dtype == DType::kString) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else {
    std::copy_n(static_cast<const Handle*>(from), count, static_cast<Handle*>(to));
  }
}

}  // namespace flowstone
