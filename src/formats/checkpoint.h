#pragma once

// A V2 checkpoint is `prefix.index`, a sorted table, and the files `prefix.data-N-of-M` that it
// points into. A V1 checkpoint is a table that holds the values itself, or several of those, named
// together as `name-?????-of-M`. No other character of a path is a pattern.

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/file.h"

namespace flowstone {

struct CheckpointEntry {
  DType dtype;
  Shape shape;
};

class StoredCheckpoint;

// Damage is a DataLoss error that names the file. Threads may share a reader.
class CheckpointReader {
 public:
  // NotFound if there is no such checkpoint.
  explicit CheckpointReader(const std::filesystem::path& prefix);

  // A variable that was saved in slices is listed once, with its whole shape.
  const std::map<std::string, CheckpointEntry>& entries() const;
  const CheckpointEntry& entry(const std::string& name) const;  // or NotFound

  // `slice` is empty, or the whole shape and a start,length for each axis: "4 2 0,2:-".
  Tensor read(const std::string& name, std::string_view slice = "") const;

 private:
  std::filesystem::path prefix_;
  std::shared_ptr<const StoredCheckpoint> stored_;
};

struct SavedTensor {
  std::string name;
  Tensor value;
  std::string slice;  // which part of `name` the value is, as for CheckpointReader::read
};

// Writes a V2 checkpoint, and its folder if need be. Wherever this fails or is killed, `prefix` is
// the old checkpoint or the new one.
void write_checkpoint(const std::filesystem::path& prefix, std::span<const SavedTensor> tensors,
                      const WhileWaiting& while_waiting = {});
void write_v1_checkpoint(const std::filesystem::path& file, std::span<const SavedTensor> tensors,
                         const WhileWaiting& while_waiting = {});

// Moves V2 checkpoints into one, as safely.
void merge_checkpoints(std::span<const std::string> parts, const std::filesystem::path& prefix,
                       const WhileWaiting& while_waiting = {});

// The index of a V2 checkpoint or the files of a V1 checkpoint. Empty if there is neither.
std::vector<std::filesystem::path> checkpoint_tables(const std::filesystem::path& prefix);
inline bool checkpoint_exists(const std::filesystem::path& prefix) {
  return !checkpoint_tables(prefix).empty();
}
void remove_checkpoint(const std::filesystem::path& prefix);

}  // namespace flowstone
