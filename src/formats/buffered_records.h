#pragma once

#include <sys/types.h>

#include "formats/records.h"

namespace flowstone {

// The settings of zlib's deflateInit2, with its defaults.
struct DeflateOptions {
  int level = -1;
  int window_bits = 15;
  int memory_level = 9;
  int strategy = 0;
};

// Writes many records in few system calls, compressed or not.
class BufferedRecordWriter {
 public:
  BufferedRecordWriter(std::filesystem::path path, Compression compression,
                       const DeflateOptions& options = {});
  BufferedRecordWriter(const BufferedRecordWriter&) = delete;
  BufferedRecordWriter& operator=(const BufferedRecordWriter&) = delete;
  // Closes, and reports a failure on standard error.
  ~BufferedRecordWriter();

  // When one of these fails, the records stay in the buffer for the next call.
  void write(std::string_view record);
  void flush();
  // A compressed file reads as cut short until it is closed.
  void close();

 private:
  struct EndDeflation {
    void operator()(z_stream_s* stream) const;
  };

  void drain(int flush_mode);

  std::unique_ptr<z_stream_s, EndDeflation> deflater_;
  std::optional<RecordWriter> file_;
  std::string frames_;
  std::string deflated_;
  bool is_finished_ = false;
  pid_t owner_;  // the process that began to fill the buffer
};

}  // namespace flowstone
