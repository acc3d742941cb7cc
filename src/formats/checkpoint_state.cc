#include "formats/checkpoint_state.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "formats/checkpoint.h"
#include "formats/messages.h"
#include "formats/table.h"

namespace flowstone {
namespace {

namespace fs = std::filesystem;

struct FirstError : google::protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (description.empty()) description = text("line {}: {}", line + 1, message);
  }

  std::string description;
};

}  // namespace

std::optional<CheckpointState> read_checkpoint_state(const fs::path& directory,
                                                     const std::string& name) {
  const fs::path path = directory / name;
  check_path(path);
  std::error_code error;
  if (!fs::is_regular_file(path, error) && error != std::errc::permission_denied) {
    return std::nullopt;
  }
  const InputFile file(path);
  std::string content = file.read_at(0, file.size());
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);  // from a Windows editor

  proto::CheckpointState message;
  FirstError problem;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&problem);
  if (!parser.MergeFromString(content, &message)) file.fail_as_damaged(problem.description);
  file.verify(!message.model_checkpoint_path().empty(), "it names no checkpoint");

  CheckpointState state{directory / message.model_checkpoint_path()};
  for (const std::string& each : message.all_model_checkpoint_paths()) {
    state.all.push_back(directory / each);
  }
  const auto& timestamps = message.all_model_checkpoint_timestamps();
  state.timestamps.assign(timestamps.begin(), timestamps.end());
  state.last_preserved_timestamp = message.last_preserved_timestamp();
  return state;
}

void write_checkpoint_state(const fs::path& file, const CheckpointState& state,
                            const WhileWaiting& while_waiting) {
  proto::CheckpointState message;
  message.set_model_checkpoint_path(state.latest);
  for (const std::string& each : state.all) message.add_all_model_checkpoint_paths(each);
  for (const double time : state.timestamps) message.add_all_model_checkpoint_timestamps(time);
  message.set_last_preserved_timestamp(state.last_preserved_timestamp);
  std::string content;
  google::protobuf::TextFormat::PrintToString(message, &content);
  write_atomically(file, content, while_waiting);
}

std::optional<std::string> latest_checkpoint(const fs::path& directory, const std::string& name) {
  const std::optional<CheckpointState> state = read_checkpoint_state(directory, name);
  if (!state) return std::nullopt;
  // A backslash may be Windows' separator or part of the name.
  for (const std::string& prefix :
       {state->latest, (directory / fs::path(state->latest).filename()).native(),
        (directory / state->latest.substr(state->latest.find_last_of("/\\") + 1)).native()}) {
    try {
      if (checkpoint_exists(prefix)) return prefix;
    } catch (const Error& error) {
      // The recorded path may lead through the home folder of whoever trained the model.
      if (error.code() != Code::kPermissionDenied) throw;
    }
  }
  return std::nullopt;
}

}  // namespace flowstone
