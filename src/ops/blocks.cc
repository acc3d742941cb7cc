// Ops that move blocks of pixels into the batch or into the channels, and back.

#include <algorithm>

#include "ops/channels.h"
#include "ops/common.h"
#include "ops/views.h"
#include "ops/window.h"

namespace flowstone {
namespace {

int64_t divide_dim(int64_t size, int64_t divisor, std::string_view what) {
  if (size == kUnknown) return kUnknown;
  require(size % divisor == 0, "The size of {} must be a multiple of {}, but is {}", what, divisor,
          size);
  return size / divisor;
}

int64_t block_size(const Node& node) {
  const int64_t size = node.attr("block_size").as_int();
  require(size >= 2, "block_size must be at least 2, but is {}", size);
  return size;
}

// The ND ops take the block as input 1. The margins, paddings or crops, are always the last input.
template <bool kToBatch>
void batch_shape(ShapeContext& c) {
  const bool is_nd = c.num_inputs() == 3;
  const int64_t axes = is_nd ? c.with_rank(1, 1)[0] : 2;
  require(axes != kUnknown, "The length of block_shape must be known");
  const int last = c.num_inputs() - 1;
  require(c.input(last).is_compatible_with({axes, 2}), "The {} must have the shape [{},2], not {}",
          kToBatch ? "paddings" : "crops", axes, c.input(last));
  Shape shape = is_nd ? c.input(0) : c.with_rank(0, 4);
  if (!shape.has_rank()) return;
  require(shape.rank() > axes, "The input {} has too few axes for a block of {}", shape, axes);
  const std::optional<Dims> block = is_nd ? c.ints(1) : Dims(2, block_size(c.node()));
  const std::optional<Dims> margins = c.ints(last);
  if (!block) shape[0] = kUnknown;
  for (int64_t i = 0; i < axes; ++i) {
    int64_t& size = shape[i + 1];
    if (block) {
      require((*block)[i] > 0, "block_shape must be positive, but is {}", *block);
      shape[0] = kToBatch ? multiply_dims(shape[0], (*block)[i])
                          : divide_dim(shape[0], (*block)[i], "the batch");
    }
    if (!block || !margins) {
      size = kUnknown;
      continue;
    }
    require((*margins)[2 * i] >= 0 && (*margins)[2 * i + 1] >= 0,
            "The {} must not be negative, but are {}", kToBatch ? "paddings" : "crops", *margins);
    const int64_t margin = add_dims((*margins)[2 * i], (*margins)[2 * i + 1]);
    if (kToBatch) {
      size = divide_dim(add_dims(size, margin), (*block)[i], "a padded axis");
    } else if (size != kUnknown) {
      size = multiply_dims(size, (*block)[i]);
      require(size >= margin, "Cannot crop {} from an axis of {}", margin, size);
      size -= margin;
    }
  }
  c.set_output(0, shape);
}

// For each place in the block, copies between the pixels of `space` there and their batch.
template <bool kToBatch>
void move_batches(KernelContext& k) {
  const Dims block = k.num_inputs() == 3 ? k.input(1).to_ints() : Dims(2, block_size(k.node()));
  const Dims margins = k.input(k.num_inputs() - 1).to_ints();
  const bool is_padded = k.output_shape().size() > k.input(0).size();
  const Tensor& out = is_padded ? allocate_zeros(k, k.output_shape()) : k.allocate();
  const Tensor& space = kToBatch ? k.input(0) : out;
  const Tensor& batches = kToBatch ? out : k.input(0);
  if (space.size() == 0) return;
  for (int64_t place = 0; place < batches.dim(0) / space.dim(0); ++place) {
    View spread_out(space);
    View packed(batches);
    packed.narrow(0, place * space.dim(0), space.dim(0));
    int64_t rest = place;
    for (int axis = static_cast<int>(block.size()); axis > 0; --axis) {
      const int64_t step = block[axis - 1];
      const int64_t offset = rest % step - margins[std::size_t{2} * (axis - 1)];
      rest /= step;
      const int64_t first = offset < 0 ? (-offset - 1) / step + 1 : 0;
      const int64_t start = first * step + offset;
      const int64_t count = start < space.dim(axis) ? (space.dim(axis) - start - 1) / step + 1 : 0;
      spread_out.narrow(axis, start, count, step);
      packed.narrow(axis, first, count);
    }
    if (Shape(packed.dims).size() == 0) continue;
    k.backend().copy(kToBatch ? spread_out : packed, kToBatch ? packed : spread_out);
  }
}

template <bool kToBatch>
void batch_gradient(GradientContext& g) {
  if (g.num_inputs() == 3) {
    g.set(0,
          g.op(kToBatch ? "BatchToSpaceND" : "SpaceToBatchND", {g.grad(), g.input(1), g.input(2)}));
  } else {
    g.set(0, g.op(kToBatch ? "BatchToSpace" : "SpaceToBatch", {g.grad(), g.input(1)},
                  g.attrs({"block_size"})));
  }
}

template <bool kToDepth>
void depth_shape(ShapeContext& c) {
  const int64_t block = block_size(c.node());
  const int64_t area = multiply_dims(block, block);
  const int channels = Channels(c.node(), 4).axis();
  Shape shape = c.with_rank(0, 4);
  for (int i = 1; i < 4; ++i) {
    const int64_t factor = i == channels ? area : block;
    shape[i] =
        (i == channels) == kToDepth
            ? multiply_dims(shape[i], factor)
            : divide_dim(shape[i], factor, kToDepth ? "the height and the width" : "the channels");
  }
  c.set_output(0, shape);
}

template <bool kToDepth>
void move_depth(KernelContext& k) {
  if (k.input(0).size() == 0) {
    k.allocate();
    return;
  }
  const int64_t b = block_size(k.node());
  const Shape& s = k.input(0).shape();
  const auto move = [&](const Shape& split, const Dims& order) {
    k.set_output(0, k.transposed(k.input(0).reshaped(split), order).reshaped(k.output_shape()));
  };
  if (Channels::are_first(k.node())) {
    if (kToDepth) return move({s[0], s[1], s[2] / b, b, s[3] / b, b}, {0, 3, 5, 1, 2, 4});
    return move({s[0], b, b, s[1] / (b * b), s[2], s[3]}, {0, 3, 4, 1, 5, 2});
  }
  if (kToDepth) return move({s[0], s[1] / b, b, s[2] / b, b * s[3]}, {0, 1, 3, 2, 4});
  move({s[0], s[1], s[2], b, s[3] / b}, {0, 1, 3, 2, 4});
}

template <bool kToDepth>
void depth_gradient(GradientContext& g) {
  g.set(0, g.op(kToDepth ? "DepthToSpace" : "SpaceToDepth", {g.grad()},
                g.attrs({"block_size", "data_format"})));
}

void patches_shape(ShapeContext& c) {
  Shape shape = Sliding::of_patches(c.node()).output_shape(c.with_rank(0, 4));
  shape[3] = multiply_dims(shape[3], Shape(c.attr("ksizes").as_ints()).size());
  c.set_output(0, shape);
}

void extract_patches(KernelContext& k) {
  const Sliding sliding = Sliding::of_patches(k.node());
  const Window window = sliding.window(k.input(0).shape());
  const Tensor x = sliding.for_backend(k, k.input(0));
  sliding.produce(k, [&](Tensor& patches) {
    if (patches.size() == 0) return;
    if (k.attr("padding").as_string() == "SAME") k.fill(patches, Tensor::scalar(x.dtype(), 0));
    for (int64_t h = 0; h < window.size[1]; ++h) {
      for (int64_t w = 0; w < window.size[2]; ++w) {
        sample_windows(k.backend(), window, {0, h, w}, x,
                       View(patches).narrow(4, (h * window.size[2] + w) * x.dim(4), x.dim(4)));
      }
    }
  });
}

// The patches of an image that numbers its pixels tell where each gradient belongs. Padding gets
// the number -1, which a segment sum drops.
void patches_gradient(GradientContext& g) {
  const std::vector<Term> sizes = g.outputs("Unpack", {shape_of(g.input(0))}, {{"num", 4}});
  const Term one = g.integer(1);
  const Term pixels = sizes[1] * sizes[2];
  const Term numbered =
      reshape(g.op("Range", {one, pixels + 1, one}), g.op("Pack", {one, sizes[1], sizes[2], one}));
  const Term sources = reshape(
      g.op("ExtractImagePatches", {numbered}, g.attrs({"ksizes", "strides", "rates", "padding"})) -
          1,
      g.ints({-1}));
  const Term swap = g.ints({1, 0, 2});
  const Term shares =
      reshape(g.grad(), g.op("Pack", {sizes[0], g.op("Size", {sources}), sizes[3]}));
  const Term sums =
      g.op("UnsortedSegmentSum", {g.op("Transpose", {shares, swap}), sources, pixels});
  g.set(0, reshape(g.op("Transpose", {sums, swap}), shape_of(g.input(0))));
}

#define FLOWSTONE_DEPTH \
  "(input: T) -> (output: T); T: type; block_size: int; data_format: {'NHWC', 'NCHW'} = 'NHWC'"

const OpDef kOps[] = {
    {.signature = "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> "
                  "(output: T); T: type; Tblock_shape: index = int32; Tpaddings: index = int32",
     .shape = batch_shape<true>,
     .gradient = batch_gradient<true>,
     .kernel = move_batches<true>,
     .runs_on_device = true},
    {.signature = "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> "
                  "(output: T); T: type; Tblock_shape: index = int32; Tcrops: index = int32",
     .shape = batch_shape<false>,
     .gradient = batch_gradient<false>,
     .kernel = move_batches<false>,
     .runs_on_device = true},
    {.signature = "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T); T: type; "
                  "Tpaddings: index = int32; block_size: int",
     .shape = batch_shape<true>,
     .gradient = batch_gradient<true>,
     .kernel = move_batches<true>,
     .runs_on_device = true},
    {.signature = "BatchToSpace(input: T, crops: Tidx) -> (output: T); T: type; block_size: int; "
                  "Tidx: index = int32",
     .shape = batch_shape<false>,
     .gradient = batch_gradient<false>,
     .kernel = move_batches<false>,
     .runs_on_device = true},
    {.signature = "SpaceToDepth" FLOWSTONE_DEPTH,
     .shape = depth_shape<true>,
     .gradient = depth_gradient<true>,
     .kernel = move_depth<true>,
     .runs_on_device = true},
    {.signature = "DepthToSpace" FLOWSTONE_DEPTH,
     .shape = depth_shape<false>,
     .gradient = depth_gradient<false>,
     .kernel = move_depth<false>,
     .runs_on_device = true},
    {.signature = "ExtractImagePatches(images: T) -> (patches: T); ksizes: list(int); "
                  "strides: list(int); rates: list(int); T: real; padding: {'SAME', 'VALID'}",
     .shape = patches_shape,
     .gradient = patches_gradient,
     .kernel = extract_patches,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
