#include "ops/window.h"

#include <algorithm>

#include "ops/channels.h"

namespace flowstone {
namespace {

// The upper bound keeps the back end's index arithmetic far from overflow.
void check_numbers(std::string_view name, const Dims& numbers, int count, int64_t least) {
  require(static_cast<int>(numbers.size()) == count, "{} must have {} numbers, but is {}", name,
          count, numbers);
  for (int64_t number : numbers) {
    require(number >= least && number <= INT32_MAX, "{} must lie between {} and {}, but is {}",
            name, least, INT32_MAX, numbers);
  }
}

Dims explicit_paddings(const Node& node, int rank) {
  const Attr* given = find_attr(node.attrs, "explicit_paddings");
  const bool is_given = given != nullptr && given->size() > 0;
  if (node.attr("padding").as_string() != "EXPLICIT") {
    require(!is_given, "explicit_paddings needs padding to be EXPLICIT");
    return Dims(std::size_t{2} * rank, 0);
  }
  Dims paddings = is_given ? given->as_ints() : Dims();
  check_numbers("explicit_paddings", paddings, 2 * rank, 0);
  return paddings;
}

}  // namespace

int64_t Sliding::Axis::reach() const {
  return size == kUnknown ? kUnknown : add_dims(multiply_dims(size - 1, dilation), 1);
}

Sliding::Sliding(const Node& node, int rank)
    : channel_axis_(Channels(node, rank).axis()),
      is_same_(node.attr("padding").as_string() == "SAME") {}

void Sliding::add_axis(Axis axis) {
  require(axes_.size() < 3, "A window can slide over three axes at most");
  require(axis.size != 0, "The window is empty along axis {}", axis.position);
  axes_.push_back(axis);
}

Sliding Sliding::of_convolution(const Node& node, const Shape& filter) {
  const int rank = filter.rank();
  const Dims& strides = node.attr("strides").as_ints();
  const Dims& dilations = node.attr("dilations").as_ints();
  check_numbers("strides", strides, rank, 1);
  check_numbers("dilations", dilations, rank, 1);
  const Dims paddings = explicit_paddings(node, rank);

  Sliding sliding(node, rank);
  int spatial = 0;
  for (int i = 0; i < rank; ++i) {
    const std::size_t first = std::size_t{2} * i;
    const std::array<int64_t, 2> padding = {paddings[first], paddings[first + 1]};
    if (i != 0 && i != sliding.channel_axis_) {
      sliding.add_axis({i, filter[spatial++], strides[i], dilations[i], padding});
      continue;
    }
    require(strides[i] == 1 && dilations[i] == 1 && padding[0] == 0 && padding[1] == 0,
            "The batch and the channels take no stride, dilation or padding, but axis {} has "
            "stride {}, dilation {} and padding [{},{}]",
            i, strides[i], dilations[i], padding[0], padding[1]);
  }
  return sliding;
}

Sliding Sliding::of_pool(const Node& node, int rank, const Dims& sizes, const Dims& strides) {
  check_numbers("ksize", sizes, rank, 1);
  check_numbers("strides", strides, rank, 1);
  require(sizes[0] == 1 && strides[0] == 1,
          "Pooling over the batch is not supported: ksize is {} and strides is {}", sizes, strides);

  Sliding sliding(node, rank);
  const int channels = sliding.channel_axis_;
  sliding.slides_over_channels_ = sizes[channels] != 1 || strides[channels] != 1;
  for (int i = 1; i < rank; ++i) {
    if (i != channels || sliding.slides_over_channels_) sliding.add_axis({i, sizes[i], strides[i]});
  }
  return sliding;
}

Sliding Sliding::of_patches(const Node& node) {
  const auto numbers = [&](std::string_view name) -> const Dims& {
    const Dims& given = node.attr(name).as_ints();
    check_numbers(name, given, 4, 1);
    require(given[0] == 1 && given[3] == 1, "{} must begin and end with 1, but is {}", name, given);
    return given;
  };
  Sliding sliding(node, 4);
  for (int i : {1, 2})
    sliding.add_axis({i, numbers("ksizes")[i], numbers("strides")[i], numbers("rates")[i]});
  return sliding;
}

Shape Sliding::output_shape(Shape image) const {
  for (const Axis& axis : axes_) {
    int64_t& size = image[axis.position];
    if (size == kUnknown) continue;
    if (is_same_) {
      size = size == 0 ? 0 : (size - 1) / axis.stride + 1;
    } else if (axis.size == kUnknown) {
      size = kUnknown;
    } else {
      const int64_t padded = add_dims(size, axis.padding[0] + axis.padding[1]);
      require(padded >= axis.reach(), "A window that spans {} does not fit in axis {}, of size {}",
              axis.reach(), axis.position, padded);
      size = (padded - axis.reach()) / axis.stride + 1;
    }
  }
  return image;
}

Window Sliding::window(const Shape& image) const {
  Window window;
  std::size_t i = 3 - axes_.size();
  for (const Axis& axis : axes_) {
    window.size[i] = axis.size;
    window.stride[i] = axis.stride;
    window.dilation[i] = axis.dilation;
    window.pad_before[i] = axis.padding[0];
    if (is_same_) {
      const int64_t left_for_last_window = (image[axis.position] - 1) % axis.stride + 1;
      window.pad_before[i] = std::max<int64_t>(axis.reach() - left_for_last_window, 0) / 2;
    }
    ++i;
  }
  return window;
}

Shape Sliding::backend_shape(const Shape& image) const {
  Shape shape = {image[0], 1, 1, 1, slides_over_channels_ ? 1 : image[channel_axis_]};
  int64_t i = 4 - static_cast<int64_t>(axes_.size());
  for (const Axis& axis : axes_) shape[i++] = image[axis.position];
  return shape;
}

Tensor Sliding::for_backend(const KernelContext& k, const Tensor& image) const {
  const Shape shape = backend_shape(image.shape());
  if (!needs_transpose()) return image.reshaped(shape);
  return k.transposed(image.reshaped({shape[0], shape[4], shape[1], shape[2], shape[3]}),
                      {0, 2, 3, 4, 1});
}

void Sliding::produce(KernelContext& k, FunctionRef<void(Tensor&)> compute) const {
  const Shape shape = backend_shape(k.output_shape());
  if (!needs_transpose()) {
    Tensor result = k.allocate().reshaped(shape);
    compute(result);
    return;
  }
  Tensor result = k.temporary(k.output_dtype(), shape);
  compute(result);
  k.set_output(0, k.transposed(result, {0, 4, 1, 2, 3}).reshaped(k.output_shape()));
}

void sample_windows(const Backend& backend, const Window& window,
                    const std::array<int64_t, 3>& place, View image, View to) {
  for (int i = 0; i < 3; ++i) {
    const int64_t stride = window.stride[i];
    const int64_t offset = place[i] * window.dilation[i] - window.pad_before[i];
    const int64_t first = std::max<int64_t>(stride - 1 - offset, 0) / stride;
    const int64_t end = (image.dims[i + 1] - offset + stride - 1) / stride;
    const int64_t count = std::min(end, to.dims[i + 1]) - first;
    if (count <= 0) return;
    image.narrow(i + 1, first * stride + offset, count, stride);
    to.narrow(i + 1, first, count);
  }
  backend.copy(image, to);
}

}  // namespace flowstone
