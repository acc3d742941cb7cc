// libFuzzer's entry points. FUZZ_TARGET says what is fuzzed.

#include <google/protobuf/stubs/logging.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <new>

#include "formats/file.h"
#include "fuzz.h"

namespace flowstone::fuzz {
namespace {

struct Target {
  void (*run)(std::string_view input);
  void (*mutate)(std::string& input, Dice& dice) = nullptr;  // null leaves it to libFuzzer
};

const Target& target() {
  static const std::map<std::string_view, Target> targets = {
      {"table", {read_table}},
      {"checkpoint", {read_checkpoint, mutate_checkpoint}},
      {"records", {read_records}},
      {"example", {run_parsers}},
      {"csv", {run_parsers}},
      {"wav", {run_parsers}},
      {"graph", {run_graph, mutate_graph}},
  };
  static const char* const name = std::getenv("FUZZ_TARGET");
  static const Target& chosen = targets.at(name != nullptr ? name : "graph");
  return chosen;
}

// The engine meets a small machine, so that large requests fail instead of taking long.
constexpr std::size_t kLargestTensor = std::size_t{1} << 20;
constexpr std::size_t kAllTensors = std::size_t{64} << 20;
constexpr std::size_t kLargestObject = std::size_t{32} << 20;
std::atomic<std::size_t> tensor_bytes = 0;
std::atomic<bool> is_running = false;

void check_object(std::size_t bytes) {
  if (is_running && bytes > kLargestObject) throw std::bad_alloc();
}

}  // namespace

void* capped_allocate(std::size_t bytes) asm("__wrap__ZN9flowstone8allocateEm");
void capped_deallocate(void* block, std::size_t bytes) asm("__wrap__ZN9flowstone10deallocateEPvm");
void* capped_new(std::size_t bytes) asm("__wrap__Znwm");
void* capped_new_array(std::size_t bytes) asm("__wrap__Znam");
void* real_new(std::size_t bytes) asm("__real__Znwm");
void* real_new_array(std::size_t bytes) asm("__real__Znam");
File confined_open(const std::filesystem::path& path, const char* mode) asm(
    "__wrap__ZN9flowstone9open_fileERKNSt10filesystem7__cxx114pathEPKc");
File real_open(const std::filesystem::path& path, const char* mode) asm(
    "__real__ZN9flowstone9open_fileERKNSt10filesystem7__cxx114pathEPKc");

File confined_open(const std::filesystem::path& path, const char* mode) {
  require(!path.has_parent_path(), "the fuzzer keeps to its working folder");
  return real_open(path, mode);
}

void* capped_allocate(std::size_t bytes) {
  void* block = nullptr;
  if (bytes > kLargestTensor || tensor_bytes + bytes > kAllTensors ||
      posix_memalign(&block, bytes < 1024 ? 16 : 64, bytes) != 0) {
    fail(Code::kResourceExhausted, "out of memory for {} bytes", bytes);
  }
  tensor_bytes += bytes;
  return block;
}

void capped_deallocate(void* block, std::size_t bytes) {
  tensor_bytes -= bytes;
  std::free(block);
}

void* capped_new(std::size_t bytes) {
  check_object(bytes);
  return real_new(bytes);
}

void* capped_new_array(std::size_t bytes) {
  check_object(bytes);
  return real_new_array(bytes);
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const google::protobuf::LogSilencer silencer;
  is_running = true;
  succeeds([&] { target().run({data, size}); });
  is_running = false;
  return 0;
}

extern "C" [[gnu::visibility("default")]] std::size_t LLVMFuzzerCustomMutator(char* data,
                                                                              std::size_t size,
                                                                              std::size_t room,
                                                                              unsigned seed) {
  Dice dice(seed);
  if (target().mutate == nullptr || dice.one_in(50)) return LLVMFuzzerMutate(data, size, room);
  std::string input(data, size);
  target().mutate(input, dice);
  return input.size() <= room ? input.copy(data, room) : size;
}
// NOLINTEND(readability-identifier-naming)

void mutate_bytes(std::string& bytes, Dice& dice) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 1 + dice.below(16));
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
}

}  // namespace flowstone::fuzz
