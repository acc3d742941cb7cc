// Readers take file names from a queue and give the files' records.

#include <algorithm>

#include "formats/records.h"
#include "ops/queues/handles.h"
#include "runtime/queue.h"

namespace flowstone {
namespace {

struct Record {
  std::string key;
  std::string value;
};

// Gives the next record of one file, or false at its end.
using Cursor = std::function<bool(Record&)>;
using Opener = std::function<Cursor(const std::string& path)>;

std::string key_of(const std::string& path, int64_t place) {
  return path + ':' + std::to_string(place);
}

// Appends until `bytes` has this size or the file ends. Memory grows only as the bytes arrive.
void fill(ByteStream& stream, std::string& bytes, std::size_t size) {
  while (bytes.size() < size) {
    const std::size_t start = bytes.size();
    const std::size_t wanted = std::min(size - start, std::max<std::size_t>(start, 1 << 16));
    bytes.resize(start + wanted);
    bytes.resize(start + stream.read(bytes.data() + start, wanted));
    if (bytes.size() < start + wanted) return;
  }
}

std::size_t count_attr(const Node& node, std::string_view name, int64_t least = 0) {
  const int64_t count = node.attr(name).as_int();
  require(count >= least, "{} is {}, but must be at least {}", name, count, least);
  return count;
}

Opener text_lines(const Node& node) {
  return [header = count_attr(node, "skip_header_lines")](const std::string& path) -> Cursor {
    return [=, stream = std::make_shared<ByteStream>(path),
            line = int64_t{0}](Record& record) mutable {
      do {
        if (!stream->read_line(record.value)) return false;
      } while (std::cmp_less_equal(++line, header));
      record.key = key_of(path, line);
      return true;
    };
  };
}

Opener framed_records(const Node& node) {
  const Compression compression = compression_named(node.attr("compression_type").as_string());
  return [=](const std::string& path) -> Cursor {
    return [=, file = std::make_shared<RecordReader>(path, compression),
            offset = int64_t{0}](Record& record) mutable {
      constexpr int64_t kFrameBytes = 16;
      std::optional<std::string> value = file->next();
      if (!value) return false;
      record = {key_of(path, offset), std::move(*value)};
      offset += kFrameBytes + std::ssize(record.value);
      return true;
    };
  };
}

Opener fixed_length_records(const Node& node) {
  const std::size_t header = count_attr(node, "header_bytes");
  const std::size_t length = count_attr(node, "record_bytes", 1);
  const std::size_t footer = count_attr(node, "footer_bytes");
  const std::size_t given_hop = count_attr(node, "hop_bytes");
  const std::size_t hop = given_hop == 0 ? length : given_hop;
  const Compression compression = compression_named(node.attr("encoding").as_string());
  return [=](const std::string& path) -> Cursor {
    // A record counts only if a footer's worth of bytes follows it, so the window reads ahead.
    return [=, stream = std::make_shared<ByteStream>(path, compression), window = std::string(),
            index = int64_t{0}](Record& record) mutable {
      const std::size_t skipped = index == 0 ? header : hop;
      fill(*stream, window, skipped);
      window.erase(0, skipped);
      fill(*stream, window, length + footer);
      if (window.size() == length + footer) {
        record = {key_of(path, index++), window.substr(0, length)};
        return true;
      }
      if (hop != length || window.size() <= footer) return false;
      fail(Code::kDataLoss,
           "the record at offset {} of {} has only {} of its {} bytes; the file is cut short, or "
           "record_bytes, header_bytes or footer_bytes is wrong",
           stream->offset() - window.size(), path, window.size() - footer, length);
    };
  };
}

template <bool kReadsFile>
Opener one_record(const Node& /*node*/) {
  return [](const std::string& path) -> Cursor {
    return [=](Record& record) {
      record = {path, kReadsFile ? "" : path};
      if (kReadsFile) {
        ByteStream stream(path);
        fill(stream, record.value, SIZE_MAX);
      }
      return true;
    };
  };
}

class Reader : public Resource {
 public:
  Reader(Opener open, bool has_one_record_per_file)
      : open_(std::move(open)), has_one_record_per_file_(has_one_record_per_file) {}

  // Between one and `limit` records of one file, or none if the kernel has to wait for a name.
  // A file that fails is given up, after the records before the damage have been delivered.
  std::vector<Record> read(KernelContext& k, Queue& names, int64_t limit) {
    std::unique_lock lock(mutex_);
    std::vector<Record> records;
    while (records.empty()) {
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      if (!cursor_) {
        const std::optional<Queue::Element> name = names.dequeue_if_ready(k);
        if (!name) break;
        require((*name)[0].size() == 1, "expected one file name, but got a tensor of shape {}",
                (*name)[0].shape());
        cursor_ = open_(*(*name)[0].data<std::string>());
      }
      read_from_file(records, limit);
      // An endless supply of empty files must not keep the run from ending.
      if (!records.empty() || failure_) continue;
      lock.unlock();
      k.attempt().reset();
      k.caller().check();
      lock.lock();
    }
    records_produced += std::ssize(records);
    return records;
  }

  void reset() {
    const std::lock_guard lock(mutex_);
    cursor_ = nullptr;
    failure_ = nullptr;
    records_produced = files_completed = 0;
  }

  std::atomic<int64_t> records_produced = 0;
  std::atomic<int64_t> files_completed = 0;

 private:
  void read_from_file(std::vector<Record>& records, int64_t limit) {
    try {
      for (Record record; cursor_(record); record = {}) {
        records.push_back(std::move(record));
        if (has_one_record_per_file_) break;
        if (std::ssize(records) == limit) return;
      }
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    cursor_ = nullptr;
    ++files_completed;
  }

  const Opener open_;
  const bool has_one_record_per_file_;
  std::mutex mutex_;
  Cursor cursor_;
  std::exception_ptr failure_;
};

template <Opener (*kOpener)(const Node&), bool kHasOneRecordPerFile = false>
OpDef reader_maker(std::string_view signature) {
  struct OfNode : Reader {
    explicit OfNode(const Node* node) : Reader(kOpener(*node), kHasOneRecordPerFile) {}
  };
  return {.signature = signature,
          .shape = scalar_outputs,
          .kernel =
              [](KernelContext& k) {
                k.state<OfNode>(&k.node());
                k.set_output(0, Tensor::scalar(k.state_handle()));
              },
          .effect = Effect::kStateful};
}

Reader& reader_of(const KernelContext& k) { return state_behind<Reader>(k.input(0), "reader"); }

void read_records(KernelContext& k) {
  auto& names = state_behind<Queue>(k.input(1), "queue");
  require(names.layout().dtypes.size() == 1 && names.layout().dtypes[0] == DType::kString,
          "a reader needs a queue of file names, but '{}' holds something else",
          names.layout().name);
  const bool is_batch = k.num_inputs() == 3;
  const int64_t limit = is_batch ? k.input(2).int_at(0) : 1;
  require(limit >= 0, "cannot read {} records", limit);
  std::vector<Record> records;
  if (limit > 0) {
    records = reader_of(k).read(k, names, limit);
    if (records.empty()) return;
  }
  const Shape shape = is_batch ? Shape{std::ssize(records)} : Shape();
  auto* keys = k.allocate(0, shape).data<std::string>();
  auto* values = k.allocate(1, shape).data<std::string>();
  for (Record& record : records) {
    *keys++ = std::move(record.key);
    *values++ = std::move(record.value);
  }
}

void vectors_of_records(ShapeContext& c) {
  c.with_rank(2, 0);
  for (int i = 0; i < 2; ++i) c.set_output(i, {kUnknown});
}

template <std::atomic<int64_t> Reader::*kCounter>
OpDef counter(std::string_view signature) {
  return {.signature = signature,
          .shape = scalar_outputs,
          .kernel =
              [](KernelContext& k) {
                k.set_output(0, Tensor::scalar((reader_of(k).*kCounter).load()));
              },
          .effect = Effect::kStateful};
}

const OpDef kOps[] = {
    reader_maker<text_lines>(
        "TextLineReaderV2() -> (reader_handle: resource); skip_header_lines: int = 0; "
        "container: string = ''; shared_name: string = ''"),
    reader_maker<framed_records>(
        "TFRecordReaderV2() -> (reader_handle: resource); container: string = ''; "
        "shared_name: string = ''; compression_type: string = ''"),
    reader_maker<fixed_length_records>(
        "FixedLengthRecordReaderV2() -> (reader_handle: resource); header_bytes: int = 0; "
        "record_bytes: int; footer_bytes: int = 0; hop_bytes: int = 0; container: string = ''; "
        "shared_name: string = ''; encoding: string = ''"),
    reader_maker<one_record<true>, true>("WholeFileReaderV2() -> (reader_handle: resource); "
                                         "container: string = ''; shared_name: string = ''"),
    reader_maker<one_record<false>, true>("IdentityReaderV2() -> (reader_handle: resource); "
                                          "container: string = ''; shared_name: string = ''"),
    {.signature = "ReaderReadV2(reader_handle: resource, queue_handle: resource) -> "
                  "(key: string, value: string)",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = read_records,
     .effect = Effect::kBarrier,
     .may_wait = true},
    {.signature = "ReaderReadUpToV2(reader_handle: resource, queue_handle: resource, "
                  "num_records: int64) -> (keys: string, values: string)",
     .shape = vectors_of_records,
     .gradient = no_gradient,
     .kernel = read_records,
     .effect = Effect::kBarrier,
     .may_wait = true},
    counter<&Reader::records_produced>(
        "ReaderNumRecordsProducedV2(reader_handle: resource) -> (records_produced: int64)"),
    counter<&Reader::files_completed>(
        "ReaderNumWorkUnitsCompletedV2(reader_handle: resource) -> (units_completed: int64)"),
    {.signature = "ReaderResetV2(reader_handle: resource) -> ()",
     .kernel = [](KernelContext& k) { reader_of(k).reset(); },
     .effect = Effect::kStateful},
};
const RegistrationWithOldNames kRegistration(kOps);

}  // namespace
}  // namespace flowstone
