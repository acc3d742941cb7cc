#pragma once

// The text file that lists a folder's checkpoints.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/file.h"

namespace flowstone {

struct CheckpointState {
  std::string latest;
  std::vector<std::string> all;
  std::vector<double> timestamps;
  double last_preserved_timestamp = 0;
};

// Relative paths come back joined to `directory`. Nothing if there is no such file.
std::optional<CheckpointState> read_checkpoint_state(const std::filesystem::path& directory,
                                                     const std::string& name = "checkpoint");
// Stores the paths as they are.
void write_checkpoint_state(const std::filesystem::path& file, const CheckpointState& state,
                            const WhileWaiting& while_waiting = {});

// The prefix that the state file names or, if that is gone, the same base name in `directory`.
std::optional<std::string> latest_checkpoint(const std::filesystem::path& directory,
                                             const std::string& name = "checkpoint");

}  // namespace flowstone
