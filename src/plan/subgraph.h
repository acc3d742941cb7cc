#pragma once

#include <unordered_map>
#include <vector>

#include "graph/roles.h"
#include "plan/plan.h"

namespace flowstone {

// The variable behind a tensor.
struct Location {
  int variable = kNone;
  // An assignment's output names its variable for further writes, but reads as the value written.
  bool holds_value = false;
};

// A variable's value after some number of the writes in one frame.
struct Read {
  int variable = kNone;
  int version = 0;
};

// What a frame puts in order: one of its nodes, or a whole loop.
struct Unit {
  const Node* node = nullptr;  // for a loop, its first Enter
  Role role = Role::kOrdinary;
  int gpu = kNone;
  int frame = 0;      // the one it is ordered in; an Enter and an Exit count as inside their loop
  int loop = kNone;   // for a loop, the frame inside it
  Ids producers;      // of each input, as Subgraph::producer_of gives it
  Ids after;          // units of the same frame that the graph puts before it
  Location location;  // of its outputs
  Ids writes;
  SmallVector<Read, 2> reads;
  Ids readers;  // for each input that is read from a variable, the unit whose `reads` have it
};

// The top level, or the inside of one loop.
struct Frame {
  int unit = kNone;  // the loop as its parent sees it
  std::vector<int> units;
  bool has_barrier = false;
};

// The part of a graph that a request needs. The passes before lowering fill it in.
struct Subgraph {
  std::vector<Unit> units;  // the nodes, each after its inputs, and then the loops
  int num_nodes = 0;
  std::vector<Frame> frames;
  std::vector<const Node*> variables;
  std::unordered_map<const Node*, int> unit_of;
  std::unordered_map<int64_t, int> feed_of;  // by an output's key

  bool is_fed(Output output) const { return feed_of.contains(output.key()); }
  // kNone for a tensor that is fed.
  int producer_of(Output output) const { return is_fed(output) ? kNone : unit_of.at(output.node); }
  Location location_of(Output output) const;
  // The variable whose final value a fetch of this tensor gives, or kNone.
  int variable_fetched_as(Output output) const;
  int parent_of(int frame) const { return units[frames[frame].unit].frame; }
};

// The passes, in the order in which they run.
Subgraph prune(const Request& request);
void assign_frames(Subgraph& subgraph, const Request& request);
void resolve_variables(Subgraph& subgraph);
void schedule(Subgraph& subgraph);
void assign_versions(Subgraph& subgraph);

// Whether the node is the initializer that was made with the variable.
bool is_initializer_of(const Node& node, const Node& variable);

// Throws an error that blames the node.
[[noreturn]] void refuse(const Node& node, Code code, std::string message);

}  // namespace flowstone
