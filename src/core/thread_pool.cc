#include "core/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "core/core_share.h"
#include "core/denormals.h"
#include "core/quotas.h"

namespace flowstone {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

constexpr int kMostThreads = 512;
// Bridges the serial work between two parallel calls of a step. Waking a sleeper takes 50 µs.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr std::chrono::microseconds kPoliteAfter{20};
// More pieces than threads let the others relieve a thread that starts late.
constexpr int64_t kPiecesPerThread = 4;
constexpr int64_t kMostTasks = int64_t{1} << 30;

thread_local int thread_limit = 0;
std::atomic<int> core_share = kMostThreads;

void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns the new value. A thread that `yields` spins only while nobody else wants its core.
uint32_t await_change(const std::atomic<uint32_t>& word, uint32_t old, bool spin, bool yields) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (auto now = start; spin && now < start + kSpinTime; now = Clock::now()) {
    if (yields && now > start + kPoliteAfter) std::this_thread::yield();
    for (int i = 0; i < 16; ++i) {
      if (const uint32_t value = word.load(); value != old) return value;
      relax_core();
    }
  }
  word.wait(old);
  return word.load();
}

// A thread's run of consecutive tasks. It takes them from the front and the others from the back,
// so from call to call a thread mostly works on what is in its own cache.
class Share {
 public:
  void assign(uint64_t first, uint64_t last) { range_.store(last << 32 | first); }

  std::optional<int64_t> take(bool from_front) {
    uint64_t range = range_.load();
    while (true) {
      const uint64_t first = range & UINT32_MAX;
      const uint64_t last = range >> 32;
      if (first == last) return std::nullopt;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest)) return from_front ? first : last - 1;
    }
  }

 private:
  std::atomic<uint64_t> range_ = 0;
};

class Pool {
 public:
  // Never destroyed: its workers sleep through the exit. A forked child has none of them, and
  // starts a pool of its own.
  static Pool& instance() {
    static std::atomic<Pool*> current = nullptr;
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    Pool* pool = current.load();
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  int cores() const { return cores_; }

  // False if the pool is busy.
  bool try_run(int threads, int64_t tasks, const FunctionRef<void(int64_t)>& body) {
    if (busy_.exchange(true)) return false;
    threads = grow_to(threads);
    body_ = &body;
    flush_denormals_ = denormals_are_flushed();
    threads_ = threads;
    unfinished_ = static_cast<uint32_t>(tasks);
    for (int i = 0; i < threads; ++i) {
      seats_[i].share.assign(tasks * i / threads, tasks * (i + 1) / threads);
    }
    for (int i = 1; i < threads; ++i) {
      ++seats_[i].calls;
      seats_[i].calls.notify_one();
    }
    work(0);
    for (uint32_t left = unfinished_; left != 0;) {
      left = await_change(unfinished_, left, threads <= cores_, false);
    }
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    busy_ = false;
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  struct alignas(64) Seat {
    Share share;
    std::atomic<uint32_t> calls = 0;
  };

  int grow_to(int threads) {
    for (; started_ < threads; ++started_) {
      try {
        std::thread([this, seat = started_] { serve(seat); }).detach();
      } catch (const std::system_error&) {
        return started_;  // fewer threads give the same results
      }
    }
    return threads;
  }

  [[noreturn]] void serve(int seat) {
    pthread_setname_np(pthread_self(), "flowstone");
    thread_limit = 1;
    uint32_t calls = 0;
    while (true) {
      calls = await_change(seats_[seat].calls, calls, threads_ <= cores_, true);
      work(seat);
    }
  }

  // A call cannot end while a task that was taken is unfinished. Only then may its state be read.
  void work(int seat) {
    uint32_t finished = 0;
    const int threads = threads_;
    for (int i = 0; i < threads && seat < threads_; ++i) {
      while (const auto task = seats_[(seat + i) % threads].share.take(i == 0)) {
        perform(*task);
        ++finished;
      }
    }
    if (finished > 0 && (unfinished_ -= finished) == 0) unfinished_.notify_one();
  }

  void perform(int64_t task) {
    try {
      std::optional<DenormalMode> mode;
      if (denormals_are_flushed() != flush_denormals_) mode.emplace(flush_denormals_);
      (*body_)(task);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (failure_ && failed_task_ < task) return;
      failure_ = std::current_exception();
      failed_task_ = task;
    }
  }

  std::array<Seat, kMostThreads> seats_;  // the caller has the first
  const int cores_ = std::min(usable_cores(), kMostThreads);
  int started_ = 1;
  std::atomic<bool> busy_ = false;
  std::atomic<int> threads_ = 0;
  std::atomic<uint32_t> unfinished_ = 0;
  const FunctionRef<void(int64_t)>* body_ = nullptr;
  bool flush_denormals_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int64_t failed_task_ = 0;
};

}  // namespace

void set_core_share(int cores) { core_share = std::max(cores, 1); }

int thread_count() {
  return thread_limit > 0 ? thread_limit : std::min(Pool::instance().cores(), core_share.load());
}

void parallel_for(int64_t tasks, FunctionRef<void(int64_t)> body) {
  const auto threads = static_cast<int>(tasks <= 1 ? 1 : std::min<int64_t>(tasks, thread_count()));
  if (threads > 1) {
    const int64_t group = (tasks - 1) / kMostTasks + 1;
    const auto run_group = [&](int64_t index) {
      const ThreadLimit nested(1);
      const int64_t last = std::min(tasks, (index + 1) * group);
      for (int64_t task = index * group; task < last; ++task) body(task);
    };
    if (Pool::instance().try_run(threads, (tasks - 1) / group + 1, run_group)) return;
  }
  for (int64_t task = 0; task < tasks; ++task) body(task);
}

void parallel_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  int64_t pieces = count / std::max<int64_t>(grain, 1);
  const int threads = pieces > 1 ? thread_count() : 1;
  if (threads == 1) return body(0, count);
  if (pieces > threads) pieces = threads * std::min(pieces / threads, kPiecesPerThread);
  const auto start = [&](int64_t i) { return count / pieces * i + std::min(i, count % pieces); };
  parallel_for(pieces, [&](int64_t piece) { body(start(piece), start(piece + 1)); });
}

ThreadLimit::ThreadLimit(int threads)
    : previous_(std::exchange(thread_limit, std::clamp(threads, 0, kMostThreads))) {}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

}  // namespace flowstone
