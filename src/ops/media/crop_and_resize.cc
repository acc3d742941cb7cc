// Samples a grid whose corners are those of a box, for each box.

#include <algorithm>
#include <cmath>

#include "ops/common.h"

namespace flowstone {
namespace {

struct GridLine : Between {
  bool is_inside;
  float along;  // from the box's first edge to its second
};

std::vector<GridLine> grid(float from, float to, int64_t size, int64_t count, bool is_nearest) {
  const auto last = static_cast<float>(size - 1);
  const auto gaps = static_cast<float>(count - 1);
  std::vector<GridLine> lines(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto index = static_cast<float>(i);
    float at =
        count > 1 ? from * last + index * ((to - from) * last / gaps) : (from + to) / 2 * last;
    lines[i].is_inside = at >= 0 && at <= last;
    if (!lines[i].is_inside) continue;
    if (is_nearest) at = std::round(at);
    lines[i].first = std::min(static_cast<int64_t>(at), size - 1);
    lines[i].second = std::min(static_cast<int64_t>(std::ceil(at)), size - 1);
    lines[i].way = at - std::floor(at);
    lines[i].along = count > 1 ? index / gaps : 0.5F;
  }
  return lines;
}

// A point of a grid inside its image, with the offsets of its pixel and of the four around it.
struct Point {
  int64_t box, offset, top_left, top_right, bottom_left, bottom_right;
  GridLine y, x;
};

// The boxes are input `first`, and their images' numbers the next.
void for_each_point(const KernelContext& k, int first, const Shape& images, const Shape& crops,
                    FunctionRef<void(const Point&)> visit) {
  require(std::min({images[1], images[2], crops[1], crops[2]}) > 0 && images[3] == crops[3],
          "Cannot take crops of {} from images of {}", crops, images);
  require(k.input(first).shape() == Shape{crops[0], 4} && k.input(first + 1).size() == crops[0],
          "There must be a box and an index for each of {} crops", crops[0]);
  const bool is_nearest = k.attr("method").as_string() == "nearest";
  for (int64_t b = 0; b < crops[0]; ++b) {
    const int64_t image = k.input(first + 1).int_at(b);
    if (image < 0 || image >= images[0]) {
      fail(Code::kOutOfRange, "box_ind[{}] is {}, but there are {} images", b, image, images[0]);
    }
    const float* box = k.input(first).data<float>() + 4 * b;
    const auto at = [&](int64_t y, int64_t x) {
      return ((image * images[1] + y) * images[2] + x) * images[3];
    };
    const auto columns = grid(box[1], box[3], images[2], crops[2], is_nearest);
    int64_t offset = b * crops[1] * crops[2] * crops[3];
    for (const GridLine& y : grid(box[0], box[2], images[1], crops[1], is_nearest)) {
      for (const GridLine& x : columns) {
        if (y.is_inside && x.is_inside) {
          visit({b, offset, at(y.first, x.first), at(y.first, x.second), at(y.second, x.first),
                 at(y.second, x.second), y, x});
        }
        offset += crops[3];
      }
    }
  }
}

float mix(float a, float b, float way) { return way == 0 ? a : a + (b - a) * way; }

void crops_shape(ShapeContext& c) {
  const Shape boxes = merge(c.with_rank(1, 2), {c.with_rank(2, 1)[0], 4});
  const Shape size = merge(c.as_shape(3), Shape::of_rank(2));
  c.set_output(0, {boxes[0], size[0], size[1], c.with_rank(0, 4)[3]});
}

void crop_kernel(KernelContext& k) {
  const Tensor images = k.cast(k.input(0), DType::kFloat32);
  const int64_t channels = images.dim(3);
  Tensor& crops = k.allocate();
  k.fill(crops, Tensor::scalar(k.attr("extrapolation_value").as_float()));
  for_each_point(k, 1, images.shape(), crops.shape(), [&](const Point& p) {
    for (int64_t c = 0; c < channels; ++c) {
      const float* in = images.data<float>() + c;
      crops.data<float>()[p.offset + c] =
          mix(mix(in[p.top_left], in[p.top_right], p.x.way),
              mix(in[p.bottom_left], in[p.bottom_right], p.x.way), p.y.way);
    }
  });
}

void image_grad_kernel(KernelContext& k) {
  Tensor sums = Tensor::zeros(DType::kFloat32, k.output_shape());
  const int64_t channels = sums.dim(3);
  for_each_point(k, 1, sums.shape(), k.input(0).shape(), [&](const Point& p) {
    for (int64_t c = 0; c < channels; ++c) {
      const float grad = k.input(0).data<float>()[p.offset + c];
      float* out = sums.data<float>() + c;
      out[p.top_left] += grad * (1 - p.y.way) * (1 - p.x.way);
      out[p.top_right] += grad * (1 - p.y.way) * p.x.way;
      out[p.bottom_left] += grad * p.y.way * (1 - p.x.way);
      out[p.bottom_right] += grad * p.y.way * p.x.way;
    }
  });
  k.set_output(0, k.cast(sums, k.output_dtype()));
}

void boxes_grad_kernel(KernelContext& k) {
  const Tensor images = k.cast(k.input(1), DType::kFloat32);
  Tensor sums = Tensor::zeros(DType::kFloat32, k.output_shape());
  for_each_point(k, 2, images.shape(), k.input(0).shape(), [&](const Point& p) {
    float down = 0;
    float across = 0;
    for (int64_t c = 0; c < images.dim(3); ++c) {
      const float grad = k.input(0).data<float>()[p.offset + c];
      const float* in = images.data<float>() + c;
      down += grad * mix(in[p.bottom_left] - in[p.top_left], in[p.bottom_right] - in[p.top_right],
                         p.x.way);
      across += grad * mix(in[p.top_right] - in[p.top_left], in[p.bottom_right] - in[p.bottom_left],
                           p.y.way);
    }
    down *= static_cast<float>(images.dim(1) - 1);
    across *= static_cast<float>(images.dim(2) - 1);
    float* out = sums.data<float>() + 4 * p.box;
    out[0] += down * (1 - p.y.along);
    out[1] += across * (1 - p.x.along);
    out[2] += down * p.y.along;
    out[3] += across * p.x.along;
  });
  k.set_output(0, sums);
}

void crop_gradient(GradientContext& g) {
  if (g.needs(0) && is_floating(g.input(0).dtype())) {
    g.set(0,
          g.op("CropAndResizeGradImage", {g.grad(), g.input(1), g.input(2), shape_of(g.input(0))},
               {{"T", g.input(0).dtype()}, {"method", g.attr("method")}}));
  }
  if (g.needs(1)) {
    g.set(1, g.op("CropAndResizeGradBoxes", {g.grad(), g.input(0), g.input(1), g.input(2)}));
  }
}

const OpDef kOps[] = {
    {.signature = "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32) -> "
                  "(crops: float32); T: real; method: {'bilinear', 'nearest'} = 'bilinear'; "
                  "extrapolation_value: float = 0",
     .shape = crops_shape,
     .gradient = crop_gradient,
     .kernel = crop_kernel},
    {.signature = "CropAndResizeGradImage(grads: float32, boxes: float32, box_ind: int32, "
                  "image_size: int32) -> (output: T); T: floating; "
                  "method: {'bilinear', 'nearest'} = 'bilinear'",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 4);
           c.set_output(0, merge(c.as_shape(3), Shape::of_rank(4)));
         },
     .kernel = image_grad_kernel},
    {.signature = "CropAndResizeGradBoxes(grads: float32, image: T, boxes: float32, box_ind: int32)"
                  " -> (output: float32); T: real; method: {'bilinear'} = 'bilinear'",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 4);
           c.with_rank(1, 4);
           c.set_output(0, c.input(2));
         },
     .kernel = boxes_grad_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
