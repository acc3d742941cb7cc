#include "graph/kernel_context.h"

#include <algorithm>

#include "core/signal.h"

namespace flowstone {

Tensor& KernelContext::allocate(int i, Shape shape) {
  const bool fits =
      spare_ != nullptr && spare_->dtype() == output_dtype(i) && spare_->shape() == shape;
  set_output(i,
             fits ? *std::exchange(spare_, nullptr) : temporary(output_dtype(i), std::move(shape)));
  return *outputs_[i];
}

void KernelContext::set_output(int i, Tensor value) {
  // Plans are specialised on what shape rules say, so no value may contradict one.
  require(value.dtype() == output_dtype(i) && output_shape(i).covers(value.shape()),
          "output {} is {} of shape {}, but should be {} of shape {}", i, value.dtype(),
          value.shape(), output_dtype(i), output_shape(i));
  *outputs_[i] = std::move(value);
}

Tensor& KernelContext::variable(int i) {
  Tensor& value = *inputs_[i];
  if (value.device() != backend_.device()) value = value.on(backend_.device());
  if (value && !value.claim()) value = value.clone();
  return value;
}

void KernelContext::wait_for(const Signal& signal) {
  cache_.awaited = &signal;
  cache_.changes_seen = signal.changes();
}

void KernelContext::run_map(const void* formula, std::span<const Tensor* const> inputs,
                            std::span<Tensor* const> outputs,
                            FunctionRef<void(ScalarProgram&)> build) {
  auto found = std::find_if(cache_.maps.begin(), cache_.maps.end(), [&](const auto& map) {
    return map.formula == formula &&
           std::equal(map.inputs.begin(), map.inputs.end(), inputs.begin(),
                      [](DType dtype, const Tensor* input) { return dtype == input->dtype(); });
  });
  if (found == cache_.maps.end()) {
    ScalarProgram program;
    build(program);
    std::vector<DType> results;
    for (int step : program.results) results.push_back(program.steps[step].dtype);
    found =
        cache_.maps.insert(found, {formula, program.inputs, results, backend_.compile(program)});
  }
  if (found->outputs.size() != outputs.size()) fail(Code::kInternal, "a formula's results differ");

  Shape shape;
  for (const Tensor* input : inputs) shape = broadcast(shape, input->shape());
  for (const Tensor* output : outputs) {
    if (*output) shape = broadcast(shape, output->shape());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor& output = *outputs[i];
    if (!output) output = temporary(found->outputs[i], shape);
    require(output.dtype() == found->outputs[i] && output.shape() == shape,
            "a {} result of shape {} does not fit {} of shape {}", found->outputs[i], shape,
            output.dtype(), output.shape());
  }
  found->compiled->run(inputs, outputs);
}

Tensor KernelContext::cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  // The second operand carries the dtype, which a formula cannot capture.
  return map([](Expr value, Expr like) { return flowstone::cast(value, like.dtype()); }, x,
             Tensor::zeros(dtype, {}));
}

Tensor KernelContext::transposed(const Tensor& x, const Dims& permutation) const {
  const View original(x);
  View permuted = original;
  for (int axis = 0; axis < x.rank(); ++axis) {
    permuted.dims[axis] = original.dims[permutation[axis]];
    permuted.strides[axis] = original.strides[permutation[axis]];
  }
  Tensor result = temporary(x.dtype(), permuted.dims);
  backend_.copy(permuted, result);
  return result;
}

Tensor KernelContext::reduced(Combine how, const Tensor& x, const Dims& axes) const {
  Shape shape = x.shape();
  for (int64_t axis : axes) shape[axis] = 1;
  Tensor result = temporary(x.dtype(), shape);
  backend_.reduce(how, x, axes, result);
  return result;
}

void KernelContext::fill(Tensor& target, const Tensor& scalar) const {
  View repeated(scalar);
  repeated.dims = target.shape().dims();
  repeated.strides = Dims(target.rank(), 0);
  backend_.copy(repeated, target);
}

void reshape_kernel(KernelContext& k) { k.set_output(0, k.input(0).reshaped(k.output_shape())); }

}  // namespace flowstone
