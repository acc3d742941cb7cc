#include "backend/cuda/gpu.h"

namespace flowstone::cuda {

struct Detour::Operand {
  Device* device;  // to take it to in the end, if any
  std::byte* address;
  Tensor host;
};

Detour::Detour(Gpu& gpu) { gpu.count_detour(); }

Detour::~Detour() = default;

const Tensor& Detour::input(const Tensor& tensor) {
  return add(nullptr, nullptr, tensor.on_host()).host;
}

Tensor& Detour::output(Tensor& tensor) {
  if (tensor.device() == nullptr) return tensor;
  return add(tensor.device(), tensor.address(), Tensor(tensor.dtype(), tensor.shape())).host;
}

Tensor& Detour::in_place(Tensor& tensor) {
  if (tensor.device() == nullptr) return tensor;
  return add(tensor.device(), tensor.address(), tensor.on_host()).host;
}

View Detour::input(const View& view) { return fetch(view, false); }

View Detour::in_place(const View& view) { return fetch(view, true); }

void Detour::finish() {
  for (const auto& operand : operands_) {
    if (operand->device == nullptr || operand->host.size() == 0) continue;
    operand->device->upload(operand->host.address(), operand->address, operand->host.bytes());
  }
}

Detour::Operand& Detour::add(Device* device, std::byte* address, Tensor host) {
  return *operands_.emplace_back(
      std::make_unique<Operand>(Operand{device, address, std::move(host)}));
}

// Brings everything from the view's lowest element to its highest.
View Detour::fetch(const View& view, bool written) {
  View local = view;
  local.device = nullptr;
  if (view.device == nullptr) return local;
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = 0; axis < std::ssize(view.dims); ++axis) {
    if (view.dims[axis] == 0) return local;
    const int64_t reach = (view.dims[axis] - 1) * view.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  const int64_t before = -lowest * static_cast<int64_t>(size_of(view.dtype));
  Operand& operand = add(written ? view.device : nullptr, view.data - before,
                         Tensor(view.dtype, {highest - lowest + 1}));
  view.device->download(operand.address, operand.host.address(), operand.host.bytes());
  local.data = operand.host.address() + before;
  return local;
}

}  // namespace flowstone::cuda
