// Summaries of images, sounds and whole tensors.

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/summaries.h"
#include "ops/common.h"

namespace flowstone {
namespace {

const std::string& tag_of(const KernelContext& k) {
  require(k.input(0).size() == 1, "the tag must be a scalar, not of shape {}", k.input(0).shape());
  return *k.input(0).data<std::string>();
}

// The summary of input 1's first items, each made by summarize(tag, item).
void summarize_batch(KernelContext& k, std::string_view kind, int64_t most,
                     FunctionRef<std::string(const std::string&, const Tensor&)> summarize) {
  require(most > 0, "max_outputs must be positive, not {}", most);
  std::string summary;  // joining messages joins their repeated fields
  for (int64_t i = 0; i < std::min(most, k.input(1).dim(0)); ++i) {
    summary += summarize(text("{}/{}{}", tag_of(k), kind, most > 1 ? text("/{}", i) : ""),
                         k.input(1).rows(i, i + 1));
  }
  k.set_output(0, Tensor::scalar(summary));
}

// Zero becomes black, or mid-grey if there are negative values, and the extreme fills the range.
Tensor stretched_to_bytes(const Tensor& image, const Tensor& bad_color) {
  const int64_t channels = image.dim(2);
  const auto is_good = [&](const float* pixel) {
    return std::all_of(pixel, pixel + channels, [](float x) { return std::isfinite(x); });
  };
  const auto* in = image.data<float>();
  float least = 0;
  float most = 0;
  for (int64_t i = 0; i < image.size(); i += channels) {
    if (!is_good(in + i)) continue;
    least = std::min(least, *std::min_element(in + i, in + i + channels));
    most = std::max(most, *std::max_element(in + i, in + i + channels));
  }
  const float extreme = std::max(most, -least);
  const float scale = extreme < 1e-6F ? 0 : (least < 0 ? 127.0F : 255.0F) / extreme;
  const float zero = least < 0 ? 128 : 0;
  Tensor bytes(DType::kUInt8, image.shape());
  for (int64_t i = 0; i < image.size(); i += channels) {
    const bool good = is_good(in + i);
    for (int64_t c = 0; c < channels; ++c) {
      bytes.data<std::uint8_t>()[i + c] = good ? static_cast<std::uint8_t>(in[i + c] * scale + zero)
                                               : bad_color.data<std::uint8_t>()[c];
    }
  }
  return bytes;
}

void image_summary_kernel(KernelContext& k) {
  const Shape& shape = k.input(1).shape();
  require(shape.rank() == 4 && (shape[3] == 1 || shape[3] == 3 || shape[3] == 4),
          "Images must be [batch, height, width, channels] with 1, 3 or 4 channels, not {}", shape);
  const Tensor& bad_color = k.attr("bad_color").as_tensor();
  require(bad_color.dtype() == DType::kUInt8 && bad_color.size() >= shape[3],
          "bad_color must have a uint8 for each of the {} channels", shape[3]);
  summarize_batch(
      k, "image", k.attr("max_images").as_int(), [&](const std::string& tag, const Tensor& item) {
        const Tensor image = item.reshaped({shape[1], shape[2], shape[3]});
        if (image.dtype() == DType::kUInt8) return image_summary(tag, image);
        return image_summary(tag, stretched_to_bytes(k.cast(image, DType::kFloat32), bad_color));
      });
}

void audio_summary_kernel(KernelContext& k) {
  const Shape& shape = k.input(1).shape();
  require(shape.rank() == 2 || shape.rank() == 3,
          "Audio must be [batch, frames] or [batch, frames, channels], not {}", shape);
  const bool is_fed = k.num_inputs() == 3;
  require(!is_fed || k.input(2).size() == 1, "sample_rate must be one number");
  const float rate = is_fed ? *k.input(2).data<float>() : k.attr("sample_rate").as_float();
  summarize_batch(k, "audio", k.attr("max_outputs").as_int(),
                  [&](const std::string& tag, const Tensor& item) {
                    const int64_t channels = shape.rank() == 3 ? shape[2] : 1;
                    return audio_summary(tag, item.reshaped({shape[1], channels}), rate);
                  });
}

void tensor_summary_kernel(KernelContext& k) {
  require(k.input(2).size() == 1, "the metadata must be one string");
  k.set_output(
      0, Tensor::scalar(tensor_summary(tag_of(k), k.input(1), *k.input(2).data<std::string>())));
}

const OpDef kOps[] = {
    {.signature = "ImageSummary(tag: string, tensor: T) -> (summary: string); max_images: int = 3; "
                  "T: {uint8, floating} = float32; bad_color: tensor = uint8[255, 0, 0, 255]",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = image_summary_kernel},
    {.signature = "AudioSummaryV2(tag: string, tensor: float32, sample_rate: float32) -> "
                  "(summary: string); max_outputs: int = 3",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = audio_summary_kernel},
    {.signature = "AudioSummary(tag: string, tensor: float32) -> (summary: string); "
                  "sample_rate: float; max_outputs: int = 3",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = audio_summary_kernel},
    {.signature = "TensorSummaryV2(tag: string, tensor: T, serialized_summary_metadata: string) -> "
                  "(summary: string); T: type",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = tensor_summary_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
