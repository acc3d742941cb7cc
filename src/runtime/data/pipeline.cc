#include "runtime/data/pipeline.h"

#include <pthread.h>

#include <thread>

#include "core/denormals.h"
#include "core/thread_pool.h"
#include "graph/kernel_context.h"

namespace flowstone::data {
namespace {

// Long enough for an ordinary Python function to return.
constexpr std::chrono::milliseconds kPatience(200);

thread_local Pipeline* owner = nullptr;
thread_local std::uint64_t foreign_calls = 0;

// Tells a process from its ancestors, without the system call that getpid is.
int forks_so_far() {
  static int forks = 0;
  [[maybe_unused]] static const int kWatched = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace

Pipeline::Pipeline(StateStore& store)
    : store_(store), cores_(thread_count()), forks_(forks_so_far()) {}

bool Pipeline::is_inherited() const { return forks_ != forks_so_far(); }

std::shared_ptr<Callable> Pipeline::instance_of(const std::shared_ptr<const Function>& function) {
  const std::lock_guard lock(mutex_);
  if (is_stopped_) fail(Code::kCancelled, "the iterator was closed");
  std::shared_ptr<Callable>& instance = instances_[function];
  if (!instance) instance = store_.instantiate(function);
  return instance;
}

Handle Pipeline::state_of(const std::string& key, FunctionRef<Handle()> make) {
  const std::lock_guard lock(mutex_);
  Handle& state = states_[key];
  if (!state) state = make();
  return state;
}

void Pipeline::start_thread(std::function<void()> work) {
  count(threads_, 1);
  try {
    std::thread([self = shared_from_this(), work = std::move(work)]() mutable {
      const DenormalMode flushed(true);
      owner = self.get();
      work();
      work = nullptr;  // what it owns may call functions as it goes
      owner = nullptr;
      self->count(self->threads_, -1);
    }).detach();
  } catch (const std::system_error& error) {
    count(threads_, -1);
    fail(Code::kResourceExhausted, "cannot start a thread for a dataset: {}", error.what());
  }
}

void Pipeline::stop() {
  is_stopped_ = true;
  if (is_inherited()) return;  // a forked child has none of the threads
  std::unique_lock lock(mutex_);
  const int own = owner == this ? 1 : 0;
  counted_.wait_for(lock, kPatience, [&] { return threads_ == own; });
  counted_.wait(lock, [&] { return threads_ == own + foreign_threads_; });
  is_abandoned_ = true;
}

bool Pipeline::owns_this_thread() { return owner != nullptr; }

void Pipeline::count(int& counter, int change) {
  const std::lock_guard lock(mutex_);
  counter += change;
  counted_.notify_all();
}

// The foreign code may run a session of its own, for which this is a thread like any other.
ForeignCall::ForeignCall() : pipeline_(std::exchange(owner, nullptr)) {
  ++foreign_calls;
  if (pipeline_ != nullptr) pipeline_->count(pipeline_->foreign_threads_, 1);
}

ForeignCall::~ForeignCall() {
  owner = pipeline_;
  if (pipeline_ != nullptr) pipeline_->count(pipeline_->foreign_threads_, -1);
}

std::uint64_t ForeignCall::count_on_this_thread() { return foreign_calls; }

}  // namespace flowstone::data
