#include "formats/tensor_data.h"

#include <algorithm>

#include "core/thread_pool.h"
#include "formats/crc32c.h"

namespace flowstone {
namespace {

// Small enough to stay in a core's cache between the copy and the checksum.
constexpr std::size_t kPiece = std::size_t{512} << 10;

// Gives the checksum.
std::uint32_t read_numbers(const InputFile& file, const DataRange& range, Tensor& tensor) {
  const std::string_view bytes(tensor.data<char>(), range.size);
  std::vector<std::uint32_t> checksums((bytes.size() + kPiece - 1) / kPiece);
  const auto piece = [&](std::size_t i) { return bytes.substr(i * kPiece, kPiece); };
  parallel_for(std::ssize(checksums), [&](int64_t i) {
    file.read_at(range.offset + i * kPiece, piece(i).size(), tensor.data<char>() + i * kPiece);
    checksums[i] = crc32c(piece(i));
  });
  std::uint32_t checksum = 0;
  for (std::size_t i = 0; i < checksums.size(); ++i) {
    checksum = join_crcs(checksum, checksums[i], piece(i).size());
  }
  return checksum;
}

// Checksums cover the lengths as fixed-size words, not as they are stored.
std::uint32_t add_length(std::uint32_t checksum, std::uint64_t length) {
  return crc32c({reinterpret_cast<const char*>(&length), length <= UINT32_MAX ? 4U : 8U}, checksum);
}

DataRange write_strings(const AtomicFile& file, std::uint64_t offset, const Tensor& tensor) {
  std::string pending;
  std::uint32_t checksum = 0;
  for (const std::string& element : tensor.elements<std::string>()) {
    append_varint(pending, element.size());
    checksum = add_length(checksum, element.size());
  }
  std::uint64_t end = offset;
  const auto flush = [&] {
    file.write_at(end, pending);
    end += pending.size();
    pending.clear();
  };
  const auto add = [&](std::string_view bytes) {
    checksum = crc32c(bytes, checksum);
    if (pending.append(bytes).size() >= kPiece) flush();
  };
  const std::uint32_t of_lengths = masked_crc(checksum);
  add({reinterpret_cast<const char*>(&of_lengths), sizeof of_lengths});
  for (const std::string& element : tensor.elements<std::string>()) add(element);
  flush();
  return {offset, end - offset, masked_crc(checksum)};
}

// Gives the checksum.
std::uint32_t read_strings(const InputFile& file, const DataRange& range, Tensor& tensor,
                           std::string_view name) {
  const std::string stored = file.read_at(range.offset, range.size);
  std::string_view rest = stored;
  std::vector<std::uint64_t> lengths(tensor.size());
  std::uint32_t checksum = 0;
  for (std::uint64_t& length : lengths) {
    length = take_varint(rest, file);
    checksum = add_length(checksum, length);
  }
  checksum = crc32c(rest, checksum);
  const auto take = [&](std::uint64_t count) {
    file.verify(count <= rest.size(), "the strings of {} are corrupted", name);
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  };
  take(sizeof checksum);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<std::string>()[i] = take(lengths[i]);
  return checksum;
}

}  // namespace

DataRange write_tensor_data(const AtomicFile& file, std::uint64_t offset, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return write_strings(file, offset, tensor);
  const std::string_view bytes(tensor.data<char>(), tensor.bytes());
  std::uint32_t checksum = 0;
  // More threads would only wait for the file's lock in the kernel.
  for (std::size_t at = 0; at < bytes.size(); at += kPiece) {
    checksum = crc32c(bytes.substr(at, kPiece), checksum);
    file.write_at(offset + at, bytes.substr(at, kPiece));
  }
  return {offset, bytes.size(), masked_crc(checksum)};
}

Tensor read_tensor_data(const InputFile& file, const DataRange& range, DType dtype,
                        const Shape& shape, std::string_view name) {
  file.check_range(range.offset, range.size);
  const bool is_text = dtype == DType::kString;
  const auto count = static_cast<std::uint64_t>(shape.size());
  file.verify(is_text ? count <= range.size : count * size_of(dtype) == range.size,
              "{} bytes cannot be {}, which is {} {}", range.size, name, dtype, shape);
  Tensor tensor(dtype, shape);
  const std::uint32_t checksum =
      is_text ? read_strings(file, range, tensor, name) : read_numbers(file, range, tensor);
  file.verify(masked_crc(checksum) == range.checksum,
              "{} does not match its checksum; the file is damaged or is another checkpoint's",
              name);
  if (dtype == DType::kBool) {
    char* bytes = tensor.data<char>();
    std::transform(bytes, bytes + count, bytes, [](char byte) { return byte != 0; });
  }
  return tensor;
}

}  // namespace flowstone
