#pragma once

// A record file is a sequence of: a 64-bit length, its checksum, that many bytes, their checksum.

#include <cstdint>
#include <optional>
#include <string>

#include "formats/byte_stream.h"

namespace flowstone {

void append_frame(std::string_view record, std::string& frames);

class RecordWriter {
 public:
  // Starts an empty file. Without `overwrite`, one that exists is an AlreadyExists error.
  explicit RecordWriter(std::filesystem::path path, bool overwrite = true);

  // Hands the record to the operating system, so it outlives the process. A failed write leaves
  // the file as it was.
  void write(std::string_view record);
  // The same for records that are framed already.
  void write_bytes(std::string_view bytes);

  bool is_deleted() const;

 private:
  std::filesystem::path path_;
  File file_;
  std::string frame_;
};

class RecordReader {
 public:
  explicit RecordReader(std::filesystem::path path, Compression compression = Compression::kNone);

  // Nothing at the end of the file, which may still grow. A cut or corrupted record is a DataLoss
  // error, after which the reader is at that record's start again.
  std::optional<std::string> next();

 private:
  std::optional<std::string> read_record();
  [[noreturn]] void fail_on_record(std::string_view problem) const;

  ByteStream stream_;
  std::uint64_t offset_ = 0;  // of the next record
};

}  // namespace flowstone
