#include "formats/table.h"

#include <snappy.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "formats/crc32c.h"

namespace flowstone {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr std::size_t kFooterSize = 48;
constexpr std::size_t kTrailerSize = 5;
constexpr std::size_t kBlockSize = std::size_t{256} << 10;
constexpr char kUncompressed = 0;
constexpr char kSnappy = 1;

std::uint32_t last_word(std::string_view bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes.data() + bytes.size() - sizeof word, sizeof word);
  return word;
}

void append_word(std::string& bytes, std::uint32_t word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(open_file(path_, "rbe")) {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0) fail_on_file("read", path_, errno);
  size_ = status.st_size;
  inode_ = status.st_ino;
}

bool InputFile::is_replaced() const {
  struct stat status {};
  return stat(path_.c_str(), &status) == 0 && status.st_ino != inode_;
}

void InputFile::check_range(std::uint64_t offset, std::uint64_t count) const {
  verify(offset <= size_ && count <= size_ - offset,
         "it has {} bytes, but {} are expected from byte {} on", size_, count, offset);
}

void InputFile::read_at(std::uint64_t offset, std::uint64_t count, char* into) const {
  while (count > 0) {
    const ssize_t got = pread(fileno(file_.get()), into, count, static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_on_file("read", path_, errno);
    verify(got > 0, "it ends at byte {}", offset);
    into += got;
    offset += got;
    count -= got;
  }
}

std::string InputFile::read_at(std::uint64_t offset, std::uint64_t count) const {
  check_range(offset, count);
  std::string bytes(count, '\0');
  read_at(offset, count, bytes.data());
  return bytes;
}

void InputFile::fail_as_damaged(std::string_view problem) const {
  fail(Code::kDataLoss, "cannot read {}: {}", path_.native(), problem);
}

void append_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

std::uint64_t take_varint(std::string_view& bytes, const InputFile& file) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  file.fail_as_damaged("a length in it is corrupted");
}

TableReader::TableReader(const std::filesystem::path& path) : file_(path) {
  const std::uint64_t tail = std::min<std::uint64_t>(file_.size(), kFooterSize);
  const std::string footer = file_.read_at(file_.size() - tail, tail);
  file_.verify(tail == kFooterSize && footer.ends_with(kMagic),
               "it is cut short or is not a checkpoint (one is named by its files' common prefix, "
               "without .index, .meta or .data-*)");
  const auto take_block = [&](std::string_view& bytes, const std::string& limit) {
    return Block{limit, take_varint(bytes, file_), take_varint(bytes, file_)};
  };
  std::string_view handles = footer;
  take_block(handles, "");  // that of the filters, which checkpoints do without
  visit_block(take_block(handles, ""), [&](const std::string& key, std::string_view handle) {
    blocks_.push_back(take_block(handle, key));
  });
}

std::string TableReader::contents_of(const Block& block) const {
  file_.check_range(block.offset, block.size);
  std::string stored = file_.read_at(block.offset, block.size + kTrailerSize);
  file_.verify(masked_crc(crc32c({stored.data(), block.size + 1})) == last_word(stored),
               "the block at byte {} does not match its checksum", block.offset);
  const char compression = stored[block.size];
  stored.resize(block.size);
  if (compression == kUncompressed) return stored;
  std::string plain;
  file_.verify(compression == kSnappy &&
                   snappy::IsValidCompressedBuffer(stored.data(), stored.size()) &&
                   snappy::Uncompress(stored.data(), stored.size(), &plain),
               "the block at byte {} cannot be decompressed", block.offset);
  return plain;
}

void TableReader::visit_block(const Block& block, Visitor visit) const {
  const auto verify = [&](bool condition) {
    file_.verify(condition, "the block at byte {} is malformed", block.offset);
  };
  const std::string contents = contents_of(block);
  // The entries are followed by some of their offsets, and the number of those.
  verify(contents.size() >= 4 && last_word(contents) < contents.size() / 4);
  std::string_view rest = contents;
  rest.remove_suffix(4 * (std::size_t{last_word(contents)} + 1));
  for (std::string key; !rest.empty();) {
    const std::uint64_t shared = take_varint(rest, file_);
    const std::uint64_t added = take_varint(rest, file_);
    const std::uint64_t value_size = take_varint(rest, file_);
    verify(shared <= key.size() && added <= rest.size() && value_size <= rest.size() - added);
    key.resize(shared);
    key += rest.substr(0, added);
    visit(key, rest.substr(added, value_size));
    rest.remove_prefix(added + value_size);
  }
}

void TableReader::for_each(Visitor visit) const {
  for (const Block& block : blocks_) visit_block(block, visit);
}

std::optional<std::string> TableReader::find(const std::string& key) const {
  const auto block = std::find_if(blocks_.begin(), blocks_.end(),
                                  [&](const Block& candidate) { return key <= candidate.limit; });
  std::optional<std::string> found;
  if (block == blocks_.end()) return found;
  visit_block(*block, [&](const std::string& stored, std::string_view value) {
    if (stored == key) found = value;
  });
  return found;
}

void TableWriter::Block::add(std::string_view key, std::string_view value) {
  starts.push_back(entries.size());
  append_varint(entries, 0);  // nothing is shared with the key before
  append_varint(entries, key.size());
  append_varint(entries, value.size());
  entries.append(key).append(value);
}

void TableWriter::add(const std::string& key, std::string_view value) {
  if (values_.entries.size() >= kBlockSize) {
    index_.add(last_key_, write(values_));
    values_.entries.clear();
    values_.starts.clear();
  }
  values_.add(key, value);
  last_key_ = key;
}

std::string TableWriter::write(Block& block) {
  std::string& bytes = block.entries;
  if (block.starts.empty()) block.starts.push_back(0);
  for (const std::uint32_t start : block.starts) append_word(bytes, start);
  append_word(bytes, block.starts.size());
  std::string handle;
  append_varint(handle, offset_);
  append_varint(handle, bytes.size());
  bytes.push_back(kUncompressed);
  append_word(bytes, masked_crc(crc32c(bytes)));
  file_.write_at(offset_, bytes);
  offset_ += bytes.size();
  return handle;
}

void TableWriter::finish() {
  index_.add(last_key_, write(values_));
  Block metadata;
  std::string footer = write(metadata);
  footer += write(index_);
  footer.resize(kFooterSize - kMagic.size());
  file_.write_at(offset_, footer.append(kMagic));
}

}  // namespace flowstone
