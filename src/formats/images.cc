#include "formats/images.h"

#include <cstdlib>

#include "formats/little_endian_fields.h"

namespace flowstone {

ImageFormat image_format(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return ImageFormat::kJpeg;
  if (bytes.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (bytes.starts_with("BM")) return ImageFormat::kBmp;
  if (bytes.starts_with("GIF8")) {
    fail(Code::kUnimplemented, "flowstone does not decode GIF images; convert the file to PNG");
  }
  require(!bytes.empty(), "Expected a JPEG, PNG or BMP image, but the contents are empty");
  std::string start;
  for (const unsigned char c : bytes.substr(0, 24)) {
    start += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : text("\\x{:02x}", c);
  }
  fail(Code::kInvalidArgument, "Expected a JPEG, PNG or BMP image, but the contents start '{}'",
       start);
}

void check_image_size(int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t kMostSamples = int64_t{1} << 30;
  require(height > 0 && width > 0 && channels > 0 && height <= kMostSamples / width / channels,
          "An image of {} x {} x {} is empty or too large: the limit is 2^30 samples", height,
          width, channels);
}

Tensor decode_bmp(std::string_view bytes, int channels) {
  const int64_t start = field_at<std::uint32_t>(bytes, 10);
  const int64_t header_size = field_at<std::uint32_t>(bytes, 14);
  const int64_t width = field_at<std::int32_t>(bytes, 18);
  const int64_t signed_height = field_at<std::int32_t>(bytes, 22);  // negative: top row first
  const int bits = field_at<std::uint16_t>(bytes, 28);
  const auto compression = field_at<std::uint32_t>(bytes, 30);
  const bool has_usual_masks = compression == 3 && bits == 32 &&
                               field_at<std::uint32_t>(bytes, 54) == 0xFF0000 &&
                               field_at<std::uint32_t>(bytes, 62) == 0xFF;
  require(header_size >= 40 && (bits == 8 || bits == 24 || bits == 32) &&
              (compression == 0 || has_usual_masks),
          "A BMP image must be uncompressed, with 8, 24 or 32 bits a pixel");
  const int own = bits / 8;
  const int64_t height = std::abs(signed_height);
  check_image_size(height, width, own);
  const int64_t stride = (width * own + 3) / 4 * 4;
  require(start + (height - 1) * stride + width * own <= std::ssize(bytes),
          "The BMP image of {} x {} is cut short: it ends after {} bytes", height, width,
          bytes.size());

  std::string_view palette;  // blue, green, red and a spare byte for each entry
  if (own == 1 && start > 14 + header_size) {
    palette = bytes.substr(14 + header_size, start - 14 - header_size);
  }
  bool is_gray = own == 1;
  for (std::size_t i = 0; i + 4 <= palette.size(); i += 4) {
    is_gray = is_gray && palette[i] == palette[i + 1] && palette[i] == palette[i + 2];
  }
  if (channels == 0) channels = is_gray ? 1 : std::max(own, 3);
  require(channels == 3 || channels == 4 || (channels == 1 && is_gray),
          "Cannot decode this BMP image to {} channels", channels);

  Tensor image(DType::kUInt8, {height, width, channels});
  char* out = image.data<char>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel = bytes.data() + start + (signed_height < 0 ? y : height - 1 - y) * stride;
    for (int64_t x = 0; x < width; ++x, pixel += own) {
      const std::size_t entry = std::size_t{4} * static_cast<unsigned char>(*pixel);
      require(palette.empty() || entry + 4 <= palette.size(), "The BMP's palette is too short");
      for (int c = 0; c < std::min(channels, 3); ++c) {
        *out++ = own > 1 ? pixel[2 - c] : palette.empty() ? *pixel : palette[entry + 2 - c];
      }
      if (channels == 4) *out++ = own == 4 ? pixel[3] : '\xFF';
    }
  }
  return image;
}

}  // namespace flowstone
