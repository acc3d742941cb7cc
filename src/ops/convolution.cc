#include "ops/common.h"
#include "ops/window.h"

namespace flowstone {
namespace {

constexpr int kRank = 4;

Shape convolved_shape(const Sliding& sliding, const Shape& image, const Shape& filter) {
  const int64_t channels = image[sliding.channel_axis()];
  const int64_t taken = filter.dim(-2);
  // A multiple is a grouped convolution, which a graph may hold although it cannot run.
  require(channels == kUnknown || taken == kUnknown || channels == taken ||
              (taken > 0 && channels > 0 && channels % taken == 0),
          "The input has {} channels, but the filter {} takes {}", channels, filter, taken);
  Shape output = sliding.output_shape(image);
  output[sliding.channel_axis()] = filter.dim(-1);
  return output;
}

void convolution_shape(ShapeContext& c) {
  const Shape filter = c.with_rank(1, kRank);
  const Sliding sliding = Sliding::of_convolution(c.node(), filter);
  c.set_output(0, convolved_shape(sliding, c.with_rank(0, kRank), filter));
}

// Whether the other inputs fit the requested shape is left to the kernel: TensorFlow lets programs
// build a transposed convolution that they never run.
template <int kSizes>
void requested_shape(ShapeContext& c) {
  const Shape shape = c.as_shape(kSizes);
  require(!shape.has_rank() || shape.rank() == kRank, "The sizes must be {} numbers, but are {}",
          kRank, shape);
  c.set_output(0, merge(shape, Shape::of_rank(kRank)));
}

Sliding checked_sliding(const KernelContext& k, const Shape& image, const Shape& filter,
                        const Shape& output) {
  require(image.rank() == kRank && filter.rank() == kRank,
          "The input {} and the filter {} must have rank {}", image, filter, kRank);
  Sliding sliding = Sliding::of_convolution(k.node(), filter);
  const Shape expected = convolved_shape(sliding, image, filter);
  if (image[sliding.channel_axis()] != filter.dim(-2)) {
    fail(Code::kUnimplemented,
         "The input has {} channels and the filter {} takes {}, but grouped convolution is not "
         "supported",
         image[sliding.channel_axis()], filter, filter.dim(-2));
  }
  require(expected == output, "Convolving {} with the filter {} gives {}, but out_backprop is {}",
          image, filter, expected, output);
  return sliding;
}

Tensor filter_for_backend(const Tensor& filter) {
  return filter.reshaped(Shape{1} + filter.shape());
}

void convolve(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& filter = k.input(1);
  const Sliding sliding = checked_sliding(k, x.shape(), filter.shape(), k.output_shape());
  sliding.produce(k, [&](Tensor& y) {
    k.backend().convolve(sliding.window(x.shape()), sliding.for_backend(k, x),
                         filter_for_backend(filter), y);
  });
}

void backprop_input(KernelContext& k) {
  const Tensor& filter = k.input(1);
  const Tensor& dy = k.input(2);
  const Sliding sliding = checked_sliding(k, k.output_shape(), filter.shape(), dy.shape());
  sliding.produce(k, [&](Tensor& dx) {
    k.backend().convolve_input_gradient(sliding.window(k.output_shape()),
                                        filter_for_backend(filter), sliding.for_backend(k, dy), dx);
  });
}

void backprop_filter(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& dy = k.input(2);
  const Sliding sliding = checked_sliding(k, x.shape(), k.output_shape(), dy.shape());
  Tensor dfilter = filter_for_backend(k.allocate());
  k.backend().convolve_filter_gradient(sliding.window(x.shape()), sliding.for_backend(k, x),
                                       sliding.for_backend(k, dy), dfilter);
}

// The three ops are the derivatives of one trilinear form, so each one's gradients are the other
// two.
Term related(GradientContext& g, std::string_view type, const std::vector<Term>& inputs) {
  return g.op(type, inputs,
              g.attrs({"strides", "use_cudnn_on_gpu", "padding", "explicit_paddings", "data_format",
                       "dilations"}));
}

void convolution_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term filter = g.input(1);
  if (g.needs(0)) g.set(0, related(g, "Conv2DBackpropInput", {shape_of(x), filter, g.grad()}));
  if (g.needs(1)) g.set(1, related(g, "Conv2DBackpropFilter", {x, shape_of(filter), g.grad()}));
}

void backprop_input_gradient(GradientContext& g) {
  const Term filter = g.input(1);
  const Term dy = g.input(2);
  if (g.needs(1)) g.set(1, related(g, "Conv2DBackpropFilter", {g.grad(), shape_of(filter), dy}));
  if (g.needs(2)) g.set(2, related(g, "Conv2D", {g.grad(), filter}));
}

void backprop_filter_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term dy = g.input(2);
  if (g.needs(0)) g.set(0, related(g, "Conv2DBackpropInput", {shape_of(x), g.grad(), dy}));
  if (g.needs(2)) g.set(2, related(g, "Conv2D", {x, g.grad()}));
}

#define FLOWSTONE_CONV2D                                                              \
  " -> (output: T); T: floating; strides: list(int); use_cudnn_on_gpu: bool = true; " \
  "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; "       \
  "data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"

const OpDef kOps[] = {
    {.signature = "Conv2D(input: T, filter: T)" FLOWSTONE_CONV2D,
     .shape = convolution_shape,
     .gradient = convolution_gradient,
     .kernel = convolve},
    {.signature =
         "Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T)" FLOWSTONE_CONV2D,
     .shape = requested_shape<0>,
     .gradient = backprop_input_gradient,
     .kernel = backprop_input},
    {.signature =
         "Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T)" FLOWSTONE_CONV2D,
     .shape = requested_shape<1>,
     .gradient = backprop_filter_gradient,
     .kernel = backprop_filter},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
