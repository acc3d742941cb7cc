// libpng's error handler may not return. Ours throws, and destructors free the library's memory.

#include <png.h>

#include <array>
#include <cstring>

#include "formats/images.h"

namespace flowstone {
namespace {

[[noreturn]] void throw_png_error(png_structp /*png*/, png_const_charp message) {
  fail(Code::kInvalidArgument, "Invalid PNG data: {}", message);
}

void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

struct Reader {
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

struct Writer {
  ~Writer() { png_destroy_write_struct(&png, &info); }
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

void take_bytes(png_structp png, png_bytep target, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file is cut short");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

void append_bytes(png_structp png, png_bytep bytes, std::size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), count);
}

}  // namespace

Tensor decode_png(std::string_view bytes, int channels, DType dtype) {
  require(channels >= 0 && channels <= 4, "channels must be from 0 to 4, not {}", channels);
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, take_bytes);
  png_read_info(png, info);
  const int type = png_get_color_type(png, info);
  if (channels == 0) {
    const bool is_transparent = png_get_valid(png, info, PNG_INFO_tRNS) != 0;
    channels = type != PNG_COLOR_TYPE_PALETTE ? png_get_channels(png, info)
               : is_transparent               ? 4
                                              : 3;
  }
  const int64_t height = png_get_image_height(png, info);
  const int64_t width = png_get_image_width(png, info);
  check_image_size(height, width, channels);

  png_set_expand(png);
  if (channels % 2 == 0) {
    png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
  } else {
    png_set_strip_alpha(png);
  }
  if (channels >= 3) {
    png_set_gray_to_rgb(png);
  } else if ((type & PNG_COLOR_MASK_COLOR) != 0) {
    png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  }
  if (dtype == DType::kUInt16) {
    png_set_expand_16(png);
    png_set_swap(png);
  } else {
    png_set_strip_16(png);
  }
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  Tensor image(dtype, {height, width, channels});
  const std::size_t stride = image.bytes() / height;
  require(png_get_rowbytes(png, info) == stride,
          "Cannot decode this PNG image to {} channels of {}", channels, dtype);
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < height; ++y) {
      png_read_row(png, image.data<png_byte>() + y * stride, nullptr);
    }
  }
  png_read_end(png, nullptr);
  return image;
}

std::string encode_png(const Tensor& image, int compression) {
  constexpr std::array kTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  check_image_size(image.dim(0), image.dim(1), image.dim(2));
  require(image.dim(2) <= 4, "A PNG image has 1 to 4 channels, not {}", image.dim(2));
  std::string bytes;
  const Writer writer;
  const auto [png, info] = std::pair(writer.png, writer.info);
  if (info == nullptr) throw std::bad_alloc();
  png_set_write_fn(png, &bytes, append_bytes, [](png_structp /*png*/) {});
  png_set_compression_level(png, compression);
  png_set_IHDR(png, info, image.dim(1), image.dim(0), image.dtype() == DType::kUInt16 ? 16 : 8,
               kTypes[image.dim(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_set_swap(png);
  const std::size_t stride = image.bytes() / image.dim(0);
  for (int64_t y = 0; y < image.dim(0); ++y)
    png_write_row(png, image.data<png_byte>() + y * stride);
  png_write_end(png, nullptr);
  return bytes;
}

}  // namespace flowstone
