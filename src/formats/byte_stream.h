#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "formats/file.h"

struct z_stream_s;

namespace flowstone {

enum class Compression { kNone, kZlib, kGzip };

// From "", "ZLIB" or "GZIP".
Compression compression_named(std::string_view name);

// Reads a file from its start, through a buffer, and inflates it if it is compressed. Compressed
// data that is cut or corrupted is a DataLoss error, once the bytes before the damage are read.
class ByteStream {
 public:
  explicit ByteStream(std::filesystem::path path, Compression compression = Compression::kNone);

  // Gives fewer than `count` bytes only at the end of the file, which may still grow.
  std::size_t read(void* into, std::size_t count);

  // The next line of text, without its LF or CRLF or the file's byte-order mark. False at the end.
  // A file in UTF-16, or one whose lines end in CR alone, is an InvalidArgument error.
  bool read_line(std::string& line);
  // Likewise, but CR alone ends a record too, and a line break within a quoted field is part of it.
  bool read_csv_record(std::string& record, char delimiter, bool use_quotes);

  // Both count inflated bytes.
  std::uint64_t offset() const { return buffered_ - unread_.size(); }
  void rewind_to(std::uint64_t offset);

  const std::filesystem::path& path() const { return path_; }
  bool is_compressed() const { return inflater_ != nullptr; }

 private:
  struct EndInflation {
    void operator()(z_stream_s* stream) const;
  };

  // Up to and with the byte that `find_end` finds in one of the pieces, or to the end of the file.
  void take_line(std::string& line, FunctionRef<std::size_t(std::string_view)> find_end);
  // Refills the buffer if it is used up. False at the end of the file.
  bool has_more();
  std::size_t read_file(std::vector<char>& into);
  std::size_t inflate_some();

  std::filesystem::path path_;
  File file_;
  std::vector<char> buffer_;
  std::string_view unread_;
  std::uint64_t buffered_ = 0;
  bool is_after_lone_cr_ = false;

  std::unique_ptr<z_stream_s, EndInflation> inflater_;
  std::vector<char> compressed_;
  bool stream_ended_ = false;
};

// `text` without the mark that some editors put before UTF-8.
inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

}  // namespace flowstone
