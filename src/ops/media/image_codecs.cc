// Each decoding op takes any of the formats, because file names often lie about theirs.

#include "formats/images.h"
#include "ops/common.h"

namespace flowstone {
namespace {

const std::string& contents(const KernelContext& k) { return *k.input(0).data<std::string>(); }

void decoded_shape(ShapeContext& c) {
  c.with_rank(0, 0);
  const int64_t channels = c.attr("channels").as_int();
  require(channels >= 0 && channels <= 4, "channels must be from 0 to 4, not {}", channels);
  c.set_output(0, {kUnknown, kUnknown, channels == 0 ? kUnknown : channels});
}

void cropped_shape(ShapeContext& c) {
  decoded_shape(c);
  require(c.input(1).is_compatible_with({4}), "crop_window must be 4 numbers, but has the shape {}",
          c.input(1));
  if (const auto window = c.ints(1); window && (*window)[2] > 0 && (*window)[3] > 0) {
    c.set_output(0, {(*window)[2], (*window)[3], c.output(0)[2]});
  }
}

JpegDecoding jpeg_options(const KernelContext& k) {
  JpegDecoding options = {.channels = static_cast<int>(k.attr("channels").as_int())};
  if (find_attr(k.node().attrs, "ratio") == nullptr) return options;
  const int64_t ratio = k.attr("ratio").as_int();
  require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
          "ratio must be 1, 2, 4 or 8, not {}", ratio);
  const std::string& method = k.attr("dct_method").as_string();
  require(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
          "dct_method must be INTEGER_FAST or INTEGER_ACCURATE, not '{}'", method);
  options.ratio = static_cast<int>(ratio);
  options.accurate_dct = method == "INTEGER_ACCURATE";
  options.fancy_upscaling = k.attr("fancy_upscaling").as_bool();
  options.recovers = k.attr("try_recover_truncated").as_bool();
  options.acceptable_fraction = k.attr("acceptable_fraction").as_float();
  if (k.num_inputs() == 2) {
    const Dims window = k.input(1).to_ints();
    options.window = {window[0], window[1], window[2], window[3]};
  }
  return options;
}

void decode(KernelContext& k) {
  const JpegDecoding options = jpeg_options(k);
  const ImageFormat format = image_format(contents(k));
  require(format == ImageFormat::kJpeg || (options.ratio == 1 && !options.window),
          "Only a JPEG image can be scaled or cropped while it is decoded, and this is none");
  if (format == ImageFormat::kPng) {
    return k.set_output(0, decode_png(contents(k), options.channels, k.output_dtype()));
  }
  require(k.output_dtype() == DType::kUInt8, "Only a PNG image can be decoded to uint16");
  k.set_output(0, format == ImageFormat::kJpeg ? decode_jpeg(contents(k), options)
                                               : decode_bmp(contents(k), options.channels));
}

void encoded_shape(ShapeContext& c) {
  c.with_rank(0, 3);
  scalar_outputs(c);
}

void encode_jpeg_kernel(KernelContext& k) {
  const std::string& format = k.attr("format").as_string();
  const int64_t channels = k.input(0).dim(2);
  require(format.empty() || channels == (format == "rgb" ? 3 : 1),
          "The format '{}' does not fit an image of {} channels", format, channels);
  const int64_t quality = k.attr("quality").as_int();
  require(quality >= 0 && quality <= 100, "quality must be from 0 to 100, not {}", quality);
  const JpegEncoding options = {.quality = static_cast<int>(quality),
                                .progressive = k.attr("progressive").as_bool(),
                                .optimize_size = k.attr("optimize_size").as_bool(),
                                .chroma_downsampling = k.attr("chroma_downsampling").as_bool(),
                                .density_per_cm = k.attr("density_unit").as_string() == "cm",
                                .x_density = k.attr("x_density").as_int(),
                                .y_density = k.attr("y_density").as_int(),
                                .xmp_metadata = k.attr("xmp_metadata").as_string()};
  k.set_output(0, Tensor::scalar(encode_jpeg(k.input(0), options)));
}

void encode_png_kernel(KernelContext& k) {
  const int64_t level = k.attr("compression").as_int();
  require(level >= -1 && level <= 9, "compression must be from -1 to 9, not {}", level);
  k.set_output(0, Tensor::scalar(encode_png(k.input(0), static_cast<int>(level))));
}

#define FLOWSTONE_JPEG_RESULT                                                             \
  " -> (image: uint8); channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; " \
  "try_recover_truncated: bool = false; acceptable_fraction: float = 1; dct_method: string = ''"

const OpDef kOps[] = {
    {.signature = "DecodeJpeg(contents: string)" FLOWSTONE_JPEG_RESULT,
     .shape = decoded_shape,
     .kernel = decode},
    {.signature = "DecodeAndCropJpeg(contents: string, crop_window: int32)" FLOWSTONE_JPEG_RESULT,
     .shape = cropped_shape,
     .kernel = decode},
    {.signature = "DecodePng(contents: string) -> (image: dtype); channels: int = 0; "
                  "dtype: {uint8, uint16} = uint8",
     .shape = decoded_shape,
     .kernel = decode},
    {.signature = "DecodeBmp(contents: string) -> (image: uint8); channels: int = 0",
     .shape = decoded_shape,
     .kernel = decode},
    // Graphs that decode any image hold this in a branch.
    {.signature = "DecodeGif(contents: string) -> (image: uint8)",
     .shape =
         [](ShapeContext& c) {
           c.set_output(0, {kUnknown, kUnknown, kUnknown, 3});
         },
     .kernel =
         [](KernelContext& /*k*/) {
           fail(Code::kUnimplemented, "flowstone does not decode GIF; convert the file to PNG");
         }},
    {.signature = "ExtractJpegShape(contents: string) -> (image_shape: output_type); "
                  "output_type: index = int32",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 0);
           c.set_output(0, {3});
         },
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, Tensor::of_ints(k.output_dtype(), {3}, jpeg_shape(contents(k))));
         }},
    {.signature = "EncodeJpeg(image: uint8) -> (contents: string); "
                  "format: {'', 'grayscale', 'rgb'} = ''; quality: int = 95; "
                  "progressive: bool = false; optimize_size: bool = false; "
                  "chroma_downsampling: bool = true; density_unit: {'in', 'cm'} = 'in'; "
                  "x_density: int = 300; y_density: int = 300; xmp_metadata: string = ''",
     .shape = encoded_shape,
     .kernel = encode_jpeg_kernel},
    {.signature = "EncodePng(image: T) -> (contents: string); compression: int = -1; "
                  "T: {uint8, uint16} = uint8",
     .shape = encoded_shape,
     .kernel = encode_png_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
