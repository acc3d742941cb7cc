#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace flowstone {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// The system would cut a path at a null character, and so reach another file.
void check_path(const std::filesystem::path& path);

// `mode` is fopen's.
File open_file(const std::filesystem::path& path, const char* mode);

// Throws "cannot <action> <path>: <reason>", with the code that suits this errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path,
                               int error_number);

}  // namespace flowstone
