#include "formats/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "core/error.h"

namespace flowstone {
namespace {

[[maybe_unused]] constexpr ssize_t kLeastEarlyWrite = 1 << 18;
constexpr std::chrono::milliseconds kLockInterval{2};

Code code_of(int error_number) {
  switch (error_number) {
    case ENOENT:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOSPC:
      return Code::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
      return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG:
      return Code::kInvalidArgument;
    default:
      return Code::kUnknown;
  }
}

// Zero, or the errno. Some mounted drives cannot sync, which is no reason to refuse a save.
int sync_descriptor(int descriptor) {
  while (fsync(descriptor) != 0) {
    if (errno != EINTR) return errno == EINVAL || errno == ENOTSUP || errno == ENOSYS ? 0 : errno;
  }
  return 0;
}

}  // namespace

void check_path(const std::filesystem::path& path) {
  require(path.native().find('\0') == std::string::npos, "a path cannot hold a null character");
}

File open_file(const std::filesystem::path& path, const char* mode) {
  check_path(path);
  if (*mode == 'r' && path != "/dev/null") {
    // Not even Ctrl-C could end a wait for a pipe's writer, a terminal's user or /dev/zero's end.
    std::error_code has_no_status;
    const auto status = std::filesystem::status(path, has_no_status);
    require(!is_fifo(status), "cannot read {}: it is a pipe, not a file", path.native());
    require(!is_character_file(status), "cannot read {}: it is a terminal or a device, not a file",
            path.native());
  }
  File file(std::fopen(path.c_str(), mode));
  if (!file) fail_on_file("open", path, errno);
  return file;
}

void fail_on_file(std::string_view action, const std::filesystem::path& path, int error_number) {
  fail(code_of(error_number), "cannot {} {}: {}", action, path.native(),
       std::generic_category().message(error_number));
}

AtomicFile::AtomicFile(std::filesystem::path path, const WhileWaiting& while_waiting)
    : path_(std::move(path)), partial_(path_.native() + ".partial") {
  check_path(path_);
  while (true) {
    descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_on_file("write", path_, errno);
    // Some network file systems have no locks, which is no reason to refuse a lone writer.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(descriptor_);
      if (while_waiting) while_waiting();
      std::this_thread::sleep_for(kLockInterval);
      continue;
    }
    if (is_in_place()) {
      if (lseek(descriptor_, 0, SEEK_END) <= 0) return;
      // A leftover may be linked to a file in use, so it is not truncated.
      if (unlink(partial_.c_str()) != 0) {
        const int error_number = errno;
        close(descriptor_);
        fail_on_file("remove", partial_, error_number);
      }
    }
    close(descriptor_);
  }
}

AtomicFile::~AtomicFile() {
  if (is_in_place()) unlink(partial_.c_str());
  flock(descriptor_, LOCK_UN);  // closing would not do if the process has forked
  close(descriptor_);
}

bool AtomicFile::is_in_place() const {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor_, &opened) == 0 && stat(partial_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

void AtomicFile::write_at(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("write", path_, errno);
#ifdef SYNC_FILE_RANGE_WRITE
    // The disk starts on this piece while the next is written, so flushed() waits for less.
    if (count >= kLeastEarlyWrite) {
      sync_file_range(descriptor_, static_cast<off_t>(offset), count, SYNC_FILE_RANGE_WRITE);
    }
#endif
    bytes.remove_prefix(count);
    offset += count;
  }
}

const std::filesystem::path& AtomicFile::flushed() const {
  if (const int error_number = sync_descriptor(descriptor_)) {
    fail_on_file("write", path_, error_number);
  }
  // Some network file systems report a full disk only when a descriptor is closed.
  const int copy = dup(descriptor_);
  if (copy < 0 || close(copy) != 0) fail_on_file("write", path_, errno);
  return partial_;
}

void AtomicFile::commit() { rename_file(flushed(), path_); }

void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      const WhileWaiting& while_waiting) {
  AtomicFile file(path, while_waiting);
  file.write_at(0, bytes);
  file.commit();
}

void rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  check_path(from);
  check_path(to);
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    fail_on_file(text("rename {} to", from.native()), to, errno);
  }
  sync_path(to.parent_path());
}

void sync_path(const std::filesystem::path& path) {
  check_path(path);
  const int descriptor = open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 && errno == EACCES) return;  // a folder may be writable but not readable
  const int error_number = descriptor < 0 ? errno : sync_descriptor(descriptor);
  if (descriptor >= 0) close(descriptor);
  if (error_number != 0) fail_on_file("write", path, error_number);
}

}  // namespace flowstone
