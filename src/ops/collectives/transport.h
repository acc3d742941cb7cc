#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace flowstone {

class KernelContext;

// Moves bytes between the ranks of a job. Every rank makes the same calls in the same order.
class Transport {
 public:
  using Counts = std::vector<std::int64_t>;  // one for each rank

  virtual ~Transport() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Tells the others which collective comes next, and a number.
  virtual void announce(const std::string& description, std::int64_t number) = 0;
  // Waits a little for all to have done so, and gives their numbers. Throws if they disagree.
  virtual std::optional<Counts> hear() = 0;

  // `parts` has counts[r] bytes for each rank r. `received` has a place for this rank's part from
  // each rank, of which its own is left as it is.
  virtual void scatter(std::span<const std::byte> parts, const Counts& counts,
                       std::span<std::byte> received) = 0;
  // `parts` has counts[r] bytes from each rank r. This rank's are there already.
  virtual void gather(std::span<std::byte> parts, const Counts& counts) = 0;
  // Only reads on the root.
  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;

  // This rank has left the others in the middle of a collective.
  virtual void abandon() = 0;
};

// Waits for a collective that is under way. Without a transport, a process is the only rank.
void set_transport(std::shared_ptr<Transport> transport);

// One collective's use of the transport. Those of different threads take turns.
class Collective {
 public:
  Collective();
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  ~Collective();

  int rank() const { return transport_ ? transport_->rank() : 0; }
  int size() const { return transport_ ? transport_->size() : 1; }
  // Returns each rank's `number`, once all have come with the same description.
  Transport::Counts meet(KernelContext& k, const std::string& description, std::int64_t number = 0);
  // Only for more than one rank.
  Transport& transport() { return *transport_; }

 private:
  std::lock_guard<std::mutex> turn_;
  Transport* transport_;
  bool has_met_ = false;
};

}  // namespace flowstone
