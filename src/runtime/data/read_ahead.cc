// Waking a thread costs more than making a cheap element. While elements are cheap, the threads
// top the buffer up only now and then, and a consumer that finds it empty makes its own.

#include "runtime/data/read_ahead.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "core/thread_pool.h"
#include "runtime/data/mapping.h"

namespace flowstone::data {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr Clock::duration kCheap = std::chrono::microseconds(15);
// One slow element, or a thread that lost its core, should not change the verdict.
constexpr Clock::duration kLongestSample = 4 * kCheap;
constexpr std::chrono::milliseconds kDoze(2);

class Stopwatch {
 public:
  // The user's code may block at any time, which only another thread's waiting can cut short.
  Clock::duration sample() const {
    if (ForeignCall::count_on_this_thread() != foreign_calls_) return kLongestSample;
    return std::min(kLongestSample, Clock::now() - start_);
  }

 private:
  Clock::time_point start_ = Clock::now();
  std::uint64_t foreign_calls_ = ForeignCall::count_on_this_thread();
};

// Owned by the iterator and its threads together. As a Caller, it cancels the threads' work.
class Buffer final : public Caller, public std::enable_shared_from_this<Buffer> {
 public:
  Buffer(IteratorPtr input, ReadAhead how) : input_(std::move(input)), how_(std::move(how)) {}

  void start(Pipeline& pipeline) {
    for (; started_ < how_.threads; ++started_) {
      pipeline.start_thread([self = shared_from_this(), &pipeline] {
        const ThreadLimit limit(self->how_.threads > 1 ? 1 : pipeline.cores());
        self->produce(pipeline);
      });
    }
  }

  void close() {
    const Lock lock(mutex_);
    is_closed_ = true;
    has_room_.notify_all();
    doze_ended_.notify_all();
  }

  void check() override {
    if (is_closed_) fail(Code::kCancelled, "the iterator was closed");
  }

  bool consume(Element& element, Pull& pull) {
    start(pull.pipeline());
    Lock lock(mutex_);
    while (slots_.empty() || !slots_.front().is_ready) {
      if (slots_.empty() && has_ended_) return false;
      if (slots_.empty() && is_cheap()) return make_here(element, pull, lock);
      if (slots_.empty()) doze_ended_.notify_all();
      offer_room();
      is_awaited_ = true;
      is_ready_.wait_for(lock, kCheckInterval);
      is_awaited_ = false;
      lock.unlock();
      pull.check();
      lock.lock();
    }
    Outcome outcome = std::move(slots_.front().outcome);
    slots_.pop_front();
    const bool wakes = should_wake();
    lock.unlock();
    if (wakes) has_room_.notify_one();
    return outcome.deliver(element);
  }

 private:
  struct Slot {
    Outcome outcome;
    bool is_ready = false;
  };

  bool is_cheap() const { return cost_ < kCheap; }
  void record(Clock::duration sample) { cost_ += (sample - cost_) / 8; }
  bool can_produce() const {
    return !is_reading_ && !has_ended_ && std::ssize(slots_) < how_.capacity;
  }
  bool should_wake() const { return can_produce() && !(is_cheap() && dozing_ > 0); }
  void offer_room() {
    if (should_wake()) has_room_.notify_one();
  }

  // These two are for the thread that has set is_reading_.
  bool read(Element& element, Pull& pull) {
    if (!interrupted_) return input_->next(element, pull);
    element = std::move(*interrupted_);
    interrupted_.reset();
    return true;
  }

  bool read_and_step(Element& element, Pull& pull, bool& has_input) {
    has_input = read(element, pull);
    if (!has_input || !how_.step) return has_input;
    bool has_next = false;
    std::exception_ptr error;
    try {
      error = pull.error_of([&] { has_next = how_.step(element, pull); });
    } catch (...) {
      interrupted_ = std::move(element);
      throw;
    }
    if (error) std::rethrow_exception(error);
    return has_next;
  }

  bool make_here(Element& element, Pull& pull, Lock& lock) {
    is_reading_ = true;
    lock.unlock();
    const Stopwatch stopwatch;
    bool has_input = true;
    bool has_next = false;
    const std::exception_ptr thrown =
        thrown_by([&] { has_next = read_and_step(element, pull, has_input); });
    lock.lock();
    record(stopwatch.sample());
    is_reading_ = false;
    has_ended_ = !has_input;
    offer_room();
    if (thrown) std::rethrow_exception(thrown);
    return has_next;
  }

  void produce(Pipeline& pipeline) {
    Lock lock(mutex_);
    while (!is_closed_ && !has_ended_ && !pipeline.is_stopped()) {
      if (can_produce()) {
        fill_slot(pipeline, lock);
        continue;
      }
      has_room_.wait(lock);
      doze_if_cheap(lock);
    }
    has_room_.notify_all();
  }

  void fill_slot(Pipeline& pipeline, Lock& lock) {
    Slot& slot = slots_.emplace_back();
    Outcome& outcome = slot.outcome;
    is_reading_ = true;
    lock.unlock();
    Pull pull(pipeline, *this);
    const Stopwatch stopwatch;
    outcome.error = thrown_by([&] { outcome.is_end = !read(outcome.element, pull); });
    Clock::duration cost = stopwatch.sample();
    lock.lock();
    is_reading_ = false;
    has_ended_ = outcome.is_end;
    if (how_.step && !outcome.is_end && !outcome.error) {
      if (!is_cheap()) offer_room();
      lock.unlock();
      const Stopwatch step_stopwatch;
      outcome.error = thrown_by([&] { outcome.is_end = !how_.step(outcome.element, pull); });
      cost = std::min(kLongestSample, cost + step_stopwatch.sample());
      lock.lock();
    }
    record(cost);
    slot.is_ready = true;
    if (&slot == &slots_.front()) is_ready_.notify_one();
    // A consumer that keeps up would be woken for each cheap element, so it is left to itself.
    if (is_awaited_) doze_if_cheap(lock);
  }

  void doze_if_cheap(Lock& lock) {
    if (!is_cheap() || is_closed_) return;
    ++dozing_;
    doze_ended_.wait_for(lock, kDoze);
    --dozing_;
  }

  static std::exception_ptr thrown_by(FunctionRef<void()> work) {
    try {
      work();
    } catch (const std::exception&) {
      return std::current_exception();
    }
    return nullptr;
  }

  IteratorPtr input_;
  std::optional<Element> interrupted_;  // read, but its step was cut short
  const ReadAhead how_;
  int64_t started_ = 0;
  std::atomic<bool> is_closed_ = false;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable is_ready_;
  std::condition_variable doze_ended_;
  std::deque<Slot> slots_;
  Clock::duration cost_ = 2 * kCheap;  // a running mean
  int dozing_ = 0;
  bool is_awaited_ = false;
  bool is_reading_ = false;
  bool has_ended_ = false;
};

class Reader final : public Iterator {
 public:
  explicit Reader(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() override { buffer_->close(); }

  bool next(Element& element, Pull& pull) override { return buffer_->consume(element, pull); }

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace

IteratorPtr read_ahead(Pipeline& pipeline, IteratorPtr input, ReadAhead how) {
  const bool starts_now = how.starts_now;
  const auto buffer = std::make_shared<Buffer>(std::move(input), std::move(how));
  IteratorPtr reader = std::make_unique<Reader>(buffer);
  if (starts_now) buffer->start(pipeline);
  return reader;
}

Source prefetch(Source input, int64_t buffer_size) {
  constexpr int64_t kAutotuned = 4;
  if (buffer_size == 0) return input;
  return [input = std::move(input), buffer_size](const Scope& scope) {
    return read_ahead(scope.pipeline, input(scope),
                      {buffer_size == kAutotune ? kAutotuned : buffer_size});
  };
}

}  // namespace flowstone::data
