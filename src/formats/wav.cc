#include "formats/wav.h"

#include <algorithm>
#include <cmath>

#include "formats/little_endian_fields.h"

namespace flowstone {
namespace {

constexpr float kFullScale = 32768;
constexpr std::uint16_t kPcm = 1;
constexpr std::uint16_t kExtensible = 0xFFFE;

// Editors put chunks of their own before, between and after the two that matter.
std::string_view find_chunk(std::string_view bytes, std::string_view id) {
  for (std::size_t at = 12; at + 8 <= bytes.size();) {
    const std::size_t size = field_at<std::uint32_t>(bytes, at + 4);
    if (bytes.substr(at, 4) == id) {
      require(at + 8 + size <= bytes.size(),
              "The WAV file is cut short: its '{}' chunk has {} of {} bytes", id,
              bytes.size() - at - 8, size);
      return bytes.substr(at + 8, size);
    }
    at += 8 + size + size % 2;
  }
  fail(Code::kInvalidArgument, "The WAV file is cut short or damaged: it has no '{}' chunk", id);
}

}  // namespace

Sound decode_wav(std::string_view bytes) {
  require(bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE",
          "Expected a WAV file, but the contents do not start with RIFF and WAVE");
  const std::string_view format = find_chunk(bytes, "fmt ");
  auto encoding = field_at<std::uint16_t>(format, 0);
  if (encoding == kExtensible) encoding = field_at<std::uint16_t>(format, 24);
  const int64_t channels = field_at<std::uint16_t>(format, 2);
  const int64_t rate = field_at<std::int32_t>(format, 4);
  const auto bits = field_at<std::uint16_t>(format, 14);
  require(encoding == kPcm && bits == 16,
          "A WAV file must hold 16-bit PCM, but this has {} bits in the encoding {}", bits,
          encoding);
  require(channels > 0 && rate > 0, "The WAV file claims {} channels at {} Hz", channels, rate);
  const std::string_view data = find_chunk(bytes, "data");
  Tensor samples(DType::kFloat32, {std::ssize(data) / 2 / channels, channels});
  std::size_t at = 0;
  for (float& sample : samples.elements<float>()) {
    sample = static_cast<float>(field_at<std::int16_t>(data, 2 * at++)) / kFullScale;
  }
  return {samples, rate};
}

std::string encode_wav(const Sound& sound) {
  const int64_t channels = sound.samples.dim(1);
  const int64_t size = 2 * sound.samples.size();
  require(channels > 0 && channels <= INT16_MAX && sound.sample_rate > 0 &&
              sound.sample_rate <= INT32_MAX / channels && size <= UINT32_MAX - 36,
          "A WAV file cannot hold audio of the shape {} at {} Hz", sound.samples.shape(),
          sound.sample_rate);
  std::string bytes = "RIFF";
  append_field<std::uint32_t>(bytes, 36 + size);
  bytes += "WAVEfmt ";
  append_field<std::uint32_t>(bytes, 16);
  append_field(bytes, kPcm);
  append_field<std::uint16_t>(bytes, channels);
  append_field<std::uint32_t>(bytes, sound.sample_rate);
  append_field<std::uint32_t>(bytes, sound.sample_rate * channels * 2);
  append_field<std::uint16_t>(bytes, channels * 2);
  append_field<std::uint16_t>(bytes, 16);
  bytes += "data";
  append_field<std::uint32_t>(bytes, size);
  for (const float sample : sound.samples.elements<float>()) {
    const float level = std::isnan(sample) ? 0 : std::round(sample * kFullScale);
    append_field(bytes, static_cast<std::int16_t>(std::clamp(level, -kFullScale, kFullScale - 1)));
  }
  return bytes;
}

}  // namespace flowstone
