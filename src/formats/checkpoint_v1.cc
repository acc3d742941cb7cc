// V1 checkpoints, and the descriptions of tensors and slices that V2 took over from them.

#include <unistd.h>

#include <climits>

#include "formats/messages.h"
#include "formats/stored_checkpoint.h"
#include "formats/tensor_proto.h"

namespace flowstone {
namespace {

class V1Checkpoint : public StoredCheckpoint {
 public:
  explicit V1Checkpoint(std::span<const std::filesystem::path> files) {
    for (const std::filesystem::path& path : files) add_table(path);
  }

  Tensor read(const std::string& name, const TensorSlice& slice) const override {
    const TableReader& table = tables_[table_of_.at(slice.key(name))];
    proto::SavedTensorSlices message;
    table.file().verify(
        parse(table.find(slice.key(name)).value_or(""), message) && message.has_data(),
        "the values of {} are missing", name);
    proto::TensorProto& values = *message.mutable_data()->mutable_data();
    values.set_dtype(static_cast<proto::DataType>(entries.at(name).dtype));
    table.file().verify(count_listed(values) == slice.shape().size(),
                        "the values of {} do not fit its shape", name);
    values.clear_tensor_shape();
    to_proto(slice.shape(), *values.mutable_tensor_shape());
    return from_proto(values);
  }

 private:
  void add_table(const std::filesystem::path& path) {
    const TableReader& table = tables_.emplace_back(path);
    proto::SavedTensorSlices message;
    table.file().verify(parse(table.find("").value_or(""), message) && message.has_meta(),
                        "it lists no tensors (name a checkpoint without the ending .index)");
    for (const proto::SavedSliceMeta& tensor : message.meta().tensor()) {
      const CheckpointEntry entry = to_entry(tensor.type(), tensor.shape(), table.file());
      const CheckpointEntry& first = entries.emplace(tensor.name(), entry).first->second;
      table.file().verify(first.dtype == entry.dtype && first.shape == entry.shape,
                          "another shard gives {} another type or shape", tensor.name());
      std::vector<TensorSlice>& known = slices[tensor.name()];
      for (const proto::TensorSliceProto& slice : tensor.slice()) {
        known.push_back(to_slice(entry.shape, slice, table.file()));
        table.file().verify(
            table_of_.emplace(known.back().key(tensor.name()), tables_.size() - 1).second,
            "another shard holds {} too", tensor.name());
      }
    }
  }

  std::vector<TableReader> tables_;
  std::map<std::string, std::size_t> table_of_;
};

}  // namespace

CheckpointEntry to_entry(int dtype, const proto::TensorShapeProto& shape, const InputFile& file) {
  CheckpointEntry entry{dtype_numbered(dtype)};
  if (entry.dtype == DType::kInvalid) {
    file.fail_as_damaged(text("it holds a tensor of the unknown type {}", dtype));
  }
  auto bytes = static_cast<int64_t>(size_of(entry.dtype));
  for (const auto& dim : shape.dim()) {
    file.verify(dim.size() >= 0 && !__builtin_mul_overflow(bytes, dim.size(), &bytes),
                "it holds a tensor of an impossible shape");
    entry.shape.dims().push_back(dim.size());
  }
  return entry;
}

TensorSlice to_slice(const Shape& whole, const proto::TensorSliceProto& message,
                     const InputFile& file) {
  TensorSlice slice{whole};
  for (const auto& extent : message.extent()) {
    slice.starts.push_back(extent.start());
    slice.lengths.push_back(extent.has_length() ? extent.length() : TensorSlice::kAll);
  }
  file.verify(slice.is_valid(), "it holds a slice that is outside its tensor");
  return slice;
}

void to_proto(const TensorSlice& slice, proto::TensorSliceProto& message) {
  for (int axis = 0; axis < slice.whole.rank(); ++axis) {
    auto& extent = *message.add_extent();
    extent.set_start(slice.starts[axis]);
    if (slice.lengths[axis] != TensorSlice::kAll) extent.set_length(slice.lengths[axis]);
  }
}

std::shared_ptr<StoredCheckpoint> open_v1_checkpoint(std::span<const std::filesystem::path> files) {
  return std::make_shared<V1Checkpoint>(files);
}

void write_v1_checkpoint(const std::filesystem::path& file, std::span<const SavedTensor> tensors,
                         const WhileWaiting& while_waiting) {
  const std::vector<TensorSlice> slices = checked_slices(tensors);
  proto::SavedTensorSlices listing;
  listing.mutable_meta()->mutable_versions()->set_producer(1);
  std::map<std::string, proto::SavedSliceMeta*> listed;
  std::map<std::string, std::size_t> by_key;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    proto::SavedSliceMeta*& meta = listed[tensors[i].name];
    if (meta == nullptr) {
      meta = listing.mutable_meta()->add_tensor();
      meta->set_name(tensors[i].name);
      meta->set_type(static_cast<proto::DataType>(tensors[i].value.dtype()));
      to_proto(slices[i].whole, *meta->mutable_shape());
    }
    to_proto(slices[i], *meta->add_slice());
    by_key[slices[i].key(tensors[i].name)] = i;
  }

  AtomicFile output(file, while_waiting);
  TableWriter table(output);
  table.add("", serialize(listing));
  for (const auto& [key, i] : by_key) {
    const auto require_room = [&name = tensors[i].name](std::size_t bytes) {
      require(bytes < INT_MAX, "{} is over 2 GB, too large for a V1 checkpoint", name);
    };
    require_room(tensors[i].value.bytes());
    proto::SavedTensorSlices message;
    message.mutable_data()->set_name(tensors[i].name);
    to_proto(slices[i], *message.mutable_data()->mutable_slice());
    list_elements(tensors[i].value, *message.mutable_data()->mutable_data());
    require_room(message.ByteSizeLong());
    table.add(key, serialize(message));
  }
  table.finish();
  output.commit();
  // Readers would prefer an older V2 checkpoint of this name.
  if (unlink(index_path(file).c_str()) == 0) remove_data_files(file);
}

}  // namespace flowstone
