#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/signal.h"
#include "graph/kernel_context.h"

namespace flowstone {

// A bounded queue between runs. Waiting enqueues and dequeues are served in the order of their
// arrival, by whichever thread makes that possible, so a waiting thread wakes only once.
class Queue : public Resource, public std::enable_shared_from_this<Queue> {
 public:
  using Element = std::vector<Tensor>;

  struct Layout {
    std::string kind;
    std::string name;
    std::vector<DType> dtypes;
    std::vector<Shape> shapes;  // empty if any will do
    int64_t capacity = -1;      // negative for no bound
    int64_t min_after_dequeue = 0;

    bool operator==(const Layout&) const = default;
  };

  // `draw` gives the random words by which elements are picked. Without it the oldest goes first.
  Queue(Layout layout, std::function<std::uint32_t()> draw)
      : layout_(std::move(layout)), draw_(std::move(draw)) {}

  const Layout& layout() const { return layout_; }

  // These three may make the kernel wait: it must then return, and call them again next time.
  // Enqueues the kernel's inputs from the second on, or each of their rows.
  void enqueue(KernelContext& k, bool is_batch);
  // If the run is interrupted before it has had an effect, the queue gets back what has been
  // gathered.
  std::optional<std::span<const Element>> dequeue(KernelContext& k, int64_t count,
                                                  bool allow_fewer);
  // Claims nothing while it waits, for a kernel that may no longer need an element afterwards.
  std::optional<Element> dequeue_if_ready(KernelContext& k);

  void close(bool cancel_pending_enqueues);
  bool is_closed() const;
  int64_t size() const;

  // The name of the queue from which this thread has been waiting to dequeue for at least
  // `duration`, or nothing.
  static std::optional<std::string> starving_this_thread(std::chrono::milliseconds duration);

 private:
  struct Transfer;

  bool is_finished(KernelContext& k, Transfer& transfer);
  void withdraw(Transfer& transfer);
  void serve();
  bool advance_enqueue(Transfer& transfer);
  bool advance_dequeue(Transfer& transfer);
  void give_back(Transfer& transfer);
  Element take();
  bool is_exhausted() const { return is_closed_ && enqueues_.empty(); }
  bool can_take() const;
  Error too_few(int64_t requested) const;
  Error closed() const;

  const Layout layout_;
  std::function<std::uint32_t()> draw_;
  mutable std::mutex mutex_;
  std::deque<Element> elements_;
  std::deque<Transfer*> enqueues_;
  std::deque<Transfer*> dequeues_;
  bool is_closed_ = false;
  Signal changed_;
};

}  // namespace flowstone
