#include "backend/cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/error.h"

namespace flowstone::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigestSize = 16;

std::string digest(std::string_view bytes) {
  return text("{:016x}", std::hash<std::string_view>()(bytes));
}

// Empty if there is none. The files are code that will be run, so nobody else may write there.
fs::path private_folder() {
  fs::path folder;
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache == '/') {
    folder = cache;
  } else if (const char* home = std::getenv("HOME"); home != nullptr && *home == '/') {
    folder = fs::path(home) / ".cache";
  } else {
    return {};
  }
  folder /= "flowstone/kernels";
  std::error_code seen_below;
  fs::create_directories(folder.parent_path(), seen_below);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  const bool is_private = stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
                          (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? folder : fs::path();
}

// A file holds this, the value, and the value's digest. With the whole key in it, two keys of one
// digest cannot be confused.
std::string header(const std::string& key) { return text("{}\n", key.size()) + key; }

}  // namespace

std::optional<std::string> read_cached(const std::string& key) {
  const fs::path folder = private_folder();
  if (folder.empty()) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(folder / digest(key), std::ios::binary).rdbuf();
  const std::string file = stream.str();
  const std::string start = header(key);
  if (file.size() < start.size() + kDigestSize || !file.starts_with(start)) return std::nullopt;
  std::string value = file.substr(start.size(), file.size() - start.size() - kDigestSize);
  if (!file.ends_with(digest(value))) return std::nullopt;
  return value;
}

void write_cached(const std::string& key, const std::string& value) {
  const fs::path folder = private_folder();
  if (folder.empty()) return;
  const std::string path = folder / digest(key);
  std::string draft = path + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const std::string file = header(key) + value + digest(value);
  const bool is_whole = write(descriptor, file.data(), file.size()) == std::ssize(file);
  if (close(descriptor) != 0 || !is_whole || std::rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

}  // namespace flowstone::cuda
