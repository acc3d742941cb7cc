#include "runtime/run_control.h"

#include <ctime>

#include "core/error.h"

namespace flowstone {
namespace {

constexpr int64_t kPollIntervalMs = 100;

// The coarse clock is cheap enough to read in every iteration of a scalar loop.
int64_t now_ms() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

}  // namespace

void fail_as_closed() { fail(Code::kCancelled, "the session was closed"); }

RunControl::RunControl(const RunOptions& options, const std::atomic<bool>& is_closed, Trace* trace)
    : options_(options),
      is_closed_(is_closed),
      trace_(trace),
      start_ms_(now_ms()),
      polled_ms_(start_ms_) {}

void RunControl::check_deadline() {
  if (options_.timeout_ms > 0 && now_ms() - start_ms_ > options_.timeout_ms) {
    fail(Code::kDeadlineExceeded, "the run took longer than its limit of {} ms",
         options_.timeout_ms);
  }
}

void RunControl::check() {
  if (is_closed_.load(std::memory_order_relaxed)) fail_as_closed();
  check_deadline();
  if (options_.poll == nullptr || now_ms() - polled_ms_ < kPollIntervalMs) return;
  options_.poll();
  polled_ms_ = now_ms();
}

}  // namespace flowstone
