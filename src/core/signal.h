#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace flowstone {

// Lets a thread sleep until something that it has looked at changes.
class Signal {
 public:
  std::uint64_t changes() const {
    const std::lock_guard lock(mutex_);
    return changes_;
  }

  void notify() {
    {
      const std::lock_guard lock(mutex_);
      ++changes_;
    }
    changed_.notify_all();
  }

  // Returns once changes() is past `seen`, or after `limit`.
  void wait(std::uint64_t seen, std::chrono::milliseconds limit) const {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit, [&] { return changes_ != seen; });
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::uint64_t changes_ = 0;
};

}  // namespace flowstone
