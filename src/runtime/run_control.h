#pragma once

#include <atomic>
#include <cstdint>

namespace flowstone {

struct RunOptions {
  std::int64_t timeout_ms = 0;  // none
  // Called a few times a second during a long loop. It may throw to end the run.
  void (*poll)() = nullptr;
};

// Ends a run early: on a timeout, on a signal, or when its session closes.
class RunControl {
 public:
  RunControl(const RunOptions& options, const std::atomic<bool>& is_closed);

  bool has_deadline() const { return options_.timeout_ms > 0; }
  void check_deadline() const;
  // For where a run could go on for ever. Elsewhere a signal would leave a training step half done.
  void check_all();

 private:
  RunOptions options_;
  const std::atomic<bool>& is_closed_;
  std::int64_t start_ms_;
  std::int64_t polled_ms_;
};

}  // namespace flowstone
