#include "formats/tensor_data.h"

#include <algorithm>

#include "core/thread_pool.h"
#include "formats/crc32c.h"

namespace flowstone {
namespace {

// Small enough to stay in a core's cache between the copy and the checksum.
constexpr std::size_t kPiece = std::size_t{512} << 10;

// Calls transfer(offset, size) on the pieces of `bytes` in parallel, and gives the checksum.
std::uint32_t transfer_pieces(std::string_view bytes,
                              FunctionRef<void(std::size_t, std::size_t)> transfer) {
  std::vector<std::uint32_t> checksums((bytes.size() + kPiece - 1) / kPiece);
  const auto piece = [&](std::size_t i) { return bytes.substr(i * kPiece, kPiece); };
  parallel_for(std::ssize(checksums), [&](int64_t i) {
    transfer(i * kPiece, piece(i).size());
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
  const std::uint32_t checksum = transfer_pieces(bytes, [&](std::size_t at, std::size_t size) {
    file.write_at(offset + at, bytes.substr(at, size));
  });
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
  char* bytes = tensor.data<char>();
  const std::uint32_t checksum =
      is_text ? read_strings(file, range, tensor, name)
              : transfer_pieces({bytes, range.size}, [&](std::size_t at, std::size_t size) {
                  file.read_at(range.offset + at, size, bytes + at);
                });
  file.verify(masked_crc(checksum) == range.checksum,
              "{} does not match its checksum; the file is damaged or is another checkpoint's",
              name);
  if (dtype == DType::kBool) {
    std::transform(bytes, bytes + count, bytes, [](char byte) { return byte != 0; });
  }
  return tensor;
}

}  // namespace flowstone
