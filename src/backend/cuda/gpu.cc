#include "backend/cuda/gpu.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "backend/cuda/checks.h"
#include "backend/cuda/compiler.h"
#include "backend/cuda/queue.h"

namespace flowstone::cuda {
namespace {

constexpr std::size_t kLargestArguments = 4096;

// Makes a context current, and then gives the thread back the one that other libraries left it.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) {
    check(driver().cuCtxPushCurrent(context), "cuCtxPushCurrent");
  }
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    // It fails only with a broken driver, which the next push reports.
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
};

Batch::Sizes sizes_within(Extent extent, Extent most, const char* what) {
  if (std::min({extent.x, extent.y, extent.z}) < 1 || extent.x > most.x || extent.y > most.y ||
      extent.z > most.z) {
    fail(Code::kInternal, "a {} of {} x {} x {} is beyond CUDA's limits", what, extent.x, extent.y,
         extent.z);
  }
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y),
          static_cast<unsigned>(extent.z)};
}

}  // namespace

struct Gpu::Parts {
  Parts(CUcontext context, int architecture) : context(context), architecture(architecture) {}

  // The kernel of this key, which is compiled from `source` the first time.
  Kernel kernel(const std::string& key, FunctionRef<std::string()> source);

  CUcontext context;
  int architecture;
  Pool pool;
  std::atomic<int64_t> detours = 0;

  std::mutex kernels_mutex;
  std::unordered_map<std::string, Kernel> kernels;

  std::recursive_mutex mutex;  // for the rest
  Queue queue{pool};
  std::unordered_map<const void*, void*> states;
  GpuCounters counters;
};

// A thread's sole use of the GPU.
class Gpu::Turn {
 public:
  explicit Turn(Parts& parts) : lock_(usable(parts).mutex), current_(parts.context) {}

 private:
  // The lock may belong to a thread that a forked child does not have.
  static Parts& usable(Parts& parts) {
    refuse_forked_child();
    return parts;
  }

  std::lock_guard<std::recursive_mutex> lock_;
  CurrentContext current_;
};

Kernel Gpu::Parts::kernel(const std::string& key, FunctionRef<std::string()> source) {
  refuse_forked_child();
  {
    const std::lock_guard lock(kernels_mutex);
    if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  }
  const Cubin cubin = compile_kernel(source(), architecture);  // while other threads go on
  const Turn turn(*this);
  if (!cubin.was_cached) ++counters.compilations;
  const std::lock_guard lock(kernels_mutex);
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  CUmodule module = nullptr;
  Kernel loaded = nullptr;
  queue.with_memory(
      [&] { check(driver().cuModuleLoadData(&module, cubin.image.data()), "loading a kernel"); });
  queue.with_memory(
      [&] { check(driver().cuModuleGetFunction(&loaded, module, "run"), "loading a kernel"); });
  return kernels[key] = loaded;
}

Gpu::Gpu(int ordinal, GpuInfo info) : info_(std::move(info)) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "cuDeviceGet");
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "starting the GPU");
  const CurrentContext current(context);
  parts_ = std::make_unique<Parts>(context, architecture_for(info_));
}

Gpu::~Gpu() = default;

void* Gpu::allocate(std::size_t bytes) {
  refuse_forked_child();
  void* block = parts_->pool.reuse(bytes);
  if (block != nullptr) return block;
  const Turn turn(*parts_);
  parts_->queue.with_memory([&] { block = parts_->pool.grow(bytes); });
  return block;
}

void Gpu::deallocate(void* block, std::size_t bytes) noexcept {
  if (!is_forked_child()) parts_->pool.put_back(block, bytes);
}

void Gpu::upload(const void* from, void* to, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*parts_);
  parts_->queue.upload(from, device_pointer(to), bytes);
  ++parts_->counters.uploads;
}

void Gpu::download(const void* from, void* to, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*parts_);
  parts_->queue.download(device_pointer(from), to, bytes);
  ++parts_->counters.downloads;
}

void Gpu::copy(const void* from, void* to, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*parts_);
  parts_->queue.add(0, [&](Batch& batch, Staging&) {
    batch.add_copy(device_pointer(from), device_pointer(to), bytes);
  });
}

void Gpu::fill(void* to, std::uint8_t byte, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*parts_);
  parts_->queue.add(
      0, [&](Batch& batch, Staging&) { batch.add_fill(device_pointer(to), byte, bytes); });
}

Kernel Gpu::kernel(std::string_view source) { return kernel(source, {}); }

Kernel Gpu::kernel(std::string_view leading, std::initializer_list<std::string_view> files) {
  std::string key(leading);
  for (const std::string_view file : files) (key += '\0') += file;
  return parts_->kernel(key, [&] {
    std::string source(leading);
    for (const std::string_view file : files) (source += '\n') += kernel_text(file);
    return source;
  });
}

void Gpu::launch(Kernel kernel, Extent grid, Extent block, Arguments& arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  const Batch::Sizes blocks = sizes_within(grid, {INT32_MAX, 65535, 65535}, "grid");
  const Batch::Sizes threads = sizes_within(block, {1024, 1024, 64}, "block");
  std::string& fields = arguments.fields_;
  if (fields.size() > kLargestArguments) {
    fail(Code::kInternal, "a kernel cannot take {} bytes of arguments", fields.size());
  }
  const auto point = [&](std::size_t field, CUdeviceptr address) {
    std::memcpy(&fields[field], &address, sizeof address);
  };
  Checks* checks = arguments.complain_ ? &Checks::of_this_thread(*this) : nullptr;
  if (checks != nullptr) point(arguments.check_field_, device_pointer(checks->next_word()));

  // Whether the driver accepts a launch depends on the kernel and the size of its blocks.
  const std::size_t hash =
      reinterpret_cast<std::uintptr_t>(kernel) * 1031 + block.x * block.y * block.z;
  const std::string& staged = arguments.staged_;
  const Turn turn(*parts_);
  parts_->queue.add_fallible(hash, staged.size(), [&](Batch& batch, Staging& staging) {
    const CUdeviceptr start = staged.empty() ? 0 : staging.add(staged.data(), staged.size());
    for (const auto& place : arguments.staged_fields_) point(place.field, start + place.offset);
    batch.add_launch(kernel, blocks, threads, fields);
  });
  ++parts_->counters.launches;
  if (checks != nullptr) checks->add(std::move(arguments.complain_));
}

void Gpu::call(const Identity& identity, std::function<void()> issue) {
  const Turn turn(*parts_);
  parts_->queue.add_fallible(
      std::hash<std::string>()(identity.bytes()), 0,
      [&](Batch& batch, Staging&) { batch.add_call(identity.bytes(), std::move(issue)); });
  ++parts_->counters.launches;
}

void Gpu::with_context(FunctionRef<void()> work) {
  const Turn turn(*parts_);
  work();
}

void* Gpu::state(const void* key, void* (*make)(Gpu&)) {
  const Turn turn(*parts_);
  void*& made = parts_->states[key];
  if (made == nullptr) parts_->queue.with_memory([&] { made = make(*this); });
  return made;
}

CUstream_st* Gpu::stream() const { return parts_->queue.stream(); }

void Gpu::submit() {
  const Turn turn(*parts_);
  parts_->queue.flush();
}

void Gpu::wait() {
  const Turn turn(*parts_);
  parts_->queue.wait();
}

int Gpu::unsettled_checks() { return Checks::of_this_thread(*this).count(); }

std::optional<LateError> Gpu::settle_checks() { return Checks::of_this_thread(*this).settle(); }

void Gpu::count_detour() { ++parts_->detours; }

GpuCounters Gpu::counters() {
  const Turn turn(*parts_);
  GpuCounters counters = parts_->counters;
  counters.detours = parts_->detours;
  parts_->queue.report(counters);
  parts_->pool.report(counters);
  return counters;
}

void Gpu::set_memory_limit(std::size_t bytes) { parts_->pool.set_limit(bytes); }

}  // namespace flowstone::cuda
