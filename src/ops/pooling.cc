#include <algorithm>

#include "ops/common.h"
#include "ops/window.h"

namespace flowstone {
namespace {

constexpr int kRank = 4;

// The V2 ops take ksize and strides as their last two inputs.
bool has_window_attrs(const Node& node) { return find_attr(node.attrs, "ksize") != nullptr; }

Sliding sliding_of_attrs(const Node& node) {
  return Sliding::of_pool(node, kRank, node.attr("ksize").as_ints(),
                          node.attr("strides").as_ints());
}

Sliding sliding_of(const KernelContext& k) {
  if (has_window_attrs(k.node())) return sliding_of_attrs(k.node());
  const int first = k.num_inputs() - 2;
  return Sliding::of_pool(k.node(), kRank, k.input(first).to_ints(), k.input(first + 1).to_ints());
}

Shape pooled_shape(const ShapeContext& c, const Shape& image) {
  if (has_window_attrs(c.node())) return sliding_of_attrs(c.node()).output_shape(image);
  const int first = c.num_inputs() - 2;
  for (int i : {first, first + 1}) {
    require(c.input(i).is_compatible_with({kRank}), "ksize and strides must be {} numbers each",
            kRank);
  }
  const std::optional<Dims> sizes = c.ints(first);
  const std::optional<Dims> strides = c.ints(first + 1);
  if (!sizes || !strides) return Shape::of_rank(kRank);
  return Sliding::of_pool(c.node(), kRank, *sizes, *strides).output_shape(image);
}

void pool_shape(ShapeContext& c) { c.set_output(0, pooled_shape(c, c.with_rank(0, kRank))); }

void require_pooled(const ShapeContext& c, const Shape& image, int i) {
  const Shape pooled = pooled_shape(c, image);
  require(c.input(i).is_compatible_with(pooled), "Pooling {} gives {}, but input {} is {}", image,
          pooled, i, c.input(i));
}

void max_grad_shape(ShapeContext& c) {
  const Shape image = c.with_rank(0, kRank);
  require_pooled(c, image, 1);
  require_pooled(c, image, 2);
  c.set_output(0, image);
}

void max_grad_grad_shape(ShapeContext& c) {
  const Shape image = merge(c.with_rank(0, kRank), c.input(2));
  c.set_output(0, merge(pooled_shape(c, image), c.input(1)));
}

void average_grad_shape(ShapeContext& c) {
  const Shape image = merge(c.as_shape(0), Shape::of_rank(kRank));
  require_pooled(c, image, 1);
  c.set_output(0, image);
}

template <Pooling kHow>
void pool(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  const Tensor& x = k.input(0);
  sliding.produce(k, [&](Tensor& y) {
    k.backend().pool(kHow, sliding.window(x.shape()), sliding.for_backend(k, x), y);
  });
}

void max_grad(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  sliding.produce(k, [&](Tensor& dx) {
    k.backend().pool_gradient(Pooling::kMax, sliding.window(k.output_shape()),
                              sliding.for_backend(k, k.input(0)),
                              sliding.for_backend(k, k.input(2)), dx);
  });
}

void average_grad(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  sliding.produce(k, [&](Tensor& dx) {
    k.backend().pool_gradient(Pooling::kAverage, sliding.window(k.output_shape()), dx,
                              sliding.for_backend(k, k.input(1)), dx);
  });
}

// Overwrites each element of `pooled` with the one at `place` in its window on `image`, unless
// that lies in the padding.
void sample(const Backend& backend, const Window& window, const std::array<int64_t, 3>& place,
            const Tensor& image, Tensor& pooled) {
  View from(image);
  View to(pooled);
  for (int i = 0; i < 3; ++i) {
    const int64_t stride = window.stride[i];
    const int64_t offset = place[i] - window.pad_before[i];
    const int64_t first = std::max<int64_t>(stride - 1 - offset, 0) / stride;
    const int64_t end = (image.dim(i + 1) - offset + stride - 1) / stride;
    const int64_t count = std::min(end, pooled.dim(i + 1)) - first;
    if (count <= 0) return;
    from.narrow(i + 1, first * stride + offset, count, stride);
    to.narrow(i + 1, first, count);
  }
  backend.copy(from, to);
}

// Picks from `grad` where each window's first maximum lies, by visiting the places last to first.
void max_grad_grad(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  const Window window = sliding.window(k.input(0).shape());
  const Tensor x = sliding.for_backend(k, k.input(0));
  const Tensor y = sliding.for_backend(k, k.input(1));
  const Tensor grad = sliding.for_backend(k, k.input(2));
  sliding.produce(k, [&](Tensor& picked) {
    if (picked.size() == 0) return;
    k.fill(picked, Tensor::scalar(picked.dtype(), 0));
    // Places farther from the image than its own size are padding for every window.
    std::array<int64_t, 3> first = {};
    std::array<int64_t, 3> last = {};
    for (int i = 0; i < 3; ++i) {
      first[i] = std::max<int64_t>(window.pad_before[i] - x.dim(i + 1), 0);
      last[i] = std::min(window.size[i], window.pad_before[i] + x.dim(i + 1)) - 1;
    }
    Tensor values = y.clone();
    for (int64_t d = last[0]; d >= first[0]; --d) {
      for (int64_t h = last[1]; h >= first[1]; --h) {
        for (int64_t w = last[2]; w >= first[2]; --w) {
          Tensor candidates = picked.clone();
          sample(k.backend(), window, {d, h, w}, x, values);
          sample(k.backend(), window, {d, h, w}, grad, candidates);
          k.map_into(
              {&picked},
              [](Expr value, Expr greatest, Expr candidate, Expr old) {
                return select(equal(value, greatest), candidate, old);
              },
              values, y, candidates, picked);
        }
      }
    }
  });
}

// Another op with the forward node's window.
Term related(GradientContext& g, std::string type, std::vector<Term> inputs) {
  if (has_window_attrs(g.forward())) {
    return g.op(type, inputs, g.attrs({"ksize", "strides", "padding", "data_format"}));
  }
  inputs.push_back(g.input(g.num_inputs() - 2));
  inputs.push_back(g.input(g.num_inputs() - 1));
  return g.op(type.append("V2"), inputs, g.attrs({"padding", "data_format"}));
}

void max_gradient(GradientContext& g) {
  g.set(0, related(g, "MaxPoolGrad", {g.input(0), g.output(), g.grad()}));
}

// MaxPoolGrad and MaxPoolGradGrad are linear in `grad`, and each is the other's transpose.
void transpose_gradient(GradientContext& g, const char* transpose) {
  for (int i : {0, 1}) {
    if (g.needs(i)) g.set(i, zeros_like(g.input(i)));
  }
  if (g.needs(2)) g.set(2, related(g, transpose, {g.input(0), g.input(1), g.grad()}));
}

void max_grad_gradient(GradientContext& g) { transpose_gradient(g, "MaxPoolGradGrad"); }
void max_grad_grad_gradient(GradientContext& g) { transpose_gradient(g, "MaxPoolGrad"); }

void average_gradient(GradientContext& g) {
  g.set(0, related(g, "AvgPoolGrad", {shape_of(g.input(0)), g.grad()}));
}

void average_grad_gradient(GradientContext& g) { g.set(1, related(g, "AvgPool", {g.grad()})); }

#define FLOWSTONE_LAYOUT "padding: {'SAME', 'VALID'}; data_format: {'NHWC', 'NCHW'} = 'NHWC'"
#define FLOWSTONE_WINDOW "ksize: list(int); strides: list(int); " FLOWSTONE_LAYOUT

const OpDef kOps[] = {
    {.signature = "MaxPool(input: T) -> (output: T); T: real = float32; " FLOWSTONE_WINDOW,
     .shape = pool_shape,
     .gradient = max_gradient,
     .kernel = pool<Pooling::kMax>},
    {.signature = "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T); "
                  "T: real = float32; " FLOWSTONE_LAYOUT,
     .shape = pool_shape,
     .gradient = max_gradient,
     .kernel = pool<Pooling::kMax>},
    {.signature =
         "MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T); " FLOWSTONE_WINDOW
         "; T: real = float32",
     .shape = max_grad_shape,
     .gradient = max_grad_gradient,
     .kernel = max_grad},
    {.signature = "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, "
                  "strides: int32) -> (output: T); " FLOWSTONE_LAYOUT "; T: real = float32",
     .shape = max_grad_shape,
     .gradient = max_grad_gradient,
     .kernel = max_grad},
    {.signature =
         "MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T); " FLOWSTONE_WINDOW
         "; T: real",
     .shape = max_grad_grad_shape,
     .gradient = max_grad_grad_gradient,
     .kernel = max_grad_grad},
    {.signature = "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, "
                  "strides: int32) -> (output: T); " FLOWSTONE_LAYOUT "; T: real",
     .shape = max_grad_grad_shape,
     .gradient = max_grad_grad_gradient,
     .kernel = max_grad_grad},
    {.signature = "AvgPool(value: T) -> (output: T); " FLOWSTONE_WINDOW "; T: floating",
     .shape = pool_shape,
     .gradient = average_gradient,
     .kernel = pool<Pooling::kAverage>},
    {.signature = "AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T); " FLOWSTONE_WINDOW
                  "; T: floating",
     .shape = average_grad_shape,
     .gradient = average_grad_gradient,
     .kernel = average_grad},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
