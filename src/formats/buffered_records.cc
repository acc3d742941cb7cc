#include "formats/buffered_records.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>

#include "core/error.h"

namespace flowstone {
namespace {

constexpr std::size_t kBufferSize = 1 << 16;
constexpr int kGzipHeader = 16;  // added to the window's bits

void deflate_onto(z_stream& stream, std::string& input, int flush_mode, std::string& output) {
  std::size_t done = 0;
  do {
    const std::size_t piece = std::min(input.size() - done, kBufferSize);
    const std::size_t used = output.size();
    output.resize(used + kBufferSize);
    stream.next_in = reinterpret_cast<Bytef*>(input.data() + done);
    stream.avail_in = piece;
    stream.next_out = reinterpret_cast<Bytef*>(output.data() + used);
    stream.avail_out = kBufferSize;
    deflate(&stream, done + piece == input.size() ? flush_mode : Z_NO_FLUSH);
    done += piece - stream.avail_in;
    output.erase(output.size() - stream.avail_out);
  } while (done < input.size() || stream.avail_out == 0);
  input.clear();
}

}  // namespace

void BufferedRecordWriter::EndDeflation::operator()(z_stream_s* stream) const {
  deflateEnd(stream);
  delete stream;
}

BufferedRecordWriter::BufferedRecordWriter(std::filesystem::path path, Compression compression,
                                           const DeflateOptions& options)
    : owner_(getpid()) {
  if (compression != Compression::kNone) {
    deflater_.reset(new z_stream{});
    const int header = compression == Compression::kGzip ? kGzipHeader : 0;
    require(
        options.window_bits > 0 && options.window_bits <= MAX_WBITS &&
            deflateInit2(deflater_.get(), options.level, Z_DEFLATED, options.window_bits + header,
                         options.memory_level, options.strategy) == Z_OK,
        "cannot compress with level {}, window bits {}, memory level {} and strategy {}",
        options.level, options.window_bits, options.memory_level, options.strategy);
  }
  file_.emplace(std::move(path));
}

BufferedRecordWriter::~BufferedRecordWriter() {
  try {
    close();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "flowstone: records were lost: %s\n", error.what());
  }
}

void BufferedRecordWriter::write(std::string_view record) {
  if (!file_ || is_finished_) fail(Code::kFailedPrecondition, "the record writer is closed");
  if (frames_.size() >= kBufferSize) drain(Z_NO_FLUSH);
  if (frames_.empty()) owner_ = getpid();
  append_frame(record, frames_);
}

void BufferedRecordWriter::flush() { drain(Z_SYNC_FLUSH); }

void BufferedRecordWriter::close() {
  if (!file_) return;
  // A forked child would write its parent's buffer a second time.
  if (getpid() == owner_) drain(Z_FINISH);
  file_.reset();
}

void BufferedRecordWriter::drain(int flush_mode) {
  if (!file_) fail(Code::kFailedPrecondition, "the record writer is closed");
  if (deflater_ && !is_finished_) deflate_onto(*deflater_, frames_, flush_mode, deflated_);
  is_finished_ = is_finished_ || flush_mode == Z_FINISH;
  std::string& bytes = deflater_ ? deflated_ : frames_;
  file_->write_bytes(bytes);
  bytes.clear();
}

}  // namespace flowstone
