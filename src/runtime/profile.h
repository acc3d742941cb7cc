#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/dtype.h"
#include "core/function_ref.h"
#include "core/shape.h"

namespace flowstone {

// Where the time of some runs went. It copies what it says, so it outlives plans and graphs, and
// its size is bounded. Threads may add to it at once.
class Profile {
 public:
  enum class Activity : char { kRun, kPlanning, kInstruction, kWait };

  struct Source {
    std::string name;
    std::string type;
    std::string origin;
    std::vector<std::string> inputs;
  };

  struct Value {
    DType dtype = DType::kInvalid;
    Shape shape = Shape::unknown();
  };

  // All calls of one instruction on inputs of the same shapes.
  struct Entry {
    Activity activity = Activity::kRun;
    bool is_map = false;
    bool is_own_thread = true;  // on the thread that made the profile
    std::vector<Source> nodes;  // in running order
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    int64_t calls = 0;
    int64_t nanoseconds = 0;  // without what other entries account for
    double flops = 0;
    int gpu = -1;  // on the host
  };

  struct Event {
    int entry;
    int thread;
    int64_t start;  // on the steady clock
    int64_t nanoseconds;
  };

  struct Contents {
    std::vector<Entry> entries;
    std::vector<Event> events;
    int64_t dropped_events = 0;
  };

  // One call. Calls with equal keys share an entry.
  struct Sample {
    std::string key;
    std::size_t identity_size = 0;  // the key up to the shapes
    int64_t start = 0;
    int64_t nanoseconds = 0;
    int64_t nested_nanoseconds = 0;  // the part that other samples cover
    double flops = 0;
  };

  explicit Profile(std::size_t most_events) : most_events_(most_events) {}

  // `describe` is asked only for the first sample of an entry.
  void add(const Sample& sample, FunctionRef<Entry()> describe);
  Contents contents() const;

 private:
  using Index = std::unordered_map<std::string, int>;

  int entry_for(const Sample& sample, FunctionRef<Entry()> describe);

  const std::size_t most_events_;
  const std::thread::id own_thread_ = std::this_thread::get_id();
  mutable std::mutex mutex_;
  Index own_entries_;
  Index other_entries_;
  Contents contents_;
};

}  // namespace flowstone
