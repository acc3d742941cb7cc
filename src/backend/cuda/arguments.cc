#include "backend/cuda/arguments.h"

#include "backend/cuda/gpu.h"
#include "backend/cuda/staging.h"

namespace flowstone::cuda {
namespace {

// A larger tensor is worth a copy of its own, which a constant then keeps.
constexpr std::size_t kLargestStagedTensor = 1024;

void pad(std::string& bytes, std::size_t alignment) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
}

}  // namespace

Arguments& Arguments::input(const Tensor& tensor) {
  if (!tensor) return pointer(nullptr);
  if (!is_plain(tensor.dtype())) fail(Code::kInternal, "a kernel cannot read {}", tensor.dtype());
  if (tensor.device() == nullptr && tensor.bytes() <= kLargestStagedTensor) {
    return staged(tensor.address(), tensor.bytes());
  }
  return pointer(held_.emplace_back(tensor.on(&gpu_)).address());
}

Arguments& Arguments::output(const Tensor& tensor) {
  if (tensor.device() != &gpu_) fail(Code::kInternal, "a kernel's output is not on its GPU");
  return pointer(held_.emplace_back(tensor).address());
}

Arguments& Arguments::staged(const void* data, std::size_t bytes) {
  if (bytes == 0) return pointer(nullptr);
  pad(staged_, Staging::kAlignment);
  if (staged_.size() + bytes > Staging::kLargestPiece) {
    const Tensor borrowed = Tensor::borrow(DType::kUInt8, {static_cast<int64_t>(bytes)}, data);
    return output(borrowed.on(&gpu_));
  }
  pointer(nullptr);
  staged_fields_.push_back({fields_.size() - sizeof(void*), staged_.size()});
  staged_.append(static_cast<const char*>(data), bytes);
  return *this;
}

Arguments& Arguments::check(Complaint complain) {
  if (complain_) fail(Code::kInternal, "a launch has room for one check");
  pointer(nullptr);
  check_field_ = fields_.size() - sizeof(void*);
  complain_ = std::move(complain);
  return *this;
}

Arguments& Arguments::append(const void* data, std::size_t bytes, std::size_t alignment) {
  if (fields_.empty()) fields_.reserve(256);
  pad(fields_, alignment);
  fields_.append(static_cast<const char*>(data), bytes);
  return *this;
}

}  // namespace flowstone::cuda
