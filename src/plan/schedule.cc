// Gives each frame its one order. Where the graph leaves a choice, whatever does not write to a
// variable goes first, in the order of creation.

#include <algorithm>
#include <queue>
#include <set>
#include <tuple>
#include <unordered_set>

#include "graph/op.h"
#include "plan/subgraph.h"

namespace flowstone {
namespace {

enum class Precedence { kInitializer, kOverwrite, kUpdate, kReader };

struct Turn {
  Precedence precedence;
  int node_id;
  int unit;

  bool operator<(const Turn& other) const {
    return std::tie(precedence, node_id, unit) <
           std::tie(other.precedence, other.node_id, other.unit);
  }
  bool operator>(const Turn& other) const { return other < *this; }
};

class Scheduler {
 public:
  explicit Scheduler(Subgraph& subgraph)
      : subgraph_(subgraph),
        waiting_for_(subgraph.units.size()),
        followers_(subgraph.units.size()),
        is_done_(subgraph.units.size()),
        pending_writes_(subgraph.variables.size()),
        held_readers_(subgraph.variables.size()) {}

  void order(Frame& frame) {
    for (int unit : frame.units) {
      const Unit& current = subgraph_.units[unit];
      waiting_for_[unit] = static_cast<int>(current.after.size());
      for (int earlier : current.after) followers_[earlier].push_back(unit);
      for (int variable : current.writes) pending_writes_[variable].insert(turn_of(unit));
    }
    for (int unit : frame.units) {
      if (waiting_for_[unit] == 0) offer(unit);
    }
    std::vector<int> ordered;
    while (!ready_.empty() || !deferred_.empty()) {
      const int unit = ready_.empty() ? take_deferred() : take_ready();
      ordered.push_back(unit);
      finish(unit);
    }
    for (int unit : frame.units) {
      if (!is_done_[unit]) {
        refuse(*subgraph_.units[unit].node, Code::kInvalidArgument,
               "it waits for a while loop whose inputs depend on its own results");
      }
    }
    frame.units = std::move(ordered);
  }

 private:
  Turn turn_of(int unit) const {
    const Unit& current = subgraph_.units[unit];
    const Node& node = *current.node;
    Precedence precedence = current.writes.empty() ? Precedence::kReader : Precedence::kUpdate;
    if (node.op->effect == Effect::kOverwrite && !current.writes.empty()) {
      const bool initializes = is_initializer_of(node, *subgraph_.variables[current.writes[0]]);
      precedence = initializes ? Precedence::kInitializer : Precedence::kOverwrite;
    }
    return {precedence, node.id, unit};
  }

  // A variable that the unit reads and whose initializer is yet to run, or kNone.
  int uninitialized_read(int unit) const {
    for (const Read read : subgraph_.units[unit].reads) {
      const std::set<Turn>& writes = pending_writes_[read.variable];
      if (!writes.empty() && writes.begin()->precedence == Precedence::kInitializer &&
          writes.begin()->unit != unit) {
        return read.variable;
      }
    }
    return kNone;
  }

  // A write that should go before the unit although no edge says so, or kNone.
  int rival_of(int unit) const {
    if (const int variable = uninitialized_read(unit); variable != kNone) {
      return pending_writes_[variable].begin()->unit;
    }
    for (int variable : subgraph_.units[unit].writes) {
      const int first = pending_writes_[variable].begin()->unit;
      if (first != unit) return first;
    }
    return kNone;
  }

  void offer(int unit) {
    const Turn turn = turn_of(unit);
    const int variable = turn.precedence == Precedence::kReader ? uninitialized_read(unit) : kNone;
    if (variable != kNone) held_readers_[variable].push_back(unit);
    if (variable != kNone || turn.precedence != Precedence::kReader) {
      deferred_.insert(turn);
    } else {
      ready_.push(turn);
    }
  }

  int take_ready() {
    const int unit = ready_.top().unit;
    ready_.pop();
    return unit;
  }

  // Follows rivals, and what those wait for, to a unit that has none. Coming round in a circle
  // means that the graph's own edges ask for the opposite order, and they win.
  int take_deferred() {
    int unit = deferred_.begin()->unit;
    std::unordered_set<int> seen;
    for (int rival = rival_of(unit); rival != kNone && seen.insert(unit).second;
         rival = rival_of(unit)) {
      for (std::size_t steps = 0; waiting_for_[rival] > 0; ++steps) {
        if (steps > subgraph_.units.size()) return take(unit);  // a cycle, which order() reports
        const Ids& after = subgraph_.units[rival].after;
        rival =
            *std::find_if(after.begin(), after.end(), [&](int other) { return !is_done_[other]; });
      }
      unit = rival;
    }
    return take(unit);
  }

  int take(int unit) {
    deferred_.erase(turn_of(unit));
    return unit;
  }

  void finish(int unit) {
    is_done_[unit] = true;
    for (int variable : subgraph_.units[unit].writes) {
      pending_writes_[variable].erase(turn_of(unit));
      for (int reader : std::exchange(held_readers_[variable], {})) {
        if (deferred_.erase(turn_of(reader)) > 0) offer(reader);
      }
    }
    for (int follower : followers_[unit]) {
      if (--waiting_for_[follower] == 0) offer(follower);
    }
  }

  Subgraph& subgraph_;
  std::vector<int> waiting_for_;
  std::vector<Ids> followers_;
  std::vector<bool> is_done_;
  std::vector<std::set<Turn>> pending_writes_;
  std::vector<std::vector<int>> held_readers_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready_;
  std::set<Turn> deferred_;  // writes, and readers that wait for an initializer
};

}  // namespace

void schedule(Subgraph& subgraph) {
  Scheduler scheduler(subgraph);
  for (Frame& frame : subgraph.frames) scheduler.order(frame);
}

}  // namespace flowstone
