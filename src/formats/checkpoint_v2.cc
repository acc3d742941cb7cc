#include <unistd.h>

#include <algorithm>

#include "formats/messages.h"
#include "formats/stored_checkpoint.h"
#include "formats/tensor_data.h"
#include "formats/tensor_proto.h"

namespace flowstone {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr int kMostShards = 99999;
constexpr int kMostOpenShards = 64;

// By a tensor's name, or by a slice's key, which starts with a null character.
using Records = std::map<std::string, proto::BundleEntryProto>;

struct Index {
  int shards = 0;
  Records records;
};

int count_shards(const TableReader& table) {
  proto::BundleHeaderProto header;
  table.file().verify(parse(table.find("").value_or(""), header) && header.num_shards() > 0 &&
                          header.num_shards() <= kMostShards,
                      "it is not the index of a checkpoint");
  table.file().verify(header.endianness() == proto::BundleHeaderProto::LITTLE,
                      "big-endian checkpoints are not supported");
  table.file().verify(header.version().min_consumer() <= kVersion, "its format is too new");
  return header.num_shards();
}

Index read_index(const TableReader& table) {
  Index index{count_shards(table)};
  table.for_each([&](const std::string& key, std::string_view value) {
    if (key.empty()) return;
    proto::BundleEntryProto& record = index.records[key];
    table.file().verify(
        parse(value, record) && record.shard_id() >= 0 && record.shard_id() < index.shards,
        "its entry for {} is malformed", key);
  });
  return index;
}

void write_index(const AtomicFile& file, const Records& records, int shards) {
  proto::BundleHeaderProto header;
  header.set_num_shards(shards);
  header.mutable_version()->set_producer(kVersion);
  TableWriter table(file);
  table.add("", serialize(header));
  for (const auto& [key, record] : records) table.add(key, serialize(record));
  table.finish();
  file.flushed();
}

class V2Checkpoint : public StoredCheckpoint {
 public:
  V2Checkpoint(fs::path prefix, const TableReader& table)
      : prefix_(std::move(prefix)), index_(read_index(table)) {
    for (const auto& [name, record] : index_.records) {
      if (name[0] == '\0') continue;
      entries[name] = to_entry(record.dtype(), record.shape(), table.file());
      const Shape& shape = entries[name].shape;
      std::vector<TensorSlice>& known = slices[name];
      if (record.slices().empty()) known.push_back(TensorSlice::all_of(shape));
      for (const proto::TensorSliceProto& slice : record.slices()) {
        known.push_back(to_slice(shape, slice, table.file()));
        table.file().verify(index_.records.contains(known.back().key(name)),
                            "a slice of {} has no entry", name);
      }
    }
    // Files held open stay this checkpoint's while it is overwritten or pruned.
    for (int shard = 0; shard < std::min(index_.shards, kMostOpenShards); ++shard) {
      try {
        open_shards_.emplace(shard, data_path(prefix_, shard, index_.shards));
      } catch (const Error&) {
        continue;  // an index can be listed without its data; read() gives the error
      }
    }
  }

  Tensor read(const std::string& name, const TensorSlice& slice) const override {
    const bool is_sliced = !index_.records.at(name).slices().empty();
    const proto::BundleEntryProto& record = index_.records.at(is_sliced ? slice.key(name) : name);
    const DataRange range{static_cast<std::uint64_t>(record.offset()),
                          static_cast<std::uint64_t>(record.size()), record.crc32c()};
    const auto read_from = [&](const InputFile& file) {
      return read_tensor_data(file, range, entries.at(name).dtype, slice.shape(), name);
    };
    const auto open = open_shards_.find(record.shard_id());
    if (open != open_shards_.end()) return read_from(open->second);
    return read_from(InputFile(data_path(prefix_, record.shard_id(), index_.shards)));
  }

 private:
  fs::path prefix_;
  Index index_;
  std::map<int, InputFile> open_shards_;
};

// Whether the checkpoint at `prefix` lives in the very files that one of `shards` shards needs.
bool is_in_the_way(const fs::path& prefix, int shards) {
  try {
    return count_shards(TableReader(index_path(prefix))) == shards;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kDataLoss) throw;
    return false;
  }
}

// An index and its data cannot be renamed in one step. So the new checkpoint first replaces the
// old one while claiming a shard more than it has, which gives its data other names. That is an
// ordinary checkpoint too, to TensorFlow as well.
void commit_under_spare_names(const fs::path& prefix, const Records& records,
                              std::span<const fs::path> data) {
  const int shards = static_cast<int>(data.size());
  try {
    const AtomicFile index(prefix.native() + ".spare");
    write_index(index, records, shards + 1);
    for (int shard = 0; shard < shards; ++shard) {
      const fs::path spare = data_path(prefix, shard, shards + 1);
      unlink(spare.c_str());
      std::error_code error;
      // FAT and many mounted cloud drives have no links.
      if (link(data[shard].c_str(), spare.c_str()) != 0) fs::copy_file(data[shard], spare, error);
      if (error) fail_on_file("write", spare, error.value());
      sync_path(spare);
    }
    sync_path(prefix.parent_path());
    rename_file(index.flushed(), index_path(prefix));
  } catch (const Error&) {
    remove_data_files(prefix, shards);
    throw;
  }
}

// Moves the finished `data` files into the checkpoint `prefix`. The caller holds take_turn().
void commit(const fs::path& prefix, const Records& records, std::span<const fs::path> data) {
  const int shards = static_cast<int>(data.size());
  AtomicFile index(index_path(prefix));
  write_index(index, records, shards);
  if (is_in_the_way(prefix, shards)) commit_under_spare_names(prefix, records, data);
  for (int shard = 0; shard < shards; ++shard) {
    rename_file(data[shard], data_path(prefix, shard, shards));
  }
  index.commit();
  remove_data_files(prefix, shards);
}

// Makes the folder, and keeps other writers of `prefix` waiting while the result lives.
AtomicFile take_turn(const fs::path& prefix, const WhileWaiting& while_waiting) {
  check_path(prefix);
  std::error_code error;
  if (prefix.has_parent_path()) fs::create_directories(prefix.parent_path(), error);
  if (error) fail_on_file("create", prefix.parent_path(), error.value());
  return AtomicFile(prefix.native() + ".lock", while_waiting);
}

void describe(DType dtype, const Shape& shape, proto::BundleEntryProto& record) {
  record.set_dtype(static_cast<proto::DataType>(dtype));
  record.clear_shape();
  to_proto(shape, *record.mutable_shape());
}

}  // namespace

std::shared_ptr<StoredCheckpoint> open_v2_checkpoint(const fs::path& prefix) {
  // If a save came between opening the index and its data, they are not a pair. Some file systems
  // number their files anew all the time, hence the limit; the checksums have the last word.
  for (int attempts_left = 8;; --attempts_left) {
    const TableReader table(index_path(prefix));
    auto checkpoint = std::make_shared<V2Checkpoint>(prefix, table);
    if (attempts_left == 0 || !table.file().is_replaced()) return checkpoint;
  }
}

void write_checkpoint(const fs::path& prefix, std::span<const SavedTensor> tensors,
                      const WhileWaiting& while_waiting) {
  const std::vector<TensorSlice> slices = checked_slices(tensors);
  const AtomicFile turn = take_turn(prefix, while_waiting);
  const AtomicFile data(data_path(prefix, 0, 1));
  Records records;
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const SavedTensor& tensor = tensors[i];
    const bool is_sliced = slices[i].shape() != slices[i].whole;
    if (is_sliced) {
      describe(tensor.value.dtype(), slices[i].whole, records[tensor.name]);
      to_proto(slices[i], *records[tensor.name].add_slices());
    }
    const DataRange range = write_tensor_data(data, offset, tensor.value);
    proto::BundleEntryProto& record = records[is_sliced ? slices[i].key(tensor.name) : tensor.name];
    describe(tensor.value.dtype(), tensor.value.shape(), record);
    record.set_offset(static_cast<int64_t>(range.offset));
    record.set_size(static_cast<int64_t>(range.size));
    record.set_crc32c(range.checksum);
    offset += range.size;
  }
  commit(prefix, records, {&data.flushed(), 1});
}

void merge_checkpoints(std::span<const std::string> parts, const fs::path& prefix,
                       const WhileWaiting& while_waiting) {
  require(!parts.empty(), "there are no checkpoints to merge");
  const AtomicFile turn = take_turn(prefix, while_waiting);
  Records records;
  std::vector<fs::path> data;
  for (const std::string& part : parts) {
    Index index = read_index(TableReader(index_path(part)));
    std::error_code absent;
    require(!fs::equivalent(index_path(part), index_path(prefix), absent),
            "cannot merge {} into itself", part);
    for (auto& [key, record] : index.records) {
      if (record.slices().empty()) {
        record.set_shard_id(record.shard_id() + static_cast<int>(data.size()));
      }
      const auto [earlier, is_new] = records.emplace(key, record);
      if (is_new) continue;
      proto::BundleEntryProto& merged = earlier->second;
      require(!merged.slices().empty() && !record.slices().empty() &&
                  merged.dtype() == record.dtype() &&
                  from_proto(merged.shape()) == from_proto(record.shape()),
              "cannot merge {}: another part has {} too", part, key);
      merged.mutable_slices()->MergeFrom(record.slices());
    }
    for (int shard = 0; shard < index.shards; ++shard) {
      data.push_back(data_path(part, shard, index.shards));
      open_file(data.back(), "rb");  // nothing moves unless everything is there
    }
  }
  commit(prefix, records, data);
  for (const std::string& part : parts) remove_checkpoint(part);
}

}  // namespace flowstone
