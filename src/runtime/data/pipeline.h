#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "core/function_ref.h"
#include "graph/function.h"

namespace flowstone {
class StateStore;
}

namespace flowstone::data {

// What the iterators of one pass over a dataset share: functions, states and threads.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  explicit Pipeline(StateStore& store);

  // One for each function, so that it is planned once and its random ops go on across epochs.
  std::shared_ptr<Callable> instance_of(const std::shared_ptr<const Function>& function);
  Handle state_of(const std::string& key, FunctionRef<Handle()> make);
  // How many threads the session lets one computation use.
  int cores() const { return cores_; }

  // Whether it was made before a fork, of which this process is the child.
  bool is_inherited() const;

  // Nobody joins the thread, so `work` must own what it uses, and end once is_stopped().
  void start_thread(std::function<void()> work);
  bool is_stopped() const { return is_stopped_; }
  // Waits for the threads. One that is stuck in a ForeignCall is left to end by itself.
  void stop();
  // Whether stop() has returned, after which the session may be gone.
  bool is_abandoned() const { return is_abandoned_; }

  static bool owns_this_thread();

 private:
  friend class ForeignCall;

  void count(int& counter, int change);

  StateStore& store_;
  const int cores_;
  const int forks_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<bool> is_abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable counted_;
  int threads_ = 0;
  int foreign_threads_ = 0;
  std::map<std::shared_ptr<const Function>, std::shared_ptr<Callable>> instances_;
  std::map<std::string, Handle> states_;
};

// Marks a call of the user's own code, which may block and cannot be cancelled.
class ForeignCall {
 public:
  ForeignCall();
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;
  ~ForeignCall();

  static std::uint64_t count_on_this_thread();

 private:
  Pipeline* pipeline_;
};

}  // namespace flowstone::data
