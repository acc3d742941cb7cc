#include "runtime/epilogue.h"

#include <algorithm>
#include <array>

#include "core/contains.h"
#include "graph/call_kernel.h"
#include "graph/op.h"

namespace flowstone {
namespace {

// The steps from the addend on, for an addend that broadcasts.
Tensor finish_apart(KernelContext& k, const Tensor& product, const Epilogue& rest) {
  Tensor sum = k.map([](Expr x, Expr y) { return x + y; }, product, *rest.addend);
  if (rest.rectifies) sum = k.map([](Expr x) { return max(x, 0); }, sum);
  if (rest.gate == nullptr) return sum;
  return k.map([](Expr x, Expr gate) { return select(gate > 0, x, x.like(0)); }, sum, *rest.gate);
}

}  // namespace

Tensor run_with_epilogue(const Instruction& instruction, const Backend& backend,
                         std::span<Tensor* const> inputs, std::span<const TensorInfo> results,
                         std::span<Tensor* const> dying, KernelCache& cache, const Tensor& place) {
  const EpilogueInputs& positions = instruction.epilogue;
  const auto input = [&](int at) { return at == kNone ? nullptr : inputs[at]; };
  Tensor* const addend = input(positions.addend);
  Epilogue epilogue = {.shift = input(positions.shift),
                       .scale = input(positions.scale),
                       .bias = input(positions.bias),
                       .addend = addend,
                       .rectifies = positions.rectifies,
                       .gate = input(positions.gate)};
  Tensor product;
  const std::array<Tensor*, 1> outputs = {&product};
  KernelContext k(*instruction.node, backend, inputs.first(instruction.node->inputs.size()),
                  results.first(1), outputs, cache, nullptr, nullptr);

  const Shape& own_shape = results.front().shape;
  const Shape& shape = results.back().shape;
  if (addend != nullptr && (addend->size() != shape.size() || own_shape.size() != shape.size())) {
    k.set_epilogue({epilogue.shift, epilogue.scale, epilogue.bias}, nullptr);
    call_kernel(k);
    // Any Reshape comes before the addition.
    for (std::size_t i = 0; i < instruction.calls.size(); ++i) {
      if (instruction.calls[i].node->op->map == nullptr)
        product = product.reshaped(results[i + 1].shape);
    }
    return finish_apart(k, product, epilogue);
  }

  Tensor spare;
  if (place) {
    spare = place.reshaped(own_shape);
  } else if (contains(dying, addend) && std::count(inputs.begin(), inputs.end(), addend) == 1 &&
             addend->claim()) {
    spare = addend->reshaped(own_shape);
  }
  k.set_epilogue(epilogue, spare ? &spare : nullptr);
  call_kernel(k);
  return own_shape == shape ? product : product.reshaped(shape);
}

Tensor reused_or_new(std::span<Tensor* const> dying, DType dtype, const Shape& shape,
                     Device* device) {
  for (Tensor* input : dying) {
    if (input->dtype() == dtype && input->shape() == shape && input->device() == device &&
        input->claim())
      return *input;
  }
  return device == nullptr ? Tensor(dtype, shape) : Tensor(dtype, shape, device);
}

}  // namespace flowstone
