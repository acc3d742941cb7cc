// Sorts nodes into loops, and turns the graph's edges into edges between the units of each frame.

#include <map>

#include "plan/subgraph.h"

namespace flowstone {
namespace {

// Later passes recurse on loops within loops.
constexpr int kDeepestNesting = 100;

// The frame that sees a node's outputs.
int output_frame(const Subgraph& subgraph, int unit) {
  const Unit& producer = subgraph.units[unit];
  return producer.role == Role::kExit ? subgraph.parent_of(producer.frame) : producer.frame;
}

// The units that a node waits for, back edges aside. kNone stands for a feed.
Ids dependencies_of(const Subgraph& subgraph, const Node& node) {
  Ids found;
  const int back_edge = back_edge_of(node);
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (i != back_edge) found.push_back(subgraph.producer_of(node.inputs[i]));
  }
  for (const Node* control : awaited_by(node)) {
    const auto unit = subgraph.unit_of.find(control);
    if (unit != subgraph.unit_of.end()) found.push_back(unit->second);
  }
  return found;
}

int frame_of_inputs(const Subgraph& subgraph, const Node& node, const Ids& dependencies) {
  int frame = kNone;
  for (int unit : dependencies) {
    const int seen_in = unit == kNone ? 0 : output_frame(subgraph, unit);
    if (frame != kNone && frame != seen_in) {
      refuse(node, Code::kInvalidArgument,
             "its inputs are in different while loops; a tensor inside a loop cannot be fed");
    }
    frame = seen_in;
  }
  return frame == kNone ? 0 : frame;
}

int add_frame(Subgraph& subgraph, const Node& enter, int parent) {
  int depth = 0;
  for (int frame = parent; frame != 0; frame = subgraph.parent_of(frame)) ++depth;
  if (depth >= kDeepestNesting) {
    refuse(enter, Code::kUnimplemented, text("loops nest more than {} deep", kDeepestNesting));
  }
  const int frame = static_cast<int>(subgraph.frames.size());
  const int unit = static_cast<int>(subgraph.units.size());
  subgraph.frames.push_back({.unit = unit});
  subgraph.frames[parent].units.push_back(unit);
  subgraph.units.push_back({.node = &enter, .frame = parent, .loop = frame});
  return frame;
}

void check_loop_head(const Subgraph& subgraph, const Unit& merge) {
  const Node& node = *merge.node;
  const int back_edge = back_edge_of(node);
  if (back_edge < 0) return;
  const int first =
      node.inputs.size() == 2 ? subgraph.producer_of(node.inputs[1 - back_edge]) : kNone;
  const int next = subgraph.producer_of(node.inputs[back_edge]);
  if (first == kNone || next == kNone || subgraph.units[first].role != Role::kEnter ||
      subgraph.units[next].frame != merge.frame) {
    refuse(
        node, Code::kInvalidArgument,
        "a loop variable needs one Enter and one NextIteration of its loop, neither of them fed");
  }
}

}  // namespace

void assign_frames(Subgraph& subgraph, const Request& request) {
  subgraph.frames.emplace_back();
  std::map<std::pair<int, std::string>, int> loops;
  for (int unit = 0; unit < subgraph.num_nodes; ++unit) {
    const Node& node = *subgraph.units[unit].node;
    const Role role = subgraph.units[unit].role;
    const Ids dependencies = dependencies_of(subgraph, node);
    int frame = frame_of_inputs(subgraph, node, dependencies);
    int waiter = unit;
    if (role == Role::kEnter) {
      int& loop = loops[{frame, node.attr("frame_name").as_string()}];
      if (loop == 0) loop = add_frame(subgraph, node, frame);
      frame = loop;
      waiter = subgraph.frames[loop].unit;
    } else if (frame == 0 && (role == Role::kExit || role == Role::kNextIteration)) {
      refuse(node, Code::kInvalidArgument, "it is not inside a while loop");
    }
    subgraph.units[unit].frame = frame;
    subgraph.frames[frame].units.push_back(unit);
    for (int dependency : dependencies) {
      if (dependency == kNone) continue;
      const Unit& producer = subgraph.units[dependency];
      subgraph.units[waiter].after.push_back(
          producer.role == Role::kExit ? subgraph.frames[producer.frame].unit : dependency);
    }
  }
  for (int unit = 0; unit < subgraph.num_nodes; ++unit)
    check_loop_head(subgraph, subgraph.units[unit]);
  for (const Output fetch : request.fetches) {
    const auto unit = subgraph.unit_of.find(fetch.node);
    if (unit != subgraph.unit_of.end() && output_frame(subgraph, unit->second) != 0) {
      refuse(*fetch.node, Code::kInvalidArgument,
             "it is inside a while loop and cannot be fetched");
    }
  }
}

}  // namespace flowstone
