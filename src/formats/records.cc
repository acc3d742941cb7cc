#include "formats/records.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/error.h"
#include "formats/crc32c.h"

namespace flowstone {
namespace {

template <class Word>
std::string_view bytes_of(const Word& word) {
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

std::uint32_t checksum(std::string_view bytes) { return masked_crc(crc32c(bytes)); }

}  // namespace

RecordWriter::RecordWriter(std::filesystem::path path, bool overwrite)
    : path_(std::move(path)), file_(open_file(path_, overwrite ? "we" : "wxe")) {}

void RecordWriter::write(std::string_view record) {
  const std::uint64_t length = record.size();
  frame_ = bytes_of(length);
  frame_ += bytes_of(checksum(bytes_of(length)));
  frame_ += record;
  frame_ += bytes_of(checksum(record));

  const int descriptor = fileno(file_.get());
  for (std::size_t done = 0; done < frame_.size();) {
    const ssize_t count = ::write(descriptor, frame_.data() + done, frame_.size() - done);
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

RecordReader::RecordReader(std::filesystem::path path)
    : path_(std::move(path)), file_(open_file(path_, "re")) {}

std::optional<std::string> RecordReader::next() {
  const auto read_all = [&](void* into, std::size_t count) {
    if (read(into, count) < count) fail_on_record("cut short");
  };
  const auto verify = [&](std::string_view bytes) {
    std::uint32_t stored = 0;
    read_all(&stored, sizeof stored);
    if (stored != checksum(bytes)) fail_on_record("corrupted");
  };

  std::uint64_t length = 0;
  const std::size_t count = read(&length, sizeof length);
  if (count == 0) return std::nullopt;
  if (count < sizeof length) fail_on_record("cut short");
  verify(bytes_of(length));

  // Memory grows with what the file really holds, not with what it claims.
  constexpr std::uint64_t kFirstPiece = 1 << 24;
  std::string record;
  while (record.size() < length) {
    const std::uint64_t done = record.size();
    record.resize(std::min(length, std::max(kFirstPiece, 2 * done)));
    read_all(record.data() + done, record.size() - done);
  }
  verify(record);
  offset_ += sizeof length + length + 2 * sizeof(std::uint32_t);
  return record;
}

std::size_t RecordReader::read(void* into, std::size_t count) {
  std::clearerr(file_.get());
  const std::size_t done = std::fread(into, 1, count, file_.get());
  if (std::ferror(file_.get()) != 0) fail_on_file("read", path_, errno);
  return done;
}

void RecordReader::fail_on_record(std::string_view problem) {
  fseeko(file_.get(), static_cast<off_t>(offset_), SEEK_SET);
  fail(Code::kDataLoss, "the record at byte {} of {} is {}", offset_, path_.native(), problem);
}

}  // namespace flowstone
