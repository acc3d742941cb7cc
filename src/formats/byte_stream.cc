#include "formats/byte_stream.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/error.h"

namespace flowstone {
namespace {

constexpr std::size_t kBufferSize = 1 << 16;
// A small compressed file can inflate to a line without end.
constexpr std::size_t kLongestLine = std::size_t{1} << 30;
// Added to the window's bits, this makes zlib accept both its own header and gzip's.
constexpr int kEitherHeader = 32;

// Only a quote that starts a field opens it, so that a stray one spoils no more than its own line.
class RecordEndFinder {
 public:
  RecordEndFinder(char delimiter, bool use_quotes)
      : delimiter_(delimiter), use_quotes_(use_quotes) {}

  // The first CR or LF outside quotes. `text` goes on from that of the last call.
  std::size_t find(std::string_view text) {
    for (std::size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (c == '"' && may_open_ && use_quotes_) {
        is_open_ = !is_open_;  // a doubled quote closes and opens again
      } else if (!is_open_) {
        if (c == '\r' || c == '\n') return i;
        may_open_ = c == delimiter_ || (may_open_ && (c == ' ' || c == '\t'));
      }
    }
    return std::string_view::npos;
  }

 private:
  char delimiter_;
  bool use_quotes_;
  bool may_open_ = true;
  bool is_open_ = false;
};

}  // namespace

Compression compression_named(std::string_view name) {
  if (name == "ZLIB") return Compression::kZlib;
  if (name == "GZIP") return Compression::kGzip;
  require(name.empty(), "the compression must be '', 'ZLIB' or 'GZIP', not '{}'", name);
  return Compression::kNone;
}

void ByteStream::EndInflation::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

ByteStream::ByteStream(std::filesystem::path path, Compression compression)
    : path_(std::move(path)), file_(open_file(path_, "re")), buffer_(kBufferSize) {
  if (compression == Compression::kNone) return;
  compressed_.resize(kBufferSize);
  inflater_.reset(new z_stream{});
  if (inflateInit2(inflater_.get(), MAX_WBITS + kEitherHeader) != Z_OK)
    fail(Code::kResourceExhausted, "out of memory for inflating {}", path_.native());
}

std::size_t ByteStream::read(void* into, std::size_t count) {
  std::size_t done = 0;
  while (done < count && has_more()) {
    const std::size_t piece = unread_.copy(static_cast<char*>(into) + done, count - done);
    unread_.remove_prefix(piece);
    done += piece;
  }
  return done;
}

void ByteStream::take_line(std::string& line, FunctionRef<std::size_t(std::string_view)> find_end) {
  if (offset() == 0 && has_more()) {
    require(!unread_.starts_with("\xFF\xFE") && !unread_.starts_with("\xFE\xFF"),
            "{} is UTF-16 text; save it as UTF-8", path_.native());
    unread_ = without_byte_order_mark(unread_);
  }
  line.clear();
  bool is_complete = false;
  while (!is_complete && has_more()) {
    const std::size_t end = find_end(unread_);
    is_complete = end != std::string_view::npos;
    const std::string_view piece = unread_.substr(0, is_complete ? end + 1 : end);
    if (line.size() + piece.size() > kLongestLine) {
      fail(Code::kDataLoss, "a line of {} is longer than the limit of 1 GiB", path_.native());
    }
    line += piece;
    unread_.remove_prefix(piece.size());
  }
}

bool ByteStream::read_line(std::string& line) {
  const bool is_first = offset() == 0;
  take_line(line, [](std::string_view text) { return text.find('\n'); });
  const bool is_complete = line.ends_with('\n');
  require(!is_first || is_complete || line.find('\r') >= line.size() - 1,
          "the lines of {} end in CR alone; save it with LF or CRLF", path_.native());
  if (is_complete) line.pop_back();
  if (line.ends_with('\r')) line.pop_back();
  return is_complete || !line.empty();
}

bool ByteStream::read_csv_record(std::string& record, char delimiter, bool use_quotes) {
  const bool follows_lone_cr = std::exchange(is_after_lone_cr_, false);
  RecordEndFinder finder(delimiter, use_quotes);
  take_line(record, [&](std::string_view text) { return finder.find(text); });
  if (record.empty()) return false;
  if (record.ends_with('\r')) {
    is_after_lone_cr_ = !has_more() || unread_.front() != '\n';
    if (!is_after_lone_cr_) unread_.remove_prefix(1);
    // CR CR LF is one line end. Python's csv module writes it to a text file on Windows.
    if (follows_lone_cr && !is_after_lone_cr_ && record.size() == 1) {
      return read_csv_record(record, delimiter, use_quotes);
    }
  }
  if (record.ends_with('\r') || record.ends_with('\n')) record.pop_back();
  return true;
}

void ByteStream::rewind_to(std::uint64_t offset) {
  // Compressed data can only be read from its start.
  const std::uint64_t start = inflater_ ? 0 : offset;
  if (lseek(fileno(file_.get()), static_cast<off_t>(start), SEEK_SET) < 0)
    fail_on_file("seek in", path_, errno);
  buffered_ = start;
  unread_ = {};
  if (!inflater_) return;
  inflateReset(inflater_.get());
  inflater_->avail_in = 0;
  stream_ended_ = false;
  while (this->offset() < offset && has_more())
    unread_.remove_prefix(std::min<std::uint64_t>(unread_.size(), offset - this->offset()));
}

bool ByteStream::has_more() {
  if (unread_.empty()) {
    unread_ = {buffer_.data(), inflater_ ? inflate_some() : read_file(buffer_)};
    buffered_ += unread_.size();
  }
  return !unread_.empty();
}

std::size_t ByteStream::read_file(std::vector<char>& into) {
  while (true) {
    const ssize_t count = ::read(fileno(file_.get()), into.data(), into.size());
    if (count >= 0) return count;
    if (errno != EINTR) fail_on_file("read", path_, errno);
  }
}

std::size_t ByteStream::inflate_some() {
  z_stream& stream = *inflater_;
  stream.next_out = reinterpret_cast<Bytef*>(buffer_.data());
  stream.avail_out = buffer_.size();
  while (true) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(compressed_.data());
      stream.avail_in = read_file(compressed_);
    }
    if (stream_ended_) {
      if (stream.avail_in == 0) return 0;
      // Compressed files may be concatenated.
      inflateReset(&stream);
    }
    // An error comes again on the next call, so the bytes before it can go first.
    const int status = inflate(&stream, Z_NO_FLUSH);
    stream_ended_ = status == Z_STREAM_END;
    if (stream.avail_out < buffer_.size()) return buffer_.size() - stream.avail_out;
    if (status == Z_OK || stream_ended_) continue;
    const bool lacks_header = buffered_ == 0 && stream.total_in <= 2;
    fail(Code::kDataLoss, "{} is {} at byte {} of its inflated contents", path_.native(),
         status == Z_BUF_ERROR ? "cut short"
                               : (lacks_header ? "not compressed, or corrupted" : "corrupted"),
         buffered_);
  }
}

}  // namespace flowstone
