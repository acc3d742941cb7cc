#include <algorithm>

#include "ops/common.h"
#include "ops/views.h"
#include "ops/window.h"

namespace flowstone {
namespace {

constexpr int kRank = 4;  // of all but the 3D ops

int image_rank(const Node& node) { return node.type().find("3D") == std::string::npos ? kRank : 5; }

// The V2 ops take ksize and strides as their last two inputs.
bool has_window_attrs(const Node& node) { return find_attr(node.attrs, "ksize") != nullptr; }

Sliding sliding_of_attrs(const Node& node) {
  return Sliding::of_pool(node, image_rank(node), node.attr("ksize").as_ints(),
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

void pool_shape(ShapeContext& c) {
  c.set_output(0, pooled_shape(c, c.with_rank(0, image_rank(c.node()))));
}

void require_pooled(const ShapeContext& c, const Shape& image, int i) {
  const Shape pooled = pooled_shape(c, image);
  require(c.input(i).is_compatible_with(pooled), "Pooling {} gives {}, but input {} is {}", image,
          pooled, i, c.input(i));
}

void max_grad_shape(ShapeContext& c) {
  const Shape image = c.with_rank(0, image_rank(c.node()));
  require_pooled(c, image, 1);
  require_pooled(c, image, 2);
  c.set_output(0, image);
}

void max_grad_grad_shape(ShapeContext& c) {
  const Shape image = merge(c.with_rank(0, image_rank(c.node())), c.input(2));
  c.set_output(0, merge(pooled_shape(c, image), c.input(1)));
}

void average_grad_shape(ShapeContext& c) {
  const Shape image = merge(c.as_shape(0), Shape::of_rank(image_rank(c.node())));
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
  require(k.input(0).dtype() == k.output_dtype(), "The input is {}, but the gradient {}",
          k.input(0).dtype(), k.output_dtype());
  const Sliding sliding = sliding_of(k);
  sliding.produce(k, [&](Tensor& dx) {
    const Window window = sliding.window(k.output_shape());
    const Tensor x = sliding.for_backend(k, k.input(0));
    const Tensor dy = sliding.for_backend(k, k.input(2));
    k.backend().pool_gradient(Pooling::kMax, window, x, dy, dx, k.epilogue());
  });
}

bool keeps_channels_last(const ShapeContext& c) {
  return sliding_of_attrs(c.node()).keeps_channels_last();
}

void average_grad(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  sliding.produce(k, [&](Tensor& dx) {
    k.backend().pool_gradient(Pooling::kAverage, sliding.window(k.output_shape()), dx,
                              sliding.for_backend(k, k.input(1)), dx, {});
  });
}

// Picks from `grad` where each window's first maximum lies, by visiting the places last to first.
void pick_at_maxima(KernelContext& k, const Window& window, const Tensor& x, const Tensor& y,
                    const Tensor& grad, Tensor& picked) {
  if (picked.size() == 0) return;
  // Places farther from the image than its own size are padding for every window.
  std::array<int64_t, 3> first = {};
  std::array<int64_t, 3> last = {};
  for (int i = 0; i < 3; ++i) {
    first[i] = std::max<int64_t>(window.pad_before[i] - x.dim(i + 1), 0);
    last[i] = std::min(window.size[i], window.pad_before[i] + x.dim(i + 1)) - 1;
  }
  Tensor values = y.on(picked.device()).clone();
  for (int64_t d = last[0]; d >= first[0]; --d) {
    for (int64_t h = last[1]; h >= first[1]; --h) {
      for (int64_t w = last[2]; w >= first[2]; --w) {
        Tensor candidates = picked.clone();
        sample_windows(k.backend(), window, {d, h, w}, x, values);
        sample_windows(k.backend(), window, {d, h, w}, grad, candidates);
        k.map_into(
            {&picked},
            [](Expr value, Expr greatest, Expr candidate, Expr old) {
              return select(equal(value, greatest), candidate, old);
            },
            values, y, candidates, picked);
      }
    }
  }
}

void max_grad_grad(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  sliding.produce(k, [&](Tensor& picked) {
    k.fill(picked, Tensor::scalar(picked.dtype(), 0));
    pick_at_maxima(k, sliding.window(k.input(0).shape()), sliding.for_backend(k, k.input(0)),
                   sliding.for_backend(k, k.input(1)), sliding.for_backend(k, k.input(2)), picked);
  });
}

void argmax_shape(ShapeContext& c) {
  pool_shape(c);
  c.set_output(1, c.output(0));
}

// How many elements an argmax counts through before it starts again.
int64_t argmax_period(const KernelContext& k) {
  const Shape& image = k.input(0).shape();
  return (k.attr("include_batch_in_index").as_bool() ? image : image.slice(1)).size();
}

void pool_with_argmax(KernelContext& k) {
  const Sliding sliding = sliding_of(k);
  const Window window = sliding.window(k.input(0).shape());
  const Tensor x = sliding.for_backend(k, k.input(0));
  const int64_t period = argmax_period(k);
  require(k.output_dtype(1) == DType::kInt64 || period <= INT32_MAX,
          "int32 cannot index {} elements", period);
  // Positions are negated, so that pooling them gives each window's first. That one stands if the
  // window has no maximum.
  Tensor positions(DType::kInt64, x.shape());
  for (int64_t start = 0, size = x.size(); start < size; start += period) {
    int64_t* run = positions.data<int64_t>() + start;
    for (int64_t i = 0; i < period; ++i) run[i] = -i;
  }
  sliding.produce(k, [&](Tensor& y) {
    Tensor picked = k.temporary(DType::kInt64, y.shape());
    k.backend().pool(Pooling::kMax, window, x, y);
    k.backend().pool(Pooling::kMax, window, positions, picked);
    pick_at_maxima(k, window, x, y, positions, picked);
    picked = k.map([](Expr negated) { return -negated; }, picked);
    k.set_output(1, k.cast(picked, k.output_dtype(1)).reshaped(k.output_shape(1)));
  });
}

// Input 2 as positions in the whole batch.
Tensor argmax_positions(KernelContext& k) {
  Tensor positions = as_int64(k, k.input(2)).clone();
  const int64_t period = argmax_period(k);
  const int64_t step = k.attr("include_batch_in_index").as_bool() ? 0 : period;
  for (int64_t image = 0; image < positions.dim(0); ++image) {
    Tensor of_image = positions.rows(image, image + 1);
    for (int64_t& position : of_image.elements<int64_t>()) {
      require(position >= 0 && position < period, "argmax {} is not in [0, {})", position, period);
      position += image * step;
    }
  }
  return positions.reshaped({positions.size()});
}

void argmax_grad_grad_shape(ShapeContext& c) {
  c.set_output(0, merge(pooled_shape(c, merge(c.with_rank(0, kRank), c.input(1))), c.input(2)));
}

void argmax_grad(KernelContext& k) {
  Tensor dx = allocate_zeros(k, k.output_shape()).reshaped({k.input(0).size()});
  k.backend().scatter(Combine::kSum, argmax_positions(k), k.input(1).reshaped({k.input(1).size()}),
                      dx);
}

void argmax_grad_grad(KernelContext& k) {
  Tensor picked = k.allocate().reshaped({k.input(2).size()});
  k.backend().gather(k.input(1).reshaped({k.input(1).size()}), 0, argmax_positions(k), picked);
}

void gradient_by_argmax(GradientContext& g, int i, std::string_view type, Term argmax) {
  if (!g.needs(i)) return;
  g.set(i, g.op(type, {g.input(0), g.grad(), argmax},
                g.attrs({"ksize", "strides", "padding", "include_batch_in_index"})));
}

// Another op with the forward node's window.
Term related(GradientContext& g, std::string type, std::vector<Term> inputs) {
  if (has_window_attrs(g.forward())) {
    if (image_rank(g.forward()) != kRank) type.insert(std::string_view("MaxPool").size(), "3D");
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
#define FLOWSTONE_WINDOW_3D                                                             \
  " -> (output: T); ksize: list(int); strides: list(int); padding: {'SAME', 'VALID'}; " \
  "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; "
#define FLOWSTONE_BY_ARGMAX                                                                     \
  "(input: T, grad: T, argmax: Targmax) -> (output: T); ksize: list(int); strides: list(int); " \
  "padding: {'SAME', 'VALID'}; include_batch_in_index: bool = false; Targmax: index; T: real"

const OpDef kOps[] = {
    {.signature = "MaxPool(input: T) -> (output: T); T: real = float32; " FLOWSTONE_WINDOW,
     .shape = pool_shape,
     .gradient = max_gradient,
     .kernel = pool<Pooling::kMax>,
     .runs_on_device = true},
    {.signature = "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T); "
                  "T: real = float32; " FLOWSTONE_LAYOUT,
     .shape = pool_shape,
     .gradient = max_gradient,
     .kernel = pool<Pooling::kMax>,
     .runs_on_device = true},
    {.signature =
         "MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T); " FLOWSTONE_WINDOW
         "; T: real = float32",
     .shape = max_grad_shape,
     .gradient = max_grad_gradient,
     .kernel = max_grad,
     .takes_epilogue = keeps_channels_last,
     .runs_on_device = true},
    {.signature = "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, "
                  "strides: int32) -> (output: T); " FLOWSTONE_LAYOUT "; T: real = float32",
     .shape = max_grad_shape,
     .gradient = max_grad_gradient,
     .kernel = max_grad,
     .runs_on_device = true},
    {.signature =
         "MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T); " FLOWSTONE_WINDOW
         "; T: real",
     .shape = max_grad_grad_shape,
     .gradient = max_grad_grad_gradient,
     .kernel = max_grad_grad,
     .runs_on_device = true},
    {.signature = "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, "
                  "strides: int32) -> (output: T); " FLOWSTONE_LAYOUT "; T: real",
     .shape = max_grad_grad_shape,
     .gradient = max_grad_grad_gradient,
     .kernel = max_grad_grad,
     .runs_on_device = true},
    {.signature = "AvgPool(value: T) -> (output: T); " FLOWSTONE_WINDOW "; T: floating",
     .shape = pool_shape,
     .gradient = average_gradient,
     .kernel = pool<Pooling::kAverage>,
     .runs_on_device = true},
    {.signature = "AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T); " FLOWSTONE_WINDOW
                  "; T: floating",
     .shape = average_grad_shape,
     .gradient = average_grad_gradient,
     .kernel = average_grad,
     .runs_on_device = true},
    {.signature = "MaxPool3D(input: T)" FLOWSTONE_WINDOW_3D "T: floating",
     .shape = pool_shape,
     .gradient = max_gradient,
     .kernel = pool<Pooling::kMax>,
     .runs_on_device = true},
    {.signature =
         "MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T)" FLOWSTONE_WINDOW_3D
         "T: floating = float32; TInput: floating = float32",
     .shape = max_grad_shape,
     .gradient = max_grad_gradient,
     .kernel = max_grad,
     .takes_epilogue = keeps_channels_last,
     .runs_on_device = true},
    {.signature =
         "MaxPool3DGradGrad(orig_input: T, orig_output: T, grad: T)" FLOWSTONE_WINDOW_3D "T: real",
     .shape = max_grad_grad_shape,
     .gradient = max_grad_grad_gradient,
     .kernel = max_grad_grad,
     .runs_on_device = true},
    {.signature = "AvgPool3D(input: T)" FLOWSTONE_WINDOW_3D "T: floating",
     .shape = pool_shape,
     .gradient = average_gradient,
     .kernel = pool<Pooling::kAverage>,
     .runs_on_device = true},
    {.signature =
         "AvgPool3DGrad(orig_input_shape: int32, grad: T)" FLOWSTONE_WINDOW_3D "T: floating",
     .shape = average_grad_shape,
     .gradient = average_grad_gradient,
     .kernel = average_grad,
     .runs_on_device = true},
    {.signature = "MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax); ksize: list(int); "
                  "strides: list(int); Targmax: index = int64; padding: {'SAME', 'VALID'}; "
                  "include_batch_in_index: bool = false; T: real",
     .shape = argmax_shape,
     .gradient =
         [](GradientContext& g) { gradient_by_argmax(g, 0, "MaxPoolGradWithArgmax", g.output(1)); },
     .kernel = pool_with_argmax,
     .runs_on_device = true},
    {.signature = "MaxPoolGradWithArgmax" FLOWSTONE_BY_ARGMAX,
     .shape = max_grad_shape,
     .gradient =
         [](GradientContext& g) {
           gradient_by_argmax(g, 1, "MaxPoolGradGradWithArgmax", g.input(2));
         },
     .kernel = argmax_grad,
     .runs_on_device = true},
    {.signature = "MaxPoolGradGradWithArgmax" FLOWSTONE_BY_ARGMAX,
     .shape = argmax_grad_grad_shape,
     .gradient =
         [](GradientContext& g) { gradient_by_argmax(g, 1, "MaxPoolGradWithArgmax", g.input(2)); },
     .kernel = argmax_grad_grad,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
