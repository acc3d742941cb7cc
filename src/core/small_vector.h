#pragma once

#include <climits>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <new>
#include <span>
#include <type_traits>

namespace flowstone {

// A vector of plain values that stays off the heap up to N of them.
template <class T, int N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() = default;
  explicit SmallVector(std::size_t count, T value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append({values.begin(), values.size()}); }
  SmallVector(std::span<const T> values) { append(values); }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { delete[] heap_; }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (heap_ == nullptr && other.heap_ == nullptr) {
      std::memcpy(local_, other.local_, sizeof local_);
      size_ = other.size_;
    } else {
      clear();
      append(other);
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    delete[] heap_;
    take(other);
    return *this;
  }

  T* data() { return heap_ != nullptr ? heap_ : local_; }
  const T* data() const { return heap_ != nullptr ? heap_ : local_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }
  T& back() { return data()[size_ - 1]; }
  const T& back() const { return data()[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }

  void push_back(T value) {
    if (size_ == capacity_) grow();
    data()[size_++] = value;
  }

  void append(std::span<const T> values) {
    for (const T& value : values) push_back(value);
  }

  void resize(std::size_t count, T value = T()) {
    while (size() < count) push_back(value);
    size_ = static_cast<unsigned>(count);
  }

  void insert(std::size_t position, T value) {
    push_back(value);
    std::memmove(data() + position + 1, data() + position, (size_ - 1 - position) * kItem);
    data()[position] = value;
  }

  void erase(std::size_t position) {
    --size_;
    std::memmove(data() + position, data() + position + 1, (size_ - position) * kItem);
  }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (std::size_t i = 0; i < size_; ++i) {
      if (!((*this)[i] == other[i])) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t kItem = sizeof(T[1]);

  [[gnu::noinline]] void grow() {
    if (capacity_ > UINT_MAX / 2) throw std::bad_alloc();
    T* larger = new T[2 * capacity_];
    capacity_ *= 2;
    std::memcpy(larger, data(), size_ * kItem);
    delete[] heap_;
    heap_ = larger;
  }

  void take(SmallVector& other) {
    std::memcpy(local_, other.local_, sizeof local_);
    heap_ = other.heap_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.heap_ = nullptr;
    other.size_ = 0;
    other.capacity_ = N;
  }

  T* heap_ = nullptr;
  unsigned size_ = 0;
  unsigned capacity_ = N;
  T local_[N] = {};
};

}  // namespace flowstone
