#include "ops/channels.h"
#include "ops/common.h"
#include "ops/window.h"

namespace flowstone {
namespace {

// A convolution and its two gradients.
struct Family {
  int rank;
  bool is_depthwise;  // the filter ends in [channels, outputs for each]
  std::string_view forward;
  std::string_view backprop_input;
  std::string_view backprop_filter;
};

constexpr Family kConv2D = {4, false, "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"};
constexpr Family kConv3D = {5, false, "Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"};
constexpr Family kDepthwise = {4, true, "DepthwiseConv2dNative",
                               "DepthwiseConv2dNativeBackpropInput",
                               "DepthwiseConv2dNativeBackpropFilter"};

const Family& family_of(const Node& node) {
  if (node.type().starts_with(kConv2D.forward)) return kConv2D;
  return node.type().starts_with(kConv3D.forward) ? kConv3D : kDepthwise;
}

Shape convolved_shape(const Family& family, const Sliding& sliding, const Shape& image,
                      const Shape& filter) {
  const int64_t channels = image[sliding.channel_axis()];
  const int64_t taken = filter.dim(-2);
  const bool is_grouped =
      !family.is_depthwise && taken > 0 && channels > 0 && channels % taken == 0;
  require(channels == kUnknown || taken == kUnknown || channels == taken || is_grouped,
          "The input has {} channels, but the filter {} takes {}", channels, filter, taken);
  require(!is_grouped || filter.dim(-1) == kUnknown || filter.dim(-1) % (channels / taken) == 0,
          "The input has {} channels and the filter {} takes {}, but its outputs do not divide "
          "into that many groups",
          channels, filter, taken);
  Shape output = sliding.output_shape(image);
  output[sliding.channel_axis()] = family.is_depthwise
                                       ? multiply_dims(merge_dim(channels, taken), filter.dim(-1))
                                       : filter.dim(-1);
  return output;
}

void convolution_shape(ShapeContext& c) {
  const Family& family = family_of(c.node());
  const Shape filter = c.with_rank(1, family.rank);
  const Sliding sliding = Sliding::of_convolution(c.node(), filter);
  c.set_output(0, convolved_shape(family, sliding, c.with_rank(0, family.rank), filter));
}

// Whether the other inputs fit the requested shape is left to the kernel: TensorFlow lets programs
// build a transposed convolution that they never run.
template <int kSizes>
void requested_shape(ShapeContext& c) {
  const int rank = family_of(c.node()).rank;
  const Shape shape = c.as_shape(kSizes);
  require(!shape.has_rank() || shape.rank() == rank, "The sizes must be {} numbers, but are {}",
          rank, shape);
  c.set_output(0, merge(shape, Shape::of_rank(rank)));
}

// Those of the direct method, with the padding. A gradient takes as many as its convolution.
double convolution_flops(const ShapeContext& c) {
  const Family& family = family_of(c.node());
  const Shape& filter = c.node().type() == family.backprop_filter ? c.output(0) : c.input(1);
  const Shape& convolved = c.node().type() == family.forward ? c.output(0) : c.input(2);
  const int64_t taps = filter.slice(0, family.is_depthwise ? -2 : -1).size();
  return 2 * static_cast<double>(taps) * static_cast<double>(convolved.size());
}

bool has_channels_last(const ShapeContext& c) { return !Channels::are_first(c.node()); }

Sliding checked_sliding(const KernelContext& k, const Shape& image, const Shape& filter,
                        const Shape& output) {
  const Family& family = family_of(k.node());
  const int rank = family.rank;
  require(image.rank() == rank && filter.rank() == rank,
          "The input {} and the filter {} must have rank {}", image, filter, rank);
  Sliding sliding = Sliding::of_convolution(k.node(), filter);
  const Shape expected = convolved_shape(family, sliding, image, filter);
  require(expected == output, "Convolving {} with the filter {} gives {}, but out_backprop is {}",
          image, filter, expected, output);
  return sliding;
}

Tensor filter_for_backend(const KernelContext& k, const Tensor& filter) {
  if (family_of(k.node()).is_depthwise)
    return filter.reshaped({1, filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)});
  return filter.rank() == 5 ? filter : filter.reshaped(Shape{1} + filter.shape());
}

void convolve(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& filter = k.input(1);
  const Sliding sliding = Sliding::of_convolution(k.node(), filter.shape());
  sliding.produce(k, [&](Tensor& y) {
    k.backend().convolve(sliding.window(x.shape()), sliding.for_backend(k, x),
                         filter_for_backend(k, filter), y, k.epilogue());
  });
}

void backprop_input(KernelContext& k) {
  const Tensor& filter = k.input(1);
  const Tensor& dy = k.input(2);
  const Sliding sliding = checked_sliding(k, k.output_shape(), filter.shape(), dy.shape());
  sliding.produce(k, [&](Tensor& dx) {
    k.backend().convolve_input_gradient(sliding.window(k.output_shape()),
                                        filter_for_backend(k, filter), sliding.for_backend(k, dy),
                                        dx, k.epilogue());
  });
}

void backprop_filter(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor& dy = k.input(2);
  const Sliding sliding = checked_sliding(k, x.shape(), k.output_shape(), dy.shape());
  Tensor dfilter = filter_for_backend(k, k.allocate());
  k.backend().convolve_filter_gradient(sliding.window(x.shape()), sliding.for_backend(k, x),
                                       sliding.for_backend(k, dy), dfilter);
}

// The three ops are the derivatives of one trilinear form, so each one's gradients are the other
// two.
Term related(GradientContext& g, std::string_view Family::*member,
             const std::vector<Term>& inputs) {
  const Family& family = family_of(g.forward());
  const std::string_view type = family.*member;
  if (&family != &kConv2D)
    return g.op(type, inputs, g.attrs({"strides", "padding", "data_format", "dilations"}));
  return g.op(type, inputs,
              g.attrs({"strides", "use_cudnn_on_gpu", "padding", "explicit_paddings", "data_format",
                       "dilations"}));
}

void convolution_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term filter = g.input(1);
  if (g.needs(0)) g.set(0, related(g, &Family::backprop_input, {shape_of(x), filter, g.grad()}));
  if (g.needs(1)) g.set(1, related(g, &Family::backprop_filter, {x, shape_of(filter), g.grad()}));
}

void backprop_input_gradient(GradientContext& g) {
  const Term filter = g.input(1);
  const Term dy = g.input(2);
  if (g.needs(1)) g.set(1, related(g, &Family::backprop_filter, {g.grad(), shape_of(filter), dy}));
  if (g.needs(2)) g.set(2, related(g, &Family::forward, {g.grad(), filter}));
}

void backprop_filter_gradient(GradientContext& g) {
  const Term x = g.input(0);
  const Term dy = g.input(2);
  if (g.needs(0)) g.set(0, related(g, &Family::backprop_input, {shape_of(x), g.grad(), dy}));
  if (g.needs(2)) g.set(2, related(g, &Family::forward, {x, g.grad()}));
}

#define FLOWSTONE_CONV2D                                                              \
  " -> (output: T); T: floating; strides: list(int); use_cudnn_on_gpu: bool = true; " \
  "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; "       \
  "data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"

#define FLOWSTONE_CONV3D                                                           \
  " -> (output: T); T: floating; strides: list(int); padding: {'SAME', 'VALID'}; " \
  "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; dilations: list(int) = [1, 1, 1, 1, 1]"
#define FLOWSTONE_DEPTHWISE                                                        \
  " -> (output: T); T: floating; strides: list(int); padding: {'SAME', 'VALID'}; " \
  "data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"

const OpDef kOps[] = {
    {.signature = "Conv2D(input: T, filter: T)" FLOWSTONE_CONV2D,
     .shape = convolution_shape,
     .gradient = convolution_gradient,
     .kernel = convolve,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature =
         "Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T)" FLOWSTONE_CONV2D,
     .shape = requested_shape<0>,
     .gradient = backprop_input_gradient,
     .kernel = backprop_input,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature =
         "Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T)" FLOWSTONE_CONV2D,
     .shape = requested_shape<1>,
     .gradient = backprop_filter_gradient,
     .kernel = backprop_filter,
     .flops = convolution_flops,
     .runs_on_device = true},
    {.signature = "Conv3D(input: T, filter: T)" FLOWSTONE_CONV3D,
     .shape = convolution_shape,
     .gradient = convolution_gradient,
     .kernel = convolve,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature =
         "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T)" FLOWSTONE_CONV3D
         "; Tshape: index = int32",
     .shape = requested_shape<0>,
     .gradient = backprop_input_gradient,
     .kernel = backprop_input,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature =
         "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T)" FLOWSTONE_CONV3D,
     .shape = requested_shape<1>,
     .gradient = backprop_filter_gradient,
     .kernel = backprop_filter,
     .flops = convolution_flops,
     .runs_on_device = true},
    {.signature = "DepthwiseConv2dNative(input: T, filter: T)" FLOWSTONE_DEPTHWISE,
     .shape = convolution_shape,
     .gradient = convolution_gradient,
     .kernel = convolve,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature = "DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, out_backprop: "
                  "T)" FLOWSTONE_DEPTHWISE,
     .shape = requested_shape<0>,
     .gradient = backprop_input_gradient,
     .kernel = backprop_input,
     .flops = convolution_flops,
     .takes_epilogue = has_channels_last,
     .runs_on_device = true},
    {.signature = "DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, "
                  "out_backprop: T)" FLOWSTONE_DEPTHWISE,
     .shape = requested_shape<1>,
     .gradient = backprop_filter_gradient,
     .kernel = backprop_filter,
     .flops = convolution_flops,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
