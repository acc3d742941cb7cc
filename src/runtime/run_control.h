#pragma once

#include <atomic>
#include <cstdint>

#include "graph/function.h"

namespace flowstone {

struct RunOptions {
  std::int64_t timeout_ms = 0;  // none
  // Called a few times a second during a long loop or a wait. It may throw to end the run.
  void (*poll)() = nullptr;
};

[[noreturn]] void fail_as_closed();

// Ends a run early: on a timeout, on a signal, or when its session closes.
class RunControl final : public Caller {
 public:
  RunControl(const RunOptions& options, const std::atomic<bool>& is_closed, Trace* trace = nullptr);

  void check() override;
  void check_deadline() override;
  Trace* trace() override { return trace_; }

 private:
  RunOptions options_;
  const std::atomic<bool>& is_closed_;
  Trace* trace_;
  std::int64_t start_ms_;
  std::int64_t polled_ms_;
};

}  // namespace flowstone
