// Ops on boxes, which are [top, left, bottom, right], mostly as fractions of an image.

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "ops/random_stream.h"

namespace flowstone {
namespace {

template <class T>
struct Box {
  T top, left, bottom, right;

  T area() const { return std::max<T>(bottom - top, 0) * std::max<T>(right - left, 0); }
  T shared_area(const Box& other) const {
    return Box{std::max(top, other.top), std::max(left, other.left), std::min(bottom, other.bottom),
               std::min(right, other.right)}
        .area();
  }
};

// Rounds towards zero. What is far outside any image, or NaN, stays outside.
Box<int64_t> in_pixels(const float* box, int64_t height, int64_t width) {
  const auto pixel = [](float fraction, int64_t size) {
    return static_cast<int64_t>(
        std::fmin(std::fmax(fraction * static_cast<float>(size), -1e9), 1e9));
  };
  return {pixel(box[0], height), pixel(box[1], width), pixel(box[2], height), pixel(box[3], width)};
}

void suppression_shape(ShapeContext& c) {
  const Shape scores = c.with_rank(1, 1);
  require(c.input(0).is_compatible_with({scores[0], 4}),
          "boxes must have 4 numbers for each score, but the shapes are {} and {}", c.input(0),
          scores);
  for (int i = 2; i < c.num_inputs(); ++i) c.with_rank(i, 0);
  c.set_output(0, {kUnknown});
}

void suppress(KernelContext& k) {
  const Tensor corners = k.cast(k.input(0), DType::kFloat32);
  const Tensor scores = k.cast(k.input(1), DType::kFloat32);
  const auto* score = scores.data<float>();
  const int64_t most = k.input(2).int_at(0);
  const double overlap =
      k.num_inputs() > 3 ? k.input(3).double_at(0) : k.attr("iou_threshold").as_float();
  const double least_score = k.num_inputs() > 4 ? k.input(4).double_at(0) : -INFINITY;
  require(overlap >= 0 && overlap <= 1, "iou_threshold must be in [0, 1], not {}", overlap);
  std::vector<int64_t> order;
  for (int64_t i = 0; i < scores.size(); ++i) {
    if (score[i] > least_score) order.push_back(i);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return score[a] > score[b]; });
  std::vector<int64_t> chosen;
  std::vector<Box<float>> kept;
  for (const int64_t i : order) {
    if (std::ssize(chosen) >= most) break;
    const float* p = corners.data<float>() + 4 * i;
    const Box<float> box = {std::min(p[0], p[2]), std::min(p[1], p[3]), std::max(p[0], p[2]),
                            std::max(p[1], p[3])};
    const auto hides = [&](const Box<float>& other) {
      const float shared = box.shared_area(other);
      return shared / (box.area() + other.area() - shared) > overlap;
    };
    if (std::any_of(kept.rbegin(), kept.rend(), hides)) continue;
    chosen.push_back(i);
    kept.push_back(box);
  }
  k.set_output(0, Tensor::of_ints(DType::kInt32, {std::ssize(chosen)}, chosen));
}

void drawn_shape(ShapeContext& c) {
  const Shape images = c.with_rank(0, 4);
  require(images[3] == kUnknown || images[3] == 1 || images[3] == 3 || images[3] == 4,
          "images must have 1, 3 or 4 channels, not {}", images[3]);
  require(c.input(1).is_compatible_with({images[0], kUnknown, 4}),
          "boxes must be [batch, boxes, 4], not {}", c.input(1));
  if (c.num_inputs() > 2) c.with_rank(2, 2);
  c.set_output(0, images);
}

void draw_boxes(KernelContext& k) {
  static constexpr float kColors[][4] = {
      {1, 1, 0, 1},     {0, 0, 1, 1},   {1, 0, 0, 1},   {0, 1, 0, 1}, {0.5, 0, 0.5, 1},
      {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};
  const Tensor colors = k.num_inputs() > 2 && k.input(2).size() > 0
                            ? k.input(2)
                            : Tensor::borrow(DType::kFloat32, {10, 4}, kColors);
  Tensor canvas = k.cast(k.input(0), DType::kFloat32).clone();
  const int64_t height = canvas.dim(1);
  const int64_t width = canvas.dim(2);
  const int64_t channels = canvas.dim(3);
  require(colors.dim(1) >= channels, "colors must have the images' {} channels", channels);
  const int64_t count = k.input(1).dim(1);
  for (int64_t i = 0; i < canvas.dim(0) * count && canvas.size() > 0; ++i) {
    const Box<int64_t> box = in_pixels(k.input(1).data<float>() + 4 * i, height - 1, width - 1);
    if (box.top > box.bottom || box.left > box.right) continue;
    const float* color = colors.data<float>() + i % count % colors.dim(0) * colors.dim(1);
    const auto plot = [&](int64_t y, int64_t x) {
      if (y < 0 || y >= height || x < 0 || x >= width) return;
      std::copy_n(color, channels,
                  canvas.data<float>() + ((i / count * height + y) * width + x) * channels);
    };
    for (int64_t y = std::max<int64_t>(box.top, 0); y <= std::min(box.bottom, height); ++y) {
      plot(y, box.left);
      plot(y, box.right);
    }
    for (int64_t x = std::max<int64_t>(box.left, 0); x <= std::min(box.right, width); ++x) {
      plot(box.top, x);
      plot(box.bottom, x);
    }
  }
  k.set_output(0, k.cast(canvas, k.output_dtype()));
}

void sampled_shapes(ShapeContext& c) {
  require(
      c.input(0).is_compatible_with({3}) && c.input(1).is_compatible_with({kUnknown, kUnknown, 4}),
      "image_size must be 3 numbers and bounding_boxes [batch, boxes, 4], not {} and {}",
      c.input(0), c.input(1));
  if (c.num_inputs() > 2) c.with_rank(2, 0);
  c.set_output(0, {3});
  c.set_output(1, {3});
  c.set_output(2, {1, 1, 4});
}

struct Interval {
  float low, high;
};

Interval interval(const KernelContext& k, std::string_view name, float limit) {
  const Attr& attr = k.attr(name);
  require(attr.size() == 2 && attr.as_float(0) > 0 && attr.as_float(1) > 0 &&
              std::max(attr.as_float(0), attr.as_float(1)) <= limit,
          "{} must be two numbers above 0 and at most {}", name, limit);
  return {attr.as_float(0), attr.as_float(1)};
}

// A crop of this width to height whose share of the image is within `share`, or an empty box.
Box<int64_t> draw_crop(WordReader& words, int64_t height, int64_t width, float aspect,
                       Interval share) {
  const auto rounded = [](float x) -> int64_t { return std::lrint(std::fmin(x, 1e9F)); };
  const auto width_at = [&](int64_t h) { return rounded(static_cast<float>(h) * aspect); };
  const auto area_at = [&](int64_t h) { return static_cast<float>(h * width_at(h)); };
  const auto below = [&](int64_t count) { return count > 0 ? words.word() % count : 0; };
  const float least = share.low * static_cast<float>(width) * static_cast<float>(height);
  const float most = share.high * static_cast<float>(width) * static_cast<float>(height);
  int64_t tallest = std::min(rounded(std::sqrt(most / aspect)), height);
  while (width_at(tallest) > width) --tallest;
  int64_t h = std::min(rounded(std::sqrt(least / aspect)), tallest);
  if (h < tallest) h += below(tallest - h + 1);
  if (area_at(h) < least) ++h;
  if (area_at(h) > most) --h;
  const int64_t w = width_at(h);
  if (area_at(h) < least || area_at(h) > most || h > height || w > width || w <= 0) return {};
  const int64_t top = below(height - h);
  const int64_t left = below(width - w);
  return {top, left, top + h, left + w};
}

void sample_box(KernelContext& k) {
  const int64_t height = k.input(0).int_at(0);
  const int64_t width = k.input(0).int_at(1);
  require(std::min(height, width) > 0 && std::max(height, width) < (1 << 24),
          "Cannot crop an image of {} x {}", height, width);
  const Interval aspects = interval(k, "aspect_ratio_range", 1e6);
  const Interval share = interval(k, "area_range", 1);
  const int64_t attempts = k.attr("max_attempts").as_int();
  const double covered =
      k.num_inputs() > 2 ? k.input(2).double_at(0) : k.attr("min_object_covered").as_float();
  require(attempts > 0 && covered >= 0,
          "max_attempts must be positive and min_object_covered at least 0, not {} and {}",
          attempts, covered);
  for (const float fraction : k.input(1).elements<float>()) {
    require(fraction >= 0 && fraction <= 1, "Box coordinates must be in [0, 1], not {}", fraction);
  }
  std::vector<Box<int64_t>> objects;
  for (int64_t i = 0; i < k.input(1).size(); i += 4) {
    objects.push_back(in_pixels(k.input(1).data<float>() + i, height, width));
  }
  Box<int64_t> crop = {0, 0, height, width};
  if (objects.empty()) {
    require(k.attr("use_image_if_no_bounding_boxes").as_bool(),
            "There are no bounding boxes: give one, or set use_image_if_no_bounding_boxes");
    objects.push_back(crop);
  }
  WordReader words(reserve_blocks(k, attempts));
  for (int64_t i = 0; i < attempts; ++i) {
    if (i % 1024 == 1023) k.caller().check();
    const float aspect = words.single_fraction() * (aspects.high - aspects.low) + aspects.low;
    const Box<int64_t> drawn = draw_crop(words, height, width, aspect, share);
    const auto is_covered = [&](const Box<int64_t>& object) {
      return static_cast<float>(drawn.shared_area(object)) / static_cast<float>(object.area()) >=
             covered;
    };
    if (drawn.area() > 0 && std::any_of(objects.begin(), objects.end(), is_covered)) {
      crop = drawn;
      break;
    }
  }
  const Dims size = {crop.bottom - crop.top, crop.right - crop.left, -1};
  k.set_output(0, Tensor::of_ints(k.output_dtype(), {3}, Dims{crop.top, crop.left, 0}));
  k.set_output(1, Tensor::of_ints(k.output_dtype(), {3}, size));
  const Dims corners = {crop.top, crop.left, crop.bottom, crop.right};
  auto* out = k.allocate(2).data<float>();
  for (int i = 0; i < 4; ++i) {
    out[i] = static_cast<float>(corners[i]) / static_cast<float>(i % 2 == 0 ? height : width);
  }
}

#define FLOWSTONE_SELECTED " -> (selected_indices: int32); T: {float16, float32} = float32"
#define FLOWSTONE_DRAWN " -> (output: T); T: {float32, float16} = float32"
#define FLOWSTONE_SAMPLED \
  " -> (begin: T, size: T, bboxes: float32); T: integer; seed: int = 0; seed2: int = 0; "
#define FLOWSTONE_RANGES                                                                  \
  "aspect_ratio_range: list(float) = [0.75, 1.33]; area_range: list(float) = [0.05, 1]; " \
  "max_attempts: int = 100; use_image_if_no_bounding_boxes: bool = false"

const OpDef kOps[] = {
    {.signature = "NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32) -> "
                  "(selected_indices: int32); iou_threshold: float = 0.5",
     .shape = suppression_shape,
     .gradient = no_gradient,
     .kernel = suppress},
    {.signature = "NonMaxSuppressionV2(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: float32)" FLOWSTONE_SELECTED,
     .shape = suppression_shape,
     .gradient = no_gradient,
     .kernel = suppress},
    {.signature = "NonMaxSuppressionV3(boxes: T, scores: T, max_output_size: int32, "
                  "iou_threshold: float32, score_threshold: float32)" FLOWSTONE_SELECTED,
     .shape = suppression_shape,
     .gradient = no_gradient,
     .kernel = suppress},
    {.signature = "DrawBoundingBoxes(images: T, boxes: float32)" FLOWSTONE_DRAWN,
     .shape = drawn_shape,
     .gradient = no_gradient,
     .kernel = draw_boxes},
    {.signature = "DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32)" FLOWSTONE_DRAWN,
     .shape = drawn_shape,
     .gradient = no_gradient,
     .kernel = draw_boxes},
    {.signature =
         "SampleDistortedBoundingBox(image_size: T, bounding_boxes: float32)" FLOWSTONE_SAMPLED
         "min_object_covered: float = 0.1; " FLOWSTONE_RANGES,
     .shape = sampled_shapes,
     .gradient = no_gradient,
     .kernel = sample_box,
     .effect = Effect::kStateful},
    {.signature = "SampleDistortedBoundingBoxV2(image_size: T, bounding_boxes: float32, "
                  "min_object_covered: float32)" FLOWSTONE_SAMPLED FLOWSTONE_RANGES,
     .shape = sampled_shapes,
     .gradient = no_gradient,
     .kernel = sample_box,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
