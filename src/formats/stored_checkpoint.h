#pragma once

// What the two checkpoint formats have in common.

#include "formats/checkpoint.h"
#include "formats/table.h"
#include "formats/tensor_slice.h"

namespace flowstone {

namespace proto {
class TensorShapeProto;
class TensorSliceProto;
}  // namespace proto

class StoredCheckpoint {
 public:
  virtual ~StoredCheckpoint() = default;

  // `slice` is one of slices.at(name).
  virtual Tensor read(const std::string& name, const TensorSlice& slice) const = 0;

  std::map<std::string, CheckpointEntry> entries;
  std::map<std::string, std::vector<TensorSlice>> slices;
};

std::shared_ptr<StoredCheckpoint> open_v2_checkpoint(const std::filesystem::path& prefix);
std::shared_ptr<StoredCheckpoint> open_v1_checkpoint(std::span<const std::filesystem::path> files);

std::filesystem::path index_path(const std::filesystem::path& prefix);
std::filesystem::path data_path(const std::filesystem::path& prefix, int shard, int shards);
// All but those of a checkpoint with `kept_shards` shards.
void remove_data_files(const std::filesystem::path& prefix, int kept_shards = 0);

// These two check what `file` says.
CheckpointEntry to_entry(int dtype, const proto::TensorShapeProto& shape, const InputFile& file);
TensorSlice to_slice(const Shape& whole, const proto::TensorSliceProto& message,
                     const InputFile& file);
void to_proto(const TensorSlice& slice, proto::TensorSliceProto& message);

// The slice that each tensor fills. Refuses what could not be read back.
std::vector<TensorSlice> checked_slices(std::span<const SavedTensor> tensors);

}  // namespace flowstone
