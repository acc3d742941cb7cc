#include "plan/stages.h"

#include <algorithm>
#include <unordered_set>

#include "graph/op.h"

namespace flowstone {
namespace {

// With fewer nodes besides the iterators, a second stage costs more than it can save.
constexpr int kFewestNodes = 16;

// Whether the node gives an iterator without running anything else, and may do so twice.
bool only_names_iterator(const Subgraph& subgraph, const Node& node) {
  if (!node.control_inputs.empty()) return false;
  if (node.type().starts_with("IteratorFromStringHandle")) return subgraph.is_fed(node.inputs[0]);
  return node.type() == "Iterator" || node.type() == "IteratorV2" ||
         node.type() == "OneShotIterator";
}

bool can_go_first(const Subgraph& subgraph, const Node& node) {
  if (node.type() != "IteratorGetNext" || !node.control_inputs.empty()) return false;
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (subgraph.is_fed({const_cast<Node*>(&node), i})) return false;
  }
  return !subgraph.is_fed(node.inputs[0]) && only_names_iterator(subgraph, *node.inputs[0].node);
}

// Feeding a node's outputs does not keep these from running.
std::unordered_set<const Node*> awaited_nodes(const Subgraph& subgraph, const Request& request) {
  std::unordered_set<const Node*> awaited;
  for (const Unit& unit : subgraph.units) {
    awaited.insert(unit.node->control_inputs.begin(), unit.node->control_inputs.end());
  }
  for (const Output fetch : request.fetches) {
    if (fetch.index == Request::kTarget) awaited.insert(fetch.node);
  }
  return awaited;
}

}  // namespace

std::optional<Stages> split_into_stages(const Subgraph& subgraph, const Request& request) {
  std::vector<const Node*> sources;
  for (int id : subgraph.frames[0].units) {
    const Unit& unit = subgraph.units[id];
    if (can_go_first(subgraph, *unit.node)) {
      sources.push_back(unit.node);
    } else if (!unit.writes.empty() ||
               (unit.loop != kNone ? subgraph.frames[unit.loop].has_barrier
                                   : unit.node->op->effect == Effect::kBarrier)) {
      break;
    }
  }
  if (sources.empty() || subgraph.num_nodes < kFewestNodes) return std::nullopt;

  const auto awaited = awaited_nodes(subgraph, request);
  Stages stages;
  stages.first.feeds = request.feeds;
  stages.second = request;
  for (const Node* source : sources) {
    if (awaited.contains(source)) break;
    for (int i = 0; i < std::ssize(source->outputs); ++i) {
      stages.first.fetches.push_back({const_cast<Node*>(source), i});
      stages.shapes.push_back(source->attr("output_shapes").as_shape(i));
    }
  }
  const auto is_known = [](const Shape& shape) { return shape.is_known(); };
  if (std::all_of(stages.shapes.begin(), stages.shapes.end(), is_known)) return std::nullopt;
  stages.second.feeds.append(stages.first.fetches);
  return stages;
}

}  // namespace flowstone
