#include "formats/file.h"

#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace flowstone {
namespace {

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

}  // namespace

void check_path(const std::filesystem::path& path) {
  require(path.native().find('\0') == std::string::npos, "a path cannot hold a null character");
}

File open_file(const std::filesystem::path& path, const char* mode) {
  check_path(path);
  File file(std::fopen(path.c_str(), mode));
  if (!file) fail_on_file("open", path, errno);
  return file;
}

void fail_on_file(std::string_view action, const std::filesystem::path& path, int error_number) {
  fail(code_of(error_number), "cannot {} {}: {}", action, path.native(),
       std::generic_category().message(error_number));
}

}  // namespace flowstone
