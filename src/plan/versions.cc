// Decides which value of a variable each consumer sees: the one after the last write that the
// graph puts before the consumer. A consumer that had to be scheduled after a later write as well
// gets the older value all the same, which is why a swap swaps.

#include <algorithm>

#include "plan/subgraph.h"

namespace flowstone {
namespace {

struct History {
  std::vector<int> writes;        // units, in order
  int initialized_version = 0;    // the version that the variable's own initializer makes
  std::vector<int> late_readers;  // units whose version depends on the graph's edges
};

Read& read_of(Unit& unit, int variable) {
  return *std::find_if(unit.reads.begin(), unit.reads.end(),
                       [&](Read read) { return read.variable == variable; });
}

class Versioner {
 public:
  explicit Versioner(Subgraph& subgraph)
      : subgraph_(subgraph),
        followers_(subgraph.units.size()),
        position_(subgraph.units.size()),
        reached_(subgraph.units.size()) {}

  void assign(const Frame& frame) {
    std::unordered_map<int, History> histories;
    int position = 0;
    for (int unit : frame.units) {
      Unit& current = subgraph_.units[unit];
      position_[unit] = position++;
      for (int earlier : current.after) followers_[earlier].push_back(unit);
      for (Read& read : current.reads) {
        History& history = histories[read.variable];
        read.version = history.initialized_version;
        if (read.version < std::ssize(history.writes)) history.late_readers.push_back(unit);
      }
      for (int variable : current.writes) {
        History& history = histories[variable];
        history.writes.push_back(unit);
        if (is_initializer_of(*current.node, *subgraph_.variables[variable])) {
          history.initialized_version = static_cast<int>(history.writes.size());
        }
      }
    }
    for (const auto& [variable, history] : histories) {
      if (!history.late_readers.empty()) follow_writes(variable, history);
    }
  }

 private:
  struct Mark {
    int search = 0;
    int version = 0;
  };

  // Later writes mark their descendants first, so each unit is visited once.
  void follow_writes(int variable, const History& history) {
    ++search_;
    const int horizon = position_[history.late_readers.back()];
    for (int version = static_cast<int>(history.writes.size()); version > 0; --version) {
      std::vector<int> stack = {history.writes[version - 1]};
      while (!stack.empty()) {
        const int unit = stack.back();
        stack.pop_back();
        for (int follower : followers_[unit]) {
          if (position_[follower] > horizon || reached_[follower].search == search_) continue;
          reached_[follower] = {search_, version};
          stack.push_back(follower);
        }
      }
    }
    for (int reader : history.late_readers) {
      if (reached_[reader].search != search_) continue;
      Read& read = read_of(subgraph_.units[reader], variable);
      read.version = std::max(read.version, reached_[reader].version);
    }
  }

  Subgraph& subgraph_;
  std::vector<Ids> followers_;
  std::vector<int> position_;
  std::vector<Mark> reached_;
  int search_ = 0;
};

}  // namespace

void assign_versions(Subgraph& subgraph) {
  Versioner versioner(subgraph);
  for (const Frame& frame : subgraph.frames) versioner.assign(frame);
}

}  // namespace flowstone
