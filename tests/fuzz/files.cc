// The readers of files. Checksums are made right first, or no change would get past them.

#include <zlib.h>

#include <cstring>
#include <fstream>

#include "formats/checkpoint.h"
#include "formats/crc32c.h"
#include "formats/messages.h"
#include "formats/records.h"
#include "formats/table.h"
#include "fuzz.h"

namespace flowstone::fuzz {
namespace {

constexpr std::string_view kSeparator = "<|>";

void write_file(const char* path, std::string_view bytes) {
  std::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

std::uint64_t take_number(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Puts the checksum of a range behind it, if there is room.
bool seal(std::string& bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() || offset + size + 4 > bytes.size())
    return false;
  const std::uint32_t checksum = masked_crc(crc32c({bytes.data() + offset, size}));
  std::memcpy(bytes.data() + offset + size, &checksum, sizeof checksum);
  return true;
}

void seal_table(std::string& table) {
  if (table.size() < 48) return;
  std::string_view footer = std::string_view(table).substr(table.size() - 48);
  take_number(footer);
  take_number(footer);
  const std::uint64_t offset = take_number(footer);
  const std::uint64_t size = take_number(footer);
  if (!seal(table, offset, size + 1)) return;
  // The entries end before the last two words at the latest.
  for (auto index = std::string_view(table).substr(offset, size); index.size() > 8;) {
    take_number(index);
    const std::uint64_t key_size = take_number(index);
    take_number(index);
    if (key_size > index.size()) return;
    index.remove_prefix(key_size);
    const std::uint64_t block = take_number(index);
    const std::uint64_t block_size = take_number(index);
    if (block_size > 0) seal(table, block, block_size + 1);
  }
}

std::string sealed_entry(const std::string& stored, std::string_view data) {
  proto::BundleEntryProto entry;
  if (!parse(stored, entry) || static_cast<std::size_t>(entry.offset()) > data.size())
    return stored;
  data = data.substr(entry.offset(), entry.size());
  std::uint32_t checksum = 0;
  if (static_cast<DType>(entry.dtype()) == DType::kString) {
    std::uint64_t count = 1;
    for (const auto& dim : entry.shape().dim()) count *= dim.size();
    for (; count > 0 && !data.empty(); --count) {
      const std::uint64_t length = take_number(data);
      checksum = crc32c({reinterpret_cast<const char*>(&length), 4}, checksum);
    }
  }
  entry.set_crc32c(masked_crc(crc32c(data, checksum)));
  return serialize(entry);
}

void read_tensors(const char* prefix) {
  const CheckpointReader reader(prefix);
  for (const auto& entry : reader.entries()) {
    succeeds([&] { reader.read(entry.first).summarize(-1); });
    const Shape& shape = entry.second.shape;
    std::string sizes;
    std::string ranges;
    for (const int64_t size : shape) {
      sizes += text("{} ", size);
      ranges += text("{}{},{}", ranges.empty() ? "" : ":", size / 3, size / 2);
    }
    succeeds([&] { reader.read(entry.first, sizes + ranges).summarize(-1); });
  }
}

std::vector<std::string> pieces_of(std::string_view input) {
  std::vector<std::string> pieces;
  for (std::size_t end = 0; (end = input.find(kSeparator)) != std::string_view::npos;) {
    pieces.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  pieces.emplace_back(input);
  return pieces;
}

std::string deflated(std::string plain, Compression compression) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, compression == Compression::kGzip ? 25 : 9, 1, 0);
  std::string packed(deflateBound(&stream, plain.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

// The input is a table's file.
void read_table(std::string_view input) {
  std::string table(input);
  seal_table(table);
  write_file("table", table);
  TableReader("table").for_each([](const std::string&, std::string_view value) { crc32c(value); });
  read_tensors("table");
}

// The input is a data file, then a table's keys and values, all between separators. Without data
// it is a V1 checkpoint.
void read_checkpoint(std::string_view input) {
  const std::vector<std::string> pieces = pieces_of(input);
  const std::string& data = pieces[0];
  AtomicFile file(data.empty() ? "v1" : "v2.index");
  TableWriter table(file);
  for (std::size_t i = 1; i + 1 < pieces.size(); i += 2) {
    const bool is_entry = !data.empty() && !pieces[i].empty();
    table.add(pieces[i], is_entry ? sealed_entry(pieces[i + 1], data) : pieces[i + 1]);
  }
  table.finish();
  file.commit();
  write_file("v2.data-00000-of-00001", data);
  read_tensors(data.empty() ? "v1" : "v2");
}

void mutate_checkpoint(std::string& input, Dice& dice) {
  std::vector<std::string> pieces = pieces_of(input);
  const int at = dice.below(pieces.size());
  proto::SavedTensorSlices slices;
  proto::BundleEntryProto entry;
  google::protobuf::Message* message = &entry;
  if (pieces[0].empty()) message = &slices;
  if (at > 0 && at % 2 == 0 && !dice.one_in(4) && parse(pieces[at], *message)) {
    mutate_message(*message, dice);
    pieces[at] = serialize(*message);
  } else {
    mutate_bytes(pieces[at], dice);
  }
  input = pieces[0];
  for (std::size_t i = 1; i < pieces.size(); ++i) input.append(kSeparator).append(pieces[i]);
}

// The first byte gives the compression, and whether the rest is sealed and compressed here.
void read_records(std::string_view input) {
  if (input.empty()) return;
  const auto options = static_cast<std::uint8_t>(input[0]);
  const auto compression = static_cast<Compression>(options % 4 % 3);
  std::string bytes(input.substr(1));
  if ((options & 4) != 0) {
    for (std::uint64_t at = 0, length = 0; seal(bytes, at, 8); at += length + 16) {
      std::memcpy(&length, bytes.data() + at, sizeof length);
      if (!seal(bytes, at + 12, length)) break;
    }
    if (compression != Compression::kNone) bytes = deflated(bytes, compression);
  }
  write_file("records", bytes);
  RecordReader reader("records", compression);
  // After an error, a reader goes back to the start of the record.
  for (int attempt = 0; attempt < 2; ++attempt) {
    succeeds([&] {
      while (reader.next()) continue;
    });
  }
  ByteStream lines("records", compression);
  for (std::string line; lines.read_line(line);) continue;
  ByteStream rows("records", compression);
  for (std::string row; rows.read_csv_record(row, ',', true);) continue;
}

}  // namespace flowstone::fuzz
