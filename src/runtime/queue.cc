#include "runtime/queue.h"

#include <algorithm>

#include "runtime/claim.h"

namespace flowstone {
namespace {

// A kernel's wait for elements, which lasts as long as the attempt that holds it.
struct Hunger : Resource {
  explicit Hunger(std::string name) : queue(std::move(name)) {}

  std::string queue;
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
};

thread_local std::weak_ptr<Hunger> latest_hunger;

Handle begin_hunger(const std::string& queue) {
  auto hunger = std::make_shared<Hunger>(queue);
  if (latest_hunger.expired()) latest_hunger = hunger;
  return hunger;
}

Queue::Element row_of(const Queue::Element& batch, int64_t row) {
  Queue::Element element;
  // A copy, or one row would keep its whole batch in memory.
  for (const Tensor& part : batch)
    element.push_back(part.rows(row, row + 1).reshaped(part.shape().slice(1)).clone());
  return element;
}

}  // namespace

// An enqueue or a dequeue under way. The queue's mutex guards it.
struct Queue::Transfer : Claim {
  explicit Transfer(std::shared_ptr<Queue> owner) : queue(std::move(owner)) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() override {
    if (!is_collected || !gathered.empty()) queue->withdraw(*this);
  }
  void keep() override { gathered.clear(); }

  std::shared_ptr<Queue> queue;
  int64_t count = 1;
  Element offered;
  bool is_batch = false;
  int64_t admitted = 0;
  std::vector<Element> gathered;
  bool allows_fewer = false;
  Handle hunger;

  std::optional<Error> error;
  bool is_done = false;
  bool is_collected = false;
  Signal done;
};

void Queue::enqueue(KernelContext& k, bool is_batch) {
  const bool is_new = !k.attempt();
  if (is_new) k.attempt() = std::make_shared<Transfer>(shared_from_this());
  auto& transfer = static_cast<Transfer&>(*k.attempt());
  if (is_new) {
    for (int i = 1; i < k.num_inputs(); ++i) transfer.offered.push_back(k.input(i).retained());
    transfer.is_batch = is_batch;
    if (is_batch) transfer.count = k.input(1).dim(0);
  }
  const std::lock_guard lock(mutex_);
  if (is_new) {
    if (is_closed_) throw closed();
    enqueues_.push_back(&transfer);
    serve();
  }
  is_finished(k, transfer);
}

std::optional<std::span<const Queue::Element>> Queue::dequeue(KernelContext& k, int64_t count,
                                                              bool allow_fewer) {
  if (count == 0) return std::span<const Element>();
  const bool is_new = !k.attempt();
  if (is_new) k.attempt() = std::make_shared<Transfer>(shared_from_this());
  auto& transfer = static_cast<Transfer&>(*k.attempt());
  const std::lock_guard lock(mutex_);
  if (is_new) {
    transfer.count = count;
    transfer.allows_fewer = allow_fewer;
    dequeues_.push_back(&transfer);
    serve();
  }
  if (is_finished(k, transfer)) {
    transfer.hunger.reset();
    return transfer.gathered;
  }
  if (is_new) transfer.hunger = begin_hunger(layout_.name);
  return std::nullopt;
}

std::optional<Queue::Element> Queue::dequeue_if_ready(KernelContext& k) {
  const std::lock_guard lock(mutex_);
  if (can_take()) {
    Element element = take();
    serve();
    return element;
  }
  if (is_exhausted()) throw too_few(1);
  if (!k.attempt()) k.attempt() = begin_hunger(layout_.name);
  k.wait_for(changed_);
  return std::nullopt;
}

void Queue::close(bool cancel_pending_enqueues) {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (; cancel_pending_enqueues && !enqueues_.empty(); enqueues_.pop_front()) {
    enqueues_.front()->error = closed();
    enqueues_.front()->is_done = true;
    enqueues_.front()->done.notify();
  }
  serve();
}

bool Queue::is_closed() const {
  const std::lock_guard lock(mutex_);
  return is_closed_;
}

int64_t Queue::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(elements_);
}

std::optional<std::string> Queue::starving_this_thread(std::chrono::milliseconds duration) {
  const std::shared_ptr<Hunger> hunger = latest_hunger.lock();
  if (!hunger || std::chrono::steady_clock::now() - hunger->since < duration) return std::nullopt;
  return hunger->queue;
}

bool Queue::is_finished(KernelContext& k, Transfer& transfer) {
  if (!transfer.is_done) {
    k.wait_for(transfer.done);
    return false;
  }
  transfer.is_collected = true;
  if (transfer.error) throw Error(*transfer.error);
  return true;
}

void Queue::withdraw(Transfer& transfer) {
  const std::lock_guard lock(mutex_);
  std::erase(enqueues_, &transfer);
  std::erase(dequeues_, &transfer);
  // What a later dequeue has begun to gather belongs behind these elements.
  if (!transfer.gathered.empty() && !dequeues_.empty()) give_back(*dequeues_.front());
  give_back(transfer);
  serve();
}

void Queue::serve() {
  const auto drain = [&](std::deque<Transfer*>& waiting, bool (Queue::*advance)(Transfer&)) {
    const std::pair before(elements_.size(), waiting.size());
    for (; !waiting.empty() && (this->*advance)(*waiting.front()); waiting.pop_front()) {
      waiting.front()->is_done = true;
      waiting.front()->done.notify();
    }
    return before != std::pair(elements_.size(), waiting.size());
  };
  do {
    drain(enqueues_, &Queue::advance_enqueue);
  } while (drain(dequeues_, &Queue::advance_dequeue) && !enqueues_.empty());
  changed_.notify();
}

bool Queue::advance_enqueue(Transfer& transfer) {
  for (; transfer.admitted < transfer.count; ++transfer.admitted) {
    if (layout_.capacity >= 0 && std::ssize(elements_) >= layout_.capacity) return false;
    elements_.push_back(transfer.is_batch ? row_of(transfer.offered, transfer.admitted)
                                          : std::move(transfer.offered));
  }
  return true;
}

bool Queue::advance_dequeue(Transfer& transfer) {
  const int64_t within_reach = std::ssize(transfer.gathered) + std::ssize(elements_);
  if (is_exhausted() && within_reach < transfer.count) {
    if (!transfer.allows_fewer || within_reach == 0) {
      give_back(transfer);
      transfer.error = too_few(transfer.count);
      return true;
    }
    transfer.count = within_reach;
  }
  while (std::ssize(transfer.gathered) < transfer.count) {
    if (!can_take()) return false;
    transfer.gathered.push_back(take());
  }
  return true;
}

void Queue::give_back(Transfer& transfer) {
  for (; !transfer.gathered.empty(); transfer.gathered.pop_back())
    elements_.push_front(std::move(transfer.gathered.back()));
}

bool Queue::can_take() const {
  return std::ssize(elements_) > (is_closed_ ? 0 : layout_.min_after_dequeue);
}

Queue::Element Queue::take() {
  if (draw_) std::swap(elements_[draw_() % elements_.size()], elements_.back());
  Element element = std::move(draw_ ? elements_.back() : elements_.front());
  if (draw_) {
    elements_.pop_back();
  } else {
    elements_.pop_front();
  }
  return element;
}

Error Queue::too_few(int64_t requested) const {
  return {Code::kOutOfRange,
          text("{} '{}' is closed and has insufficient elements (requested {}, current size {})",
               layout_.kind, layout_.name, requested, elements_.size())};
}

Error Queue::closed() const {
  return {Code::kCancelled, text("{} '{}' is closed", layout_.kind, layout_.name)};
}

}  // namespace flowstone
