// Strings as binary data: raw numbers, serialised tensors, base64 and whole files.

#include <glob.h>

#include <algorithm>
#include <cerrno>

#include "formats/byte_stream.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "ops/text/common.h"

namespace flowstone {
namespace {

void decode_raw(KernelContext& k) {
  const std::span<const std::string> strings = k.input(0).elements<std::string>();
  const DType dtype = k.output_dtype();
  const std::size_t length = strings.empty() ? 0 : strings[0].size();
  require(length % size_of(dtype) == 0, "{} bytes are not a whole number of {} values", length,
          dtype);
  Tensor& result =
      k.allocate(0, k.input(0).shape() + Shape{static_cast<int64_t>(length / size_of(dtype))});
  char* const first = result.data<char>();
  char* last = first;
  for (const std::string& string : strings) {
    require(string.size() == length, "the strings must have one length, but have {} and {} bytes",
            length, string.size());
    last = std::copy(string.begin(), string.end(), last);
  }
  if (dtype == DType::kBool) std::transform(first, last, first, [](char c) { return c != 0; });
  const std::size_t word = size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  if (k.attr("little_endian").as_bool()) return;
  for (char* at = first; at < last; at += word) std::reverse(at, at + word);
}

void serialize_tensor(KernelContext& k) {
  proto::TensorProto message;
  to_proto(k.input(0), message);
  k.set_output(0, Tensor::scalar(serialize(message)));
}

void parse_tensor(KernelContext& k) {
  proto::TensorProto message;
  require(parse(only_string(k.input(0)), message), "the input is not a serialised tensor");
  Tensor tensor = from_proto(message);
  require(tensor.dtype() == k.output_dtype(), "the serialised tensor is {}, not {}", tensor.dtype(),
          k.output_dtype());
  k.set_output(0, std::move(tensor));
}

constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void encode_base64(KernelContext& k) {
  const bool pad = k.attr("pad").as_bool();
  map_strings(k, [pad](const std::string& bytes) {
    std::string digits;
    unsigned bits = 0;
    int count = 0;
    for (const char byte : bytes) {
      bits = bits << 8 | static_cast<unsigned char>(byte);
      for (count += 8; count >= 6; count -= 6) digits += kBase64[bits >> (count - 6) & 63];
    }
    if (count > 0) digits += kBase64[bits << (6 - count) & 63];
    while (pad && digits.size() % 4 != 0) digits += '=';
    return digits;
  });
}

std::string from_base64(std::string_view digits) {
  if (digits.size() % 4 == 0) {
    for (int i = 0; i < 2 && digits.ends_with('='); ++i) digits.remove_suffix(1);
  }
  require(digits.size() % 4 != 1, "base64 text cannot have {} digits", digits.size());
  std::string bytes;
  unsigned bits = 0;
  int count = 0;
  for (const char digit : digits) {
    const std::size_t value = kBase64.find(digit);
    if (value == std::string_view::npos) {
      fail(Code::kInvalidArgument,
           "{} is no digit of web-safe base64, which has - and _ for + and /",
           excerpt({&digit, 1}));
    }
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

void read_whole_file(KernelContext& k) {
  constexpr std::size_t kFirstPiece = 1 << 16;
  ByteStream stream(only_string(k.input(0)));
  std::string& contents = *k.allocate().data<std::string>();
  while (contents.size() == stream.offset()) {
    const std::size_t done = contents.size();
    contents.resize(2 * done + kFirstPiece);
    stream.read(contents.data() + done, contents.size() - done);
  }
  contents.resize(stream.offset());
  contents.shrink_to_fit();
}

void write_whole_file(KernelContext& k) {
  const std::filesystem::path path = only_string(k.input(0));
  check_path(path);
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) fail_on_file("make the folder of", path, error.value());
  const std::string& contents = only_string(k.input(1));
  const File file = open_file(path, "we");
  if (std::fwrite(contents.data(), 1, contents.size(), file.get()) < contents.size() ||
      std::fflush(file.get()) != 0)
    fail_on_file("write to", path, errno);
}

void matching_files(KernelContext& k) {
  std::vector<std::string> paths;
  for (const std::string& pattern : k.input(0).elements<std::string>()) {
    check_path(pattern);
    // A path that exists stands for itself, whatever characters it has.
    if (std::error_code ignored; std::filesystem::exists(pattern, ignored)) {
      paths.push_back(pattern);
      continue;
    }
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == GLOB_NOSPACE)
      fail(Code::kResourceExhausted, "out of memory for the files that match {}", pattern);
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  std::sort(paths.begin(), paths.end());
  std::move(paths.begin(), paths.end(), k.allocate(0, {std::ssize(paths)}).data<std::string>());
}

void scalars_only(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.with_rank(i, 0);
  scalar_outputs(c);
}

const OpDef kOps[] = {
    {.signature = "DecodeRaw(bytes: string) -> (output: out_type); out_type: {float16, float32, "
                  "float64, int32, uint16, uint8, int16, int8, int64, complex, bool}; "
                  "little_endian: bool = true",
     .shape = [](ShapeContext& c) { c.set_output(0, c.input(0) + Shape{kUnknown}); },
     .gradient = no_gradient,
     .kernel = decode_raw},
    {.signature = "SerializeTensor(tensor: T) -> (serialized: string); T: type",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = serialize_tensor},
    {.signature = "ParseTensor(serialized: string) -> (output: out_type); out_type: type",
     .shape = [](ShapeContext& c) { c.with_rank(0, 0); },
     .gradient = no_gradient,
     .kernel = parse_tensor},
    {.signature = "EncodeBase64(input: string) -> (output: string); pad: bool = false",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = encode_base64},
    {.signature = "DecodeBase64(input: string) -> (output: string)",
     .shape = shape_of_input,
     .gradient = no_gradient,
     .kernel = [](KernelContext& k) { map_strings(k, from_base64); }},
    {.signature = "ReadFile(filename: string) -> (contents: string)",
     .shape = scalars_only,
     .gradient = no_gradient,
     .kernel = read_whole_file,
     .effect = Effect::kStateful},
    {.signature = "WriteFile(filename: string, contents: string) -> ()",
     .shape = scalars_only,
     .kernel = write_whole_file,
     .effect = Effect::kStateful},
    {.signature = "MatchingFiles(pattern: string) -> (filenames: string)",
     .shape =
         [](ShapeContext& c) {
           require(c.input(0).rank() <= 1, "the pattern must be a scalar or a vector");
           c.set_output(0, {kUnknown});
         },
     .gradient = no_gradient,
     .kernel = matching_files,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
