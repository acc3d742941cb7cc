// Finds the nodes that a request needs.

#include "graph/op.h"
#include "graph/opaque.h"
#include "plan/subgraph.h"

namespace flowstone {
namespace {

constexpr int kBeingVisited = -2;

class Pruner {
 public:
  explicit Pruner(Subgraph& subgraph) : subgraph_(subgraph) {}

  void require_output(Output output) {
    if (output.index == Request::kTarget ? !is_stand_in(*output.node) : !subgraph_.is_fed(output)) {
      roots_.push_back(output.node);
    }
  }

  void run() {
    // A visit may add roots.
    std::size_t next = 0;
    while (next < roots_.size()) visit(roots_[next++]);
  }

 private:
  struct Visit {
    const Node* node;
    int next = 0;
  };

  // Waiting for a placeholder that is fed is waiting for nothing.
  bool is_stand_in(Node& node) const {
    return node.type().starts_with("Placeholder") && subgraph_.is_fed({&node, 0});
  }

  // The node behind data or control input i, or null if it need not run first.
  const Node* dependency(const Node& node, int i) {
    const int num_inputs = static_cast<int>(node.inputs.size());
    if (i >= num_inputs) {
      Node* control = awaited_by(node)[i - num_inputs];
      return is_stand_in(*control) ? nullptr : control;
    }
    if (subgraph_.is_fed(node.inputs[i])) return nullptr;
    const Node* producer = node.inputs[i].node;
    if (role_of(*producer) != Role::kNextIteration) return producer;
    if (back_edge_of(node) != i) {
      refuse(node, Code::kInvalidArgument, "only a Merge may take a value from a NextIteration");
    }
    roots_.push_back(producer);
    return nullptr;
  }

  void visit(const Node* root) {
    std::vector<Visit> stack;
    const auto enter = [&](const Node* node) {
      const auto [found, is_new] = subgraph_.unit_of.try_emplace(node, kBeingVisited);
      if (is_new) {
        stack.push_back({node});
      } else if (found->second == kBeingVisited) {
        refuse(*node, Code::kInvalidArgument, "the graph has a cycle through this node");
      }
    };
    enter(root);
    while (!stack.empty()) {
      const Node& node = *stack.back().node;
      const int i = stack.back().next++;
      if (i < std::ssize(node.inputs) + std::ssize(awaited_by(node))) {
        if (const Node* next = dependency(node, i)) enter(next);
        continue;
      }
      subgraph_.unit_of[&node] = subgraph_.num_nodes++;
      subgraph_.units.push_back({.node = &node, .role = role_of(node)});
      stack.pop_back();
    }
  }

  Subgraph& subgraph_;
  std::vector<const Node*> roots_;
};

}  // namespace

Subgraph prune(const Request& request) {
  Subgraph subgraph;
  for (int i = 0; i < std::ssize(request.feeds); ++i) subgraph.feed_of[request.feeds[i].key()] = i;
  Pruner pruner(subgraph);
  for (const Output fetch : request.fetches) pruner.require_output(fetch);
  pruner.run();
  std::vector<const Node*> opaque;
  for (const Unit& unit : subgraph.units) {
    if (is_opaque(*unit.node)) opaque.push_back(unit.node);
  }
  if (!opaque.empty()) refuse_opaque_nodes(opaque);
  for (Unit& unit : subgraph.units) {
    for (const Output input : unit.node->inputs)
      unit.producers.push_back(subgraph.producer_of(input));
  }
  return subgraph;
}

void refuse(const Node& node, Code code, std::string message) {
  Error error(code, std::move(message));
  error.blame(node.id, "in " + node.describe());
  throw Error(error);
}

}  // namespace flowstone
