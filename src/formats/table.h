#pragma once

// A table file holds values by sorted key: blocks of entries, each followed by its compression
// and checksum, then a block that lists those blocks, then a footer that points to the list.

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/function_ref.h"
#include "formats/file.h"

namespace flowstone {

// Threads may read at once.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  std::uint64_t size() const { return size_; }
  // Whether the path has come to name another file since it was opened.
  bool is_replaced() const;

  void check_range(std::uint64_t offset, std::uint64_t count) const;
  void read_at(std::uint64_t offset, std::uint64_t count, char* into) const;
  std::string read_at(std::uint64_t offset, std::uint64_t count) const;

  // Throws a DataLoss error that names the file unless `condition` holds.
  template <class... Args>
  void verify(bool condition, std::string_view problem, const Args&... args) const {
    if (!condition) fail_as_damaged(text(problem, args...));
  }
  [[noreturn]] void fail_as_damaged(std::string_view problem) const;

 private:
  std::filesystem::path path_;
  File file_;
  std::uint64_t size_ = 0;
  std::uint64_t inode_ = 0;
};

void append_varint(std::string& bytes, std::uint64_t value);
// Takes the number off the front of `bytes`, which came from `file`.
std::uint64_t take_varint(std::string_view& bytes, const InputFile& file);

class TableReader {
 public:
  using Visitor = FunctionRef<void(const std::string& key, std::string_view value)>;

  explicit TableReader(const std::filesystem::path& path);

  const InputFile& file() const { return file_; }
  void for_each(Visitor visit) const;
  std::optional<std::string> find(const std::string& key) const;

 private:
  struct Block {
    std::string limit;  // no key in the block is greater
    std::uint64_t offset;
    std::uint64_t size;
  };

  std::string contents_of(const Block& block) const;
  void visit_block(const Block& block, Visitor visit) const;

  InputFile file_;
  std::vector<Block> blocks_;
};

class TableWriter {
 public:
  explicit TableWriter(const AtomicFile& file) : file_(file) {}

  void add(const std::string& key, std::string_view value);  // in the order of the keys
  void finish();

 private:
  struct Block {
    std::string entries;
    std::vector<std::uint32_t> starts;

    void add(std::string_view key, std::string_view value);
  };

  std::string write(Block& block);  // gives its encoded offset and size

  const AtomicFile& file_;
  std::uint64_t offset_ = 0;
  Block values_;
  Block index_;
  std::string last_key_;
};

}  // namespace flowstone
