#include "runtime/profile.h"

#include <atomic>

namespace flowstone {
namespace {

// Beyond this many entries, new ones do not tell shapes apart.
constexpr std::size_t kMostWithShapes = 30'000;
// And beyond this many, nor nodes of one type and origin. Some programs add nodes at every step.
constexpr std::size_t kMostWithNames = 60'000;

int thread_number() {
  static std::atomic<int> count = 0;
  thread_local const int kNumber = count++;
  return kNumber;
}

}  // namespace

void Profile::add(const Sample& sample, FunctionRef<Entry()> describe) {
  const std::lock_guard lock(mutex_);
  const int position = entry_for(sample, describe);
  Entry& entry = contents_.entries[position];
  ++entry.calls;
  entry.nanoseconds += std::max<int64_t>(sample.nanoseconds - sample.nested_nanoseconds, 0);
  entry.flops += sample.flops;
  if (contents_.events.size() < most_events_) {
    contents_.events.push_back({position, thread_number(), sample.start, sample.nanoseconds});
  } else {
    ++contents_.dropped_events;
  }
}

int Profile::entry_for(const Sample& sample, FunctionRef<Entry()> describe) {
  const bool is_own_thread = std::this_thread::get_id() == own_thread_;
  Index& index = is_own_thread ? own_entries_ : other_entries_;
  if (const auto found = index.find(sample.key); found != index.end()) return found->second;

  std::vector<Entry>& entries = contents_.entries;
  Entry entry = describe();
  entry.is_own_thread = is_own_thread;
  std::string key = sample.key;
  if (entries.size() >= kMostWithShapes) {
    key.resize(sample.identity_size);
    entry.inputs.clear();
    entry.outputs.clear();
  }
  if (entries.size() >= kMostWithNames && !index.contains(key)) {
    key.resize(1);
    for (Source& node : entry.nodes) {
      key += node.type + node.origin;
      node.name = "(many nodes)";
      node.inputs.clear();
    }
  }
  const auto [found, is_new] = index.try_emplace(std::move(key), static_cast<int>(entries.size()));
  if (is_new) entries.push_back(std::move(entry));
  return found->second;
}

Profile::Contents Profile::contents() const {
  const std::lock_guard lock(mutex_);
  return contents_;
}

}  // namespace flowstone
