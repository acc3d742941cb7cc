#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

namespace flowstone {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// The system would cut a path at a null character, and so reach another file.
void check_path(const std::filesystem::path& path);

// `mode` is fopen's. Pipes and character devices, but for /dev/null, cannot be read.
File open_file(const std::filesystem::path& path, const char* mode);

// Throws "cannot <action> <path>: <reason>", with the code that suits this errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path,
                               int error_number);

// Called again and again while another writer has the turn. It may throw to end the wait.
using WhileWaiting = std::function<void()>;

// A file that takes the place of `path` on commit(), and otherwise leaves no trace. Until then it
// is `path.partial`, so the next writer reuses what a killed one left. Writers of one path take
// turns.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path, const WhileWaiting& while_waiting = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Threads may write different ranges at once.
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  // Where the bytes are, once they are on the disk and all errors of writing have been raised.
  const std::filesystem::path& flushed() const;
  void commit();

 private:
  bool is_in_place() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
};

void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      const WhileWaiting& while_waiting = {});

// The new name is on the disk when this returns, so a power cut keeps renames in their order.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

// Waits until a file's bytes, or a folder's names, are on the disk.
void sync_path(const std::filesystem::path& path);

}  // namespace flowstone
