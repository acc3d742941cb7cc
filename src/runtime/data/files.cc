// Datasets of the lines or records of files.

#include "formats/records.h"
#include "runtime/data/sources.h"

namespace flowstone::data {
namespace {

// Gives the next item of one file, or false at its end.
using Reader = std::function<bool(std::string&)>;
using Opener = std::function<Reader(const std::string& path, Compression)>;

class FileItems final : public Iterator {
 public:
  FileItems(const Scope& /*unused*/, Files files, Opener open)
      : files_(std::move(files)), open_(std::move(open)) {}

  bool next(Element& element, Pull& /*unused*/) override {
    Tensor item(DType::kString, {});
    try {
      while (!reader_ || !reader_(*item.data<std::string>())) {
        reader_ = nullptr;
        if (opened_ == files_.names.size()) return false;
        reader_ = open_(files_.names.data<std::string>()[opened_++], files_.compression);
      }
    } catch (...) {
      reader_ = nullptr;
      throw;
    }
    element.clear();
    element.push_back(std::move(item));
    return true;
  }

 private:
  Files files_;
  Opener open_;
  Reader reader_;
  int64_t opened_ = 0;
};

Reader open_lines(const std::string& path, Compression compression) {
  return [stream = std::make_shared<ByteStream>(path, compression)](std::string& line) {
    return stream->read_line(line);
  };
}

Reader open_csv(const std::string& path, Compression compression, CsvLayout layout) {
  Reader reader = [=, stream = std::make_shared<ByteStream>(path, compression)](std::string& item) {
    return stream->read_csv_record(item, layout.delimiter, layout.use_quotes);
  };
  std::string header;
  require(!layout.has_header || reader(header), "{} is empty, so it has no header", path);
  return reader;
}

Reader open_records(const std::string& path, Compression compression) {
  return [reader = std::make_shared<RecordReader>(path, compression)](std::string& item) {
    std::optional<std::string> record = reader->next();
    if (record) item = std::move(*record);
    return record.has_value();
  };
}

// Grows `bytes` to `size` if the file has that much. Memory follows what it really holds.
bool fill(std::string& bytes, std::size_t size, ByteStream& stream) {
  constexpr std::size_t kPiece = 1 << 20;
  while (bytes.size() < size) {
    const std::size_t done = bytes.size();
    const std::size_t wanted = std::min(kPiece, size - done);
    bytes.resize(done + wanted);
    bytes.resize(done + stream.read(bytes.data() + done, wanted));
    if (bytes.size() < done + wanted) return false;
  }
  return true;
}

Reader open_fixed(const std::string& path, Compression compression, FixedLayout layout) {
  const auto stream = std::make_shared<ByteStream>(path, compression);
  std::error_code has_no_size;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, has_no_size));
  const int64_t margins = add_dims(layout.header, layout.footer);
  require(has_no_size || stream->is_compressed() ||
              (size >= margins && (size - margins) % layout.record == 0),
          "{} has {} bytes, which is not a header of {}, whole records of {} and a footer of {}",
          path, size, layout.header, layout.record, layout.footer);
  std::string header;
  if (!fill(header, layout.header, *stream))
    fail(Code::kDataLoss, "{} ends within its header of {} bytes", path, layout.header);
  // The end of compressed data is not known ahead, so a footer's worth is held back.
  return [=, ahead = std::string()](std::string& record) mutable {
    if (!fill(ahead, add_dims(layout.record, layout.footer), *stream)) {
      if (std::ssize(ahead) == layout.footer) return false;
      fail(Code::kDataLoss, "the record at byte {} of {} is cut short",
           stream->offset() - ahead.size(), path);
    }
    record = std::exchange(ahead, ahead.substr(layout.record));
    record.resize(layout.record);
    return true;
  };
}

}  // namespace

Source text_lines(Files files) {
  return source_of<FileItems>(std::move(files), Opener(open_lines));
}

Source csv_records(Files files, CsvLayout layout) {
  const Opener open = [=](const std::string& path, Compression compression) {
    return open_csv(path, compression, layout);
  };
  return source_of<FileItems>(std::move(files), open);
}

Source records(Files files) { return source_of<FileItems>(std::move(files), Opener(open_records)); }

Source fixed_length_records(Files files, FixedLayout layout) {
  const Opener open = [=](const std::string& path, Compression compression) {
    return open_fixed(path, compression, layout);
  };
  return source_of<FileItems>(std::move(files), open);
}

}  // namespace flowstone::data
