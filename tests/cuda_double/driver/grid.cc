// Runs the threads of a launch one after another, in a scrambled order. A thread that must wait
// for others keeps its fiber, and the next thread starts on a new one.

// The fortified longjmp refuses to change stacks, and swapcontext costs a system call.
#undef _FORTIFY_SOURCE
#include "driver/grid.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>

#include "core/denormals.h"
#include "driver/driver.h"

extern "C" {
cuda_double::Index threadIdx, blockIdx, blockDim, gridDim;
}

namespace cuda_double {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kWarp = 32;
// Not a power of two, or the tops of all stacks would share a few cache lines.
constexpr std::size_t kStackBytes = (64 << 10) + 192;

enum class State { kNew, kRunning, kAtBarrier, kAtShuffle, kDone };

struct Thread {
  Index index;
  State state;
  int line;
  unsigned source;
  unsigned long offered;
  unsigned long received;
  jmp_buf resume;
};

struct Machine {
  char* const stacks =
      static_cast<char*>(mmap(nullptr, kMaxThreads* kStackBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  jmp_buf fibers[kMaxThreads];
  unsigned fibers_made = 0;
  jmp_buf scheduler;

  const Entry* entry = nullptr;
  alignas(256) char argument[4096];
  Thread threads[kMaxThreads];
  unsigned size = 0;
  std::vector<unsigned> order;
  unsigned started = 0;
  unsigned current = 0;
  std::minstd_rand random;
  std::optional<Fault> fault;
};

Machine& machine = *new Machine;

void enter(unsigned thread) {
  machine.current = thread;
  machine.threads[thread].state = State::kRunning;
  threadIdx = machine.threads[thread].index;
}

[[noreturn]] void leave() { _longjmp(machine.scheduler, 1); }

[[gnu::noinline]] void switch_to(jmp_buf place) {
  if (_setjmp(machine.scheduler) == 0) _longjmp(place, 1);
  if (machine.fault) throw Fault(*machine.fault);
}

void fiber_main() {
  if (_setjmp(machine.fibers[machine.fibers_made++]) == 0) leave();
  while (machine.started < machine.size) {
    enter(machine.order[machine.started++]);
    machine.entry->run(machine.argument);
    machine.threads[machine.current].state = State::kDone;
  }
  leave();
}

[[gnu::noinline]] void make_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = machine.stacks + machine.fibers_made * kStackBytes;
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fiber_main, 0);
  if (_setjmp(machine.scheduler) == 0) setcontext(&context);
}

void wait_in(State state, int line) {
  Thread& thread = machine.threads[machine.current];
  thread.state = state;
  thread.line = line;
  if (_setjmp(thread.resume) == 0) leave();
}

[[noreturn]] void fail(const char* cause, CUresult status = CUDA_ERROR_LAUNCH_FAILED) {
  machine.fault.emplace(status, cause);
  leave();
}

void resume(unsigned thread) {
  enter(thread);
  switch_to(machine.threads[thread].resume);
}

bool all_wait_with(const Thread& one, unsigned first, unsigned count) {
  return first + count <= machine.size &&
         std::all_of(machine.threads + first, machine.threads + first + count,
                     [&](const Thread& t) { return t.state == one.state && t.line == one.line; });
}

// Takes the warp as far as it can go alone, so that warps drift apart as they do on a card.
void finish_shuffles(unsigned thread) {
  const unsigned first = thread / kWarp * kWarp;
  while (machine.threads[thread].state == State::kAtShuffle) {
    require(all_wait_with(machine.threads[thread], first, kWarp),
            "not all 32 threads of the warp reach this shuffle", CUDA_ERROR_LAUNCH_FAILED);
    Thread* warp = machine.threads + first;
    for (unsigned lane = 0; lane < kWarp; ++lane)
      warp[lane].received = warp[warp[lane].source].offered;
    const unsigned scramble = machine.random() % kWarp;
    for (unsigned lane = 0; lane < kWarp; ++lane) resume(first + (lane ^ scramble));
  }
}

void run_block() {
  const Entry& entry = *machine.entry;
  std::memset(entry.shared, 0xFF, entry.end - entry.shared);
  machine.started = 0;
  for (unsigned fiber = 0; machine.started < machine.size; ++fiber) {
    if (fiber == machine.fibers_made) make_fiber();
    switch_to(machine.fibers[fiber]);
  }
  while (true) {
    for (const unsigned thread : machine.order) finish_shuffles(thread);
    const Thread* waiting = std::find_if(machine.threads, machine.threads + machine.size,
                                         [](const Thread& t) { return t.state != State::kDone; });
    if (waiting == machine.threads + machine.size) return;
    if (waiting->state == State::kAtShuffle) continue;
    require(all_wait_with(*waiting, 0, machine.size),
            "not all threads of the block reach this __syncthreads", CUDA_ERROR_LAUNCH_FAILED);
    std::reverse(machine.order.begin(), machine.order.end());
    for (const unsigned thread : machine.order) resume(thread);
  }
}

Index index_in(Index shape, std::uint64_t position) {
  return {static_cast<unsigned>(position % shape.x),
          static_cast<unsigned>(position / shape.x % shape.y),
          static_cast<unsigned>(position / shape.x / shape.y)};
}

bool within(const void* address, const char* start, std::size_t bytes) {
  return static_cast<std::size_t>(static_cast<const char*>(address) - start) < bytes;
}

void check_access(const void* address, std::size_t bytes) {
  const Entry& entry = *machine.entry;
  if (within(address, machine.stacks, kMaxThreads * kStackBytes) ||
      within(address, machine.argument, entry.argument_bytes) ||
      within(address, entry.start, entry.end - entry.start) ||
      (!is_device_address(address) && is_pinned(address, bytes))) {
    return;
  }
  try {
    translate(address, bytes, 1);
    return;
  } catch (const Fault& fault) {
    machine.fault = fault;
  }
  leave();
}

template <class Bits, class T>
T flip_last_bit(T x) {
  const auto bits = std::bit_cast<Bits>(x);
  return (bits & 0xFFE) == 0 ? x : std::bit_cast<T>(bits ^ 1U);
}

}  // namespace

float blur(float x) { return flip_last_bit<std::uint32_t>(x); }
double blur(double x) { return flip_last_bit<std::uint64_t>(x); }

void run_grid(const Launch& launch) {
  const flowstone::DenormalMode mode(launch.flushes_denormals);
  machine.entry = launch.entry;
  machine.fault.reset();
  launch.argument.copy(machine.argument, sizeof machine.argument);
  gridDim = launch.grid;
  blockDim = launch.block;
  machine.size = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < machine.size; ++i) machine.threads[i].index = index_in(blockDim, i);
  machine.order.resize(machine.size);
  std::iota(machine.order.begin(), machine.order.end(), 0);
  std::shuffle(machine.order.begin(), machine.order.end(), machine.random);

  const std::uint64_t blocks = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  std::uint64_t position = machine.random();
  std::uint64_t stride = machine.random();
  while (std::gcd(stride, blocks) != 1) ++stride;
  try {
    for (std::uint64_t i = 0; i < blocks; ++i) {
      position = (position + stride) % blocks;
      blockIdx = index_in(gridDim, position);
      run_block();
    }
  } catch (const Fault& fault) {
    throw Fault(fault.status, "block " + std::to_string(position) + ", thread " +
                                  std::to_string(machine.current) + ": " + fault.what());
  }
}

void synchronize_block(int line) { wait_in(State::kAtBarrier, line); }

unsigned long shuffle(Shuffle kind, unsigned mask, unsigned long bits, int operand, int width,
                      int line) {
  if (mask != ~0U) fail("the double knows only shuffles with the full mask");
  if (width < 1 || width > 32 || (width & (width - 1)) != 0) fail("a shuffle has a bad width");
  const int lane = static_cast<int>(machine.current % kWarp);
  const int first = lane / width * width;
  if (kind != Shuffle::kIndex && (operand < 0 || operand > 31)) fail("a shuffle reaches too far");
  int source = first + (operand & (width - 1));
  if (kind == Shuffle::kUp) source = lane - operand < first ? lane : lane - operand;
  if (kind == Shuffle::kDown) source = lane + operand;
  if (kind == Shuffle::kXor) source = lane ^ operand;
  Thread& thread = machine.threads[machine.current];
  thread.source = source < first + width ? source : lane;
  thread.offered = bits;
  wait_in(State::kAtShuffle, line);
  return thread.received;
}

// Kernels are compiled with sanitizers, whose hooks lead here and not to their own libraries.
#define ACCESS_HOOKS(bytes)                                                \
  void __tsan_read##bytes(void* address) { check_access(address, bytes); } \
  void __tsan_write##bytes(void* address) { check_access(address, bytes); }

extern "C" {
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __tsan_read_range(void* address, std::size_t bytes) { check_access(address, bytes); }
void __tsan_write_range(void* address, std::size_t bytes) { check_access(address, bytes); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) {
  fail("an access is misaligned", CUDA_ERROR_MISALIGNED_ADDRESS);
}
void __ubsan_handle_out_of_bounds(void*, void*) {
  fail("an index is outside its array", CUDA_ERROR_ILLEGAL_ADDRESS);
}
// A card would not stop at these, but its answer would differ from the host's.
void __ubsan_handle_divrem_overflow(void*, void*, void*) { fail("an integer is divided by zero"); }
void __ubsan_handle_shift_out_of_bounds(void*, void*, void*) { fail("a shift is too wide"); }
void __ubsan_handle_float_cast_overflow(void*, void*) { fail("a float does not fit its integer"); }
}

}  // namespace cuda_double
