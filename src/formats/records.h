#pragma once

// A record file is a sequence of: a 64-bit length, its checksum, that many bytes, their checksum.

#include <cstdint>
#include <optional>
#include <string>

#include "formats/file.h"

namespace flowstone {

class RecordWriter {
 public:
  // Starts an empty file. Without `overwrite`, one that exists is an AlreadyExists error.
  explicit RecordWriter(std::filesystem::path path, bool overwrite = true);

  // Hands the record to the operating system, so it outlives the process. A failed write leaves
  // the file as it was.
  void write(std::string_view record);

  bool is_deleted() const;

 private:
  std::filesystem::path path_;
  File file_;
  std::string frame_;
};

class RecordReader {
 public:
  explicit RecordReader(std::filesystem::path path);

  // Nothing at the end of the file, which may still grow. A cut or corrupted record is a DataLoss
  // error, after which the reader is at that record's start again.
  std::optional<std::string> next();

 private:
  std::size_t read(void* into, std::size_t count);
  [[noreturn]] void fail_on_record(std::string_view problem);

  std::filesystem::path path_;
  File file_;
  std::uint64_t offset_ = 0;
};

}  // namespace flowstone
