// libjpeg's error handlers may not return. Ours throw, and destructors free the library's memory.

#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "formats/images.h"

// These two need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace flowstone {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  jpeg->err->format_message(jpeg, message.data());
  fail(Code::kInvalidArgument, "{}: {}",
       jpeg->is_decompressor != 0 ? "Invalid JPEG data" : "Cannot encode a JPEG image",
       message.data());
}

void ignore_message(j_common_ptr /*jpeg*/, int /*level*/) {}

// After these warnings the library makes pixels up. A file that lacks only its end marker gets
// none of them.
void refuse_damage(j_common_ptr jpeg, int /*level*/) {
  const int code = jpeg->err->msg_code;
  const bool lacks_scans =
      code == JWRN_JPEG_EOF && reinterpret_cast<j_decompress_ptr>(jpeg)->progressive_mode != 0;
  require(!lacks_scans && code != JWRN_HIT_MARKER && code != JWRN_HUFF_BAD_CODE &&
              code != JWRN_MUST_RESYNC,
          "Invalid JPEG data: the file is cut short or damaged. try_recover_truncated=True "
          "decodes what is left");
}

template <class Struct>
struct Codec : Struct {
  explicit Codec(bool tolerates_damage) : Struct() {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = throw_jpeg_error;
    errors.emit_message = tolerates_damage ? ignore_message : refuse_damage;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<Struct*>(this))); }

  jpeg_error_mgr errors = {};
};

void read_header(jpeg_decompress_struct& jpeg, std::string_view bytes) {
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&jpeg, TRUE);
}

// Adobe's programs store the inks inverted.
void inks_to_rgb(const JSAMPLE* inks, int64_t pixels, bool is_inverted, JSAMPLE* rgb) {
  const auto light = [&](int ink) { return is_inverted ? ink : 255 - ink; };
  for (int64_t i = 0; i < pixels; ++i, inks += 4) {
    for (int c = 0; c < 3; ++c) *rgb++ = light(inks[c]) * light(inks[3]) / 255;
  }
}

struct StringDestination : jpeg_destination_mgr {
  StringDestination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr jpeg) { grow(jpeg); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr /*jpeg*/) {};
  }

  static boolean grow(j_compress_ptr jpeg) {
    auto& self = static_cast<StringDestination&>(*jpeg->dest);
    const std::size_t used = self.bytes.size();
    self.bytes.resize(2 * used + 4096);
    self.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes.data() + used);
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

Dims jpeg_shape(std::string_view bytes) {
  Codec<jpeg_decompress_struct> jpeg(false);
  read_header(jpeg, bytes);
  return {jpeg.image_height, jpeg.image_width, jpeg.num_components};
}

Tensor decode_jpeg(std::string_view bytes, const JpegDecoding& options) {
  Codec<jpeg_decompress_struct> jpeg(options.recovers);
  read_header(jpeg, bytes);
  const int channels = options.channels != 0 ? options.channels : jpeg.num_components == 1 ? 1 : 3;
  require(channels == 1 || channels == 3, "channels must be 0, 1 or 3 for JPEG, not {}", channels);
  check_image_size(jpeg.image_height, jpeg.image_width, jpeg.num_components);
  const bool has_inks = jpeg.num_components == 4 && channels == 3;
  jpeg.out_color_space = has_inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg.scale_denom = options.ratio;
  jpeg.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  jpeg.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_start_decompress(&jpeg);

  const auto [top, left, height, width] =
      options.window.value_or(JpegDecoding::Window{0, 0, jpeg.output_height, jpeg.output_width});
  require(top >= 0 && left >= 0 && height > 0 && width > 0 && top + height <= jpeg.output_height &&
              left + width <= jpeg.output_width,
          "The crop window [{}, {}, {}, {}] is not within the image of {} x {}", top, left, height,
          width, jpeg.output_height, jpeg.output_width);
  // The library widens the window to whole blocks.
  auto first = static_cast<JDIMENSION>(left);
  auto columns = static_cast<JDIMENSION>(width);
  jpeg_crop_scanline(&jpeg, &first, &columns);
  if (top > 0) jpeg_skip_scanlines(&jpeg, top);

  Tensor image(DType::kUInt8, {height, width, channels});
  const bool is_direct = !has_inks && columns == width;
  std::vector<JSAMPLE> line(static_cast<std::size_t>(columns) * jpeg.output_components);
  const JSAMPLE* wanted = line.data() + (left - first) * jpeg.output_components;
  for (int64_t y = 0; y < height; ++y) {
    JSAMPLE* row = image.data<JSAMPLE>() + y * width * channels;
    JSAMPLE* target = is_direct ? row : line.data();
    try {
      require(jpeg_read_scanlines(&jpeg, &target, 1) == 1, "Invalid JPEG data: no row {}", y);
    } catch (const Error&) {
      if (static_cast<float>(y) < options.acceptable_fraction * static_cast<float>(height)) throw;
      std::memset(row, 0, (height - y) * width * channels);
      break;
    }
    if (has_inks) {
      inks_to_rgb(wanted, width, jpeg.saw_Adobe_marker != 0, row);
    } else if (!is_direct) {
      std::memcpy(row, wanted, width * channels);
    }
  }
  return image;
}

std::string encode_jpeg(const Tensor& image, const JpegEncoding& options) {
  const int64_t channels = image.dim(2);
  require(channels == 1 || channels == 3, "A JPEG image has 1 or 3 channels, not {}", channels);
  check_image_size(image.dim(0), image.dim(1), channels);
  require(std::min(options.x_density, options.y_density) >= 0 &&
              std::max(options.x_density, options.y_density) <= 0xFFFF,
          "x_density and y_density must be from 0 to 65535");
  StringDestination destination;
  Codec<jpeg_compress_struct> jpeg(true);
  jpeg_create_compress(&jpeg);
  jpeg.dest = &destination;
  jpeg.image_height = image.dim(0);
  jpeg.image_width = image.dim(1);
  jpeg.input_components = static_cast<int>(channels);
  jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg.optimize_coding = options.optimize_size ? TRUE : FALSE;
  jpeg.density_unit = options.density_per_cm ? 2 : 1;
  jpeg.X_density = options.x_density;
  jpeg.Y_density = options.y_density;
  jpeg_set_quality(&jpeg, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&jpeg);
  if (!options.chroma_downsampling)
    jpeg.comp_info->h_samp_factor = jpeg.comp_info->v_samp_factor = 1;
  jpeg_start_compress(&jpeg, TRUE);
  if (!options.xmp_metadata.empty()) {
    std::string marker = "http://ns.adobe.com/xap/1.0/";
    marker.append(1, '\0').append(options.xmp_metadata);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()),
                      marker.size());
  }
  for (int64_t y = 0; y < image.dim(0); ++y) {
    auto* row = const_cast<JSAMPLE*>(image.data<JSAMPLE>() + y * image.dim(1) * channels);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  destination.bytes.resize(destination.bytes.size() - destination.free_in_buffer);
  return std::move(destination.bytes);
}

}  // namespace flowstone
