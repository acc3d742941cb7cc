#include "formats/records.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/error.h"
#include "formats/crc32c.h"

namespace flowstone {
namespace {

// The most that a message can hold. A small compressed file can inflate to far more.
constexpr std::uint64_t kLongestRecord = std::uint64_t{1} << 31;

template <class Word>
std::string_view bytes_of(const Word& word) {
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

std::uint32_t checksum(std::string_view bytes) { return masked_crc(crc32c(bytes)); }

// What a file that does not start with a record is likely to be.
std::string_view likely_kind(std::string_view start) {
  if (start.starts_with("\x1F\x8B")) return "unreadable: the file looks compressed with GZIP";
  if (start.starts_with("\x78\x9C")) return "unreadable: the file looks compressed with ZLIB";
  return "corrupted, or this is not a record file";
}

}  // namespace

void append_frame(std::string_view record, std::string& frames) {
  const std::uint64_t length = record.size();
  require(length <= kLongestRecord, "a record can be at most 2 GiB long, not {} bytes", length);
  frames += bytes_of(length);
  frames += bytes_of(checksum(bytes_of(length)));
  frames += record;
  frames += bytes_of(checksum(record));
}

RecordWriter::RecordWriter(std::filesystem::path path, bool overwrite)
    : path_(std::move(path)), file_(open_file(path_, overwrite ? "we" : "wxe")) {}

void RecordWriter::write(std::string_view record) {
  frame_.clear();
  append_frame(record, frame_);
  write_bytes(frame_);
}

void RecordWriter::write_bytes(std::string_view bytes) {
  const int descriptor = fileno(file_.get());
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::write(descriptor, bytes.data() + done, bytes.size() - done);
    if (count >= 0) {
      done += count;
    } else if (const int error_number = errno; error_number != EINTR) {
      // Readers would stop at half a record and miss all later ones.
      const bool undone =
          done == 0 ||
          ftruncate(descriptor, lseek(descriptor, -static_cast<off_t>(done), SEEK_CUR)) == 0;
      fail_on_file(undone ? "write to" : "finish the last record of", path_, error_number);
    }
  }
}

bool RecordWriter::is_deleted() const {
  struct stat status {};
  return fstat(fileno(file_.get()), &status) == 0 && status.st_nlink == 0;
}

RecordReader::RecordReader(std::filesystem::path path, Compression compression)
    : stream_(std::move(path), compression) {}

std::optional<std::string> RecordReader::next() {
  if (stream_.offset() != offset_) stream_.rewind_to(offset_);
  std::optional<std::string> record = read_record();
  offset_ = stream_.offset();
  return record;
}

std::optional<std::string> RecordReader::read_record() {
  const auto read_all = [&](void* into, std::size_t count) {
    if (stream_.read(into, count) < count) fail_on_record("cut short");
  };
  const auto is_intact = [&](std::string_view bytes) {
    std::uint32_t stored = 0;
    read_all(&stored, sizeof stored);
    return stored == checksum(bytes);
  };

  std::uint64_t length = 0;
  const std::size_t count = stream_.read(&length, sizeof length);
  if (count == 0) return std::nullopt;
  if (count < sizeof length) fail_on_record("cut short");
  if (!is_intact(bytes_of(length)))
    fail_on_record(offset_ == 0 ? likely_kind(bytes_of(length)) : "corrupted");
  if (length > kLongestRecord) fail_on_record("longer than the limit of 2 GiB");

  // Memory grows with what the file really holds, not with what it claims.
  constexpr std::uint64_t kFirstPiece = 1 << 24;
  std::string record;
  while (record.size() < length) {
    const std::uint64_t done = record.size();
    record.resize(std::min(length, std::max(kFirstPiece, 2 * done)));
    read_all(record.data() + done, record.size() - done);
  }
  if (!is_intact(record)) fail_on_record("corrupted");
  return record;
}

void RecordReader::fail_on_record(std::string_view problem) const {
  fail(Code::kDataLoss, "the record at byte {} of {} is {}", offset_, stream_.path().native(),
       problem);
}

}  // namespace flowstone
