#pragma once

// Image files, to and from tensors of [height, width, channels]. Asking for 0 channels gives the
// file's own. Bad input is an InvalidArgument error.

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor.h"

namespace flowstone {

enum class ImageFormat { kJpeg, kPng, kBmp };

// By content. Anything else is an error that says what it is.
ImageFormat image_format(std::string_view bytes);

// Refuses the sizes that only a damaged or hostile header claims.
void check_image_size(int64_t height, int64_t width, int64_t channels);

struct JpegDecoding {
  struct Window {
    int64_t top, left, height, width;
  };
  int channels = 0;
  int ratio = 1;  // of the file's size to the result's
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  bool recovers = false;          // from a cut or damaged file
  float acceptable_fraction = 1;  // of the rows, before the damage; the others are black
  std::optional<Window> window;
};

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_per_cm = false;
  int64_t x_density = 300;
  int64_t y_density = 300;
  std::string_view xmp_metadata;
};

Tensor decode_jpeg(std::string_view bytes, const JpegDecoding& options);
Dims jpeg_shape(std::string_view bytes);
std::string encode_jpeg(const Tensor& image, const JpegEncoding& options);

// Both take uint8 and uint16. `compression` is zlib's level.
Tensor decode_png(std::string_view bytes, int channels, DType dtype);
std::string encode_png(const Tensor& image, int compression = -1);

Tensor decode_bmp(std::string_view bytes, int channels);

}  // namespace flowstone
