// Sound files, and the features that speech models take. Features are computed in double.

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "formats/wav.h"
#include "ops/common.h"

namespace flowstone {
namespace {

constexpr double kPi = std::numbers::pi;

void decode_wav_shape(ShapeContext& c) {
  c.with_rank(0, 0);
  const auto size = [&](std::string_view name) {
    const int64_t desired = c.attr(name).as_int();
    require(desired >= -1, "{} must be a count or -1, not {}", name, desired);
    return desired == -1 ? kUnknown : desired;
  };
  c.set_output(0, {size("desired_samples"), size("desired_channels")});
  c.set_output(1, {});
}

// Missing frames are silent, and missing channels repeat the last one.
void decode_wav_kernel(KernelContext& k) {
  const auto [own, rate] = decode_wav(*k.input(0).data<std::string>());
  const auto size = [&](int axis, int64_t otherwise) {
    return k.output_shape()[axis] == kUnknown ? otherwise : k.output_shape()[axis];
  };
  Tensor audio = Tensor::zeros(DType::kFloat32, {size(0, own.dim(0)), size(1, own.dim(1))});
  auto* out = audio.data<float>();
  for (int64_t frame = 0; frame < std::min(audio.dim(0), own.dim(0)); ++frame) {
    for (int64_t c = 0; c < audio.dim(1); ++c) {
      *out++ = own.data<float>()[frame * own.dim(1) + std::min(c, own.dim(1) - 1)];
    }
  }
  k.set_output(0, audio);
  k.set_output(1, Tensor::scalar(static_cast<std::int32_t>(rate)));
}

void spectrogram_shape(ShapeContext& c) {
  const Shape audio = c.with_rank(0, 2);
  const int64_t window = c.attr("window_size").as_int();
  const int64_t stride = c.attr("stride").as_int();
  require(window >= 2 && window <= (1 << 24) && stride >= 1,
          "window_size must be from 2 to 2^24 and stride positive, not {} and {}", window, stride);
  const int64_t frames = audio[0] == kUnknown ? kUnknown
                         : audio[0] < window  ? 0
                                              : 1 + (audio[0] - window) / stride;
  const auto length = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(window));
  c.set_output(0, {audio[1], frames, length / 2 + 1});
}

using Complexes = std::vector<std::complex<double>>;

// Stockham's radix-2 transform. `roots` holds exp(-2 pi i j / size) for j below size / 2.
void fourier_transform(Complexes& x, Complexes& spare, const Complexes& roots) {
  const std::size_t half = roots.size();
  for (std::size_t step = 1; step <= half; step *= 2) {
    for (std::size_t group = 0; group < half; group += step) {
      for (std::size_t i = group; i < group + step; ++i) {
        spare[i + group] = x[i] + x[i + half];
        spare[i + group + step] = (x[i] - x[i + half]) * roots[group];
      }
    }
    x.swap(spare);
  }
}

void spectrogram_kernel(KernelContext& k) {
  const Shape& shape = k.output_shape();
  const int64_t stride = k.attr("stride").as_int();
  const bool is_squared = k.attr("magnitude_squared").as_bool();
  std::vector<double> hann(k.attr("window_size").as_int());
  for (int i = 0; i < std::ssize(hann); ++i) {
    hann[i] = 0.5 - 0.5 * std::cos(2 * kPi * i / static_cast<double>(hann.size()));
  }
  Complexes roots(shape[2] - 1);
  for (int i = 0; i < std::ssize(roots); ++i) {
    roots[i] = std::polar(1.0, -kPi * i / static_cast<double>(roots.size()));
  }
  Complexes x(2 * roots.size());
  Complexes spare(x.size());
  auto* out = k.allocate().data<float>();
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const float* in =
        k.input(0).data<float>() + row % shape[1] * stride * shape[0] + row / shape[1];
    std::fill(x.begin(), x.end(), 0);
    for (int64_t i = 0; i < std::ssize(hann); ++i) x[i] = hann[i] * in[i * shape[0]];
    fourier_transform(x, spare, roots);
    for (int64_t i = 0; i < shape[2]; ++i) {
      const double power = x[i].real() * x[i].real() + x[i].imag() * x[i].imag();
      *out++ = static_cast<float>(is_squared ? power : std::sqrt(power));
    }
  }
}

void mfcc_shape(ShapeContext& c) {
  const Shape spectrogram = c.with_rank(0, 3);
  c.with_rank(1, 0);
  const int64_t count = c.attr("dct_coefficient_count").as_int();
  require(count > 0, "dct_coefficient_count must be positive, not {}", count);
  c.set_output(0, {spectrogram[0], spectrogram[1], count});
}

// A bin between the peaks of two triangular bands. Peaks 0 and bands + 1 are the limits.
struct MelBin {
  int64_t index;
  int64_t peak_below;
  double way_up;
};

std::vector<MelBin> mel_bins(const KernelContext& k, int64_t bands) {
  const double low = k.attr("lower_frequency_limit").as_float();
  const double high = k.attr("upper_frequency_limit").as_float();
  const int64_t bins = k.input(0).dim(2);
  const double rate = k.input(1).double_at(0);
  require(low >= 0 && high > low && std::isfinite(high),
          "The frequency limits {} and {} must rise from at least 0", low, high);
  require(bins >= 2 && rate > 0, "Cannot use a spectrum of {} bins at {} Hz", bins, rate);
  const double bin_width = rate / 2 / static_cast<double>(bins - 1);
  require(high / bin_width < static_cast<double>(bins),
          "upper_frequency_limit is {}, which is above half the sample rate of {}", high, rate);
  const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
  const double spacing = (mel(high) - mel(low)) / static_cast<double>(bands + 1);
  std::vector<MelBin> used;
  for (auto i = static_cast<int64_t>(low / bin_width + 1.5);
       static_cast<double>(i) <= high / bin_width; ++i) {
    const double position = (mel(static_cast<double>(i) * bin_width) - mel(low)) / spacing;
    const int64_t peak = std::min(static_cast<int64_t>(position), bands);
    used.push_back({i, peak, position - static_cast<double>(peak)});
  }
  return used;
}

void mfcc_kernel(KernelContext& k) {
  constexpr double kFloor = 1e-12;
  const int64_t bands = k.attr("filterbank_channel_count").as_int();
  const int64_t count = k.output_shape()[2];
  require(bands >= count, "{} filterbank channels cannot give {} coefficients", bands, count);
  Tensor cosines(DType::kFloat64, {bands, count});
  const auto length = static_cast<double>(bands);
  auto* cosine = cosines.data<double>();
  for (int band = 0; band < bands; ++band) {
    for (int i = 0; i < count; ++i) {
      *cosine++ = std::sqrt(2 / length) * std::cos(kPi / length * i * (band + 0.5));
    }
  }
  const std::vector<MelBin> bins = mel_bins(k, bands);
  const Tensor& spectra = k.input(0);
  auto* out = k.allocate().data<float>();
  for (int64_t row = 0; row < spectra.dim(0) * spectra.dim(1); ++row) {
    std::vector<double> levels(bands + 2);
    for (const MelBin& bin : bins) {
      const double power = spectra.data<float>()[row * spectra.dim(2) + bin.index];
      levels[bin.peak_below] += std::sqrt(power) * (1 - bin.way_up);
      levels[bin.peak_below + 1] += std::sqrt(power) * bin.way_up;
    }
    for (double& level : levels) level = std::log(std::max(level, kFloor));
    for (int64_t i = 0; i < count; ++i) {
      double sum = 0;
      for (int64_t band = 0; band < bands; ++band) {
        sum += levels[band + 1] * cosines.data<double>()[band * count + i];
      }
      *out++ = static_cast<float>(sum);
    }
  }
}

const OpDef kOps[] = {
    {.signature = "DecodeWav(contents: string) -> (audio: float32, sample_rate: int32); "
                  "desired_channels: int = -1; desired_samples: int = -1",
     .shape = decode_wav_shape,
     .kernel = decode_wav_kernel},
    {.signature = "EncodeWav(audio: float32, sample_rate: int32) -> (contents: string)",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 2);
           c.with_rank(1, 0);
           scalar_outputs(c);
         },
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, Tensor::scalar(encode_wav({k.input(0), k.input(1).int_at(0)})));
         }},
    {.signature = "AudioSpectrogram(input: float32) -> (spectrogram: float32); window_size: int; "
                  "stride: int; magnitude_squared: bool = false",
     .shape = spectrogram_shape,
     .kernel = spectrogram_kernel},
    {.signature = "Mfcc(spectrogram: float32, sample_rate: int32) -> (output: float32); "
                  "upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; "
                  "filterbank_channel_count: int = 40; dct_coefficient_count: int = 13",
     .shape = mfcc_shape,
     .kernel = mfcc_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
