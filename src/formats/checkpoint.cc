#include "formats/checkpoint.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "formats/stored_checkpoint.h"

namespace flowstone {
namespace {

namespace fs = std::filesystem;

// The files whose path is `stem` followed by something that matches the pattern `ending`.
std::vector<fs::path> files_named(const fs::path& stem, const std::string& ending) {
  const std::string base = stem.filename();
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator file(stem.has_parent_path() ? stem.parent_path() : ".", error), end;
       file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    if (name.starts_with(base) && fnmatch(ending.c_str(), name.c_str() + base.size(), 0) == 0) {
      found.emplace_back(stem.native() + name.substr(base.size()));
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

bool is_file(const fs::path& path) {
  std::error_code error;
  const bool answer = fs::is_regular_file(path, error);
  // Saying "no checkpoint" would make a program start afresh.
  if (error == std::errc::permission_denied) fail_on_file("open", path, error.value());
  return answer;
}

std::vector<fs::path> v1_files(const fs::path& prefix) {
  if (is_file(prefix)) return {prefix};
  const std::size_t at = prefix.native().rfind(R"(-?????-of-)");
  if (at == std::string::npos) return {};
  return files_named(prefix.native().substr(0, at), prefix.native().substr(at));
}

void remove_file(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_on_file("remove", path, errno);
}

bool starts_before(const TensorSlice& a, const TensorSlice& b) {
  return std::lexicographical_compare(a.starts.begin(), a.starts.end(), b.starts.begin(),
                                      b.starts.end());
}

}  // namespace

fs::path index_path(const fs::path& prefix) { return prefix.native() + ".index"; }

fs::path data_path(const fs::path& prefix, int shard, int shards) {
  return text("{}.data-{:05}-of-{:05}", prefix.native(), shard, shards);
}

void remove_data_files(const fs::path& prefix, int kept_shards) {
  const std::string number = "[0-9][0-9][0-9][0-9][0-9]";
  for (const fs::path& file : files_named(prefix, text(".data-{0}-of-{0}", number))) {
    if (!file.native().ends_with(text("{:05}", kept_shards))) remove_file(file);
  }
}

std::vector<fs::path> checkpoint_tables(const fs::path& prefix) {
  check_path(prefix);
  if (is_file(index_path(prefix))) return {index_path(prefix)};
  return v1_files(prefix);
}

void remove_checkpoint(const fs::path& prefix) {
  for (const fs::path& table : checkpoint_tables(prefix)) remove_file(table);
  remove_data_files(prefix);
}

std::vector<TensorSlice> checked_slices(std::span<const SavedTensor> tensors) {
  std::vector<TensorSlice> slices;
  std::map<std::string_view, std::vector<std::size_t>> namesakes;
  for (const SavedTensor& tensor : tensors) {
    const DType dtype = tensor.value.dtype();
    require(!tensor.name.empty() && tensor.name[0] != '\0', "a saved tensor needs a name");
    if (!is_plain(dtype) && dtype != DType::kString) {
      fail(Code::kUnimplemented, "cannot save {}, which is a {} tensor", tensor.name, dtype);
    }
    const TensorSlice slice = tensor.slice.empty() ? TensorSlice::all_of(tensor.value.shape())
                                                   : TensorSlice::parse(tensor.slice);
    require(slice.shape() == tensor.value.shape(), "the slice '{}' of {} cannot have the shape {}",
            tensor.slice, tensor.name, tensor.value.shape());
    namesakes[tensor.name].push_back(slices.size());
    slices.push_back(slice);
  }
  for (const auto& [name, positions] : namesakes) {
    if (positions.size() == 1) continue;
    std::vector<const TensorSlice*> parts;
    std::set<std::string> keys;
    bool are_alike = true;
    for (const std::size_t at : positions) {
      are_alike &= !tensors[at].slice.empty() && keys.insert(slices[at].key("")).second &&
                   tensors[at].value.dtype() == tensors[positions[0]].value.dtype() &&
                   slices[at].whole == slices[positions[0]].whole;
      parts.push_back(&slices[at]);
    }
    require(are_alike && !any_overlap(parts),
            "two tensors are saved as {}, and are not separate slices of one", name);
  }
  return slices;
}

CheckpointReader::CheckpointReader(const fs::path& prefix) : prefix_(prefix) {
  const std::vector<fs::path> tables = checkpoint_tables(prefix);
  if (tables.empty()) {
    fail(Code::kNotFound, "there is no checkpoint {0}: neither {0}.index nor such a file exists",
         prefix.native());
  }
  const std::shared_ptr<StoredCheckpoint> stored =
      tables[0] == index_path(prefix) ? open_v2_checkpoint(prefix) : open_v1_checkpoint(tables);
  for (auto& [name, slices] : stored->slices) {
    std::stable_sort(slices.begin(), slices.end(), starts_before);
  }
  stored_ = stored;
}

const std::map<std::string, CheckpointEntry>& CheckpointReader::entries() const {
  return stored_->entries;
}

const CheckpointEntry& CheckpointReader::entry(const std::string& name) const {
  const auto found = entries().find(name);
  if (found == entries().end()) {
    fail(Code::kNotFound, "Key {} not found in checkpoint {}", name, prefix_.native());
  }
  return found->second;
}

Tensor CheckpointReader::read(const std::string& name, std::string_view slice) const {
  const CheckpointEntry& whole = entry(name);
  if (!is_plain(whole.dtype) && whole.dtype != DType::kString) {
    fail(Code::kUnimplemented, "cannot read {}, which is a {} tensor", name, whole.dtype);
  }
  const TensorSlice wanted =
      slice.empty() ? TensorSlice::all_of(whole.shape) : TensorSlice::parse(slice);
  require(wanted.whole == whole.shape, "{} has the shape {} in checkpoint {}, not {}", name,
          whole.shape, prefix_.native(), wanted.whole);

  const std::vector<TensorSlice>& all = stored_->slices.at(name);
  for (auto [same, end] = std::equal_range(all.begin(), all.end(), wanted, starts_before);
       same != end; ++same) {
    if (same->shape() == wanted.shape()) return stored_->read(name, *same);
  }
  std::vector<const TensorSlice*> needed;
  for (const TensorSlice& stored : all) {
    if (intersection(stored, wanted).shape().size() > 0) needed.push_back(&stored);
  }
  if (any_overlap(needed)) {
    fail(Code::kDataLoss, "the slices of {} overlap in checkpoint {}", name, prefix_.native());
  }
  int64_t missing = wanted.shape().size();
  for (const TensorSlice* stored : needed) missing -= intersection(*stored, wanted).shape().size();
  if (missing != 0) {
    fail(Code::kNotFound, "checkpoint {} lacks {} elements of {}", prefix_.native(), missing, name);
  }
  Tensor result(whole.dtype, wanted.shape());
  for (const TensorSlice* stored : needed) {
    copy_intersection(*stored, stored_->read(name, *stored), wanted, result);
  }
  return result;
}

}  // namespace flowstone
