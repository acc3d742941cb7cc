#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/backend.h"
#include "backend/cuda/arguments.h"
#include "backend/cuda/cuda.h"
#include "core/device.h"
#include "core/function_ref.h"

struct CUfunc_st;
struct CUstream_st;

namespace flowstone::cuda {

// Loaded on one GPU, for as long as the process lasts.
using Kernel = CUfunc_st*;

// Of a grid, in blocks, or of a block, in threads.
struct Extent {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

// The text of kernels/<name>.cuh.
std::string_view kernel_text(std::string_view name);

// One card, with one stream. Work is queued, and goes to the stream in batches; a batch that has
// been seen before replays as a CUDA graph. Any thread may call anything.
class Gpu final : public Device {
 public:
  // `ordinal` is the driver's number for it.
  Gpu(int ordinal, GpuInfo info);
  ~Gpu() override;

  const GpuInfo& info() const { return info_; }

  void* allocate(std::size_t bytes) override;
  void deallocate(void* block, std::size_t bytes) noexcept override;
  void upload(const void* from, void* to, std::size_t bytes) override;
  void download(const void* from, void* to, std::size_t bytes) override;
  void copy(const void* from, void* to, std::size_t bytes) override;
  void fill(void* to, std::uint8_t byte, std::size_t bytes);

  // Compiles self-contained text, once, whose entry point is
  //   extern "C" __global__ void run(Arguments a)
  // for a struct of any name. A later call hashes the whole text, so keep the result.
  Kernel kernel(std::string_view source);
  // The same for `leading` followed by each of kernels/<file>.cuh. A later call hashes only
  // `leading` and the names, which is cheap enough for every launch.
  Kernel kernel(std::string_view leading, std::initializer_list<std::string_view> files);

  // An empty grid does nothing. Throws if the grid or the block is beyond CUDA's limits.
  void launch(Kernel kernel, Extent grid, Extent block, Arguments& arguments);

  // Queues a library call. `issue` puts work on stream(), and throws if that fails. It may run
  // later, on another thread, during a capture, twice or (in a replay) never. So it captures
  // addresses and descriptors by value, but no Tensor, and neither allocates, waits nor calls this
  // Gpu. Operands and workspaces are tensors on this GPU, which may be dropped once this returns.
  // A call of a new identity is issued at once, outside any capture, and its error comes from here.
  void call(const Identity& identity, std::function<void()> issue);
  // Runs `work` now, with the context current, outside any capture and with other threads kept
  // out: for handles, descriptors and the caches of them. It may call this Gpu.
  void with_context(FunctionRef<void()> work);
  // This GPU's one T, which is made as T(*this) within with_context and never destroyed.
  template <class T>
  T& state() {
    static const char key = 0;
    return *static_cast<T*>(state(&key, [](Gpu& gpu) -> void* { return new T(gpu); }));
  }
  CUstream_st* stream() const;

  // As Backend's.
  void submit();
  void wait();
  int unsettled_checks();
  std::optional<LateError> settle_checks();

  void count_detour();
  GpuCounters counters();
  void set_memory_limit(std::size_t bytes);

 private:
  struct Parts;
  class Turn;

  void* state(const void* key, void* (*make)(Gpu&));

  GpuInfo info_;
  std::unique_ptr<Parts> parts_;
};

// Computes a primitive on the CPU back end instead, and counts that:
//   Detour detour(gpu());
//   cpu_backend().softmax(detour.input(x), logarithm, detour.output(out));
//   detour.finish();
// Tensors may be anywhere. What is returned is on the host, and lasts as long as the detour.
class Detour {
 public:
  explicit Detour(Gpu& gpu);
  ~Detour();

  const Tensor& input(const Tensor& tensor);
  // Its elements are all to be written.
  Tensor& output(Tensor& tensor);
  // Its elements are read as well, or only some are written.
  Tensor& in_place(Tensor& tensor);
  View input(const View& view);
  View in_place(const View& view);
  // Takes the outputs to where they belong.
  void finish();

 private:
  struct Operand;

  Operand& add(Device* device, std::byte* address, Tensor host);
  View fetch(const View& view, bool written);

  std::vector<std::unique_ptr<Operand>> operands_;
};

}  // namespace flowstone::cuda
