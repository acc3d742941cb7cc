#include "autodiff/paths.h"

#include <algorithm>
#include <queue>

#include "autodiff/accumulate.h"
#include "graph/flow_context.h"
#include "graph/roles.h"
#include "graph/stacks.h"

namespace flowstone {
namespace {

bool carries_gradient(Output x) {
  const DType dtype = gradient_dtype(x);
  return is_floating(dtype) || is_complex(dtype) || dtype == DType::kVariant;
}

// The attr marks the exits of a loop that was made with back_prop=False.
bool stops_gradient(const Node& node) {
  return node.type() == "StopGradient" || find_attr(node.attrs, "_stops_gradient") != nullptr;
}

// A loop's own Merge, whether or not its back edge exists yet.
bool heads_loop(const Node& node) {
  if (role_of(node) != Role::kMerge) return false;
  const Node& first = *node.inputs[0].node;
  return back_edge_of(node) >= 0 || (role_of(first) == Role::kEnter && !is_loop_invariant(first));
}

}  // namespace

Paths::Paths(const GradientRequest& request) : request_(request) {
  for (const auto* outputs : {&request.xs, &request.ys}) {
    for (const Output output : *outputs) {
      const FlowContext* loop = region_of(output.node->context);
      if (loop == nullptr) continue;
      fail(Code::kInvalidArgument,
           "'{}' is inside the while loop '{}', so its gradient can be asked for only there",
           output.name(), loop->name);
    }
  }
  for (const Output output : request.stop) stopped_.insert(output.key());
  std::vector<std::pair<Output, Node*>> saved;
  const std::vector<Node*> nodes = find_descendants(find_ancestors(saved));
  for (const auto& [value, pop] : saved) {
    if (!varies(value)) continue;
    fail(Code::kUnimplemented,
         "gradients of a while loop's gradient are not supported ('{}' is part of one)", pop->name);
  }
  put_in_order(nodes);
}

FlowContext* Paths::region_of(FlowContext* context) const {
  FlowContext* loop = loop_of(context);
  return is_within(request_.site.context, loop) ? nullptr : loop;
}

// `saved` gets the values that reach the ys by way of a stack.
std::unordered_set<Node*> Paths::find_ancestors(
    std::vector<std::pair<Output, Node*>>& saved) const {
  std::unordered_set<Node*> ancestors;
  for (std::vector<Output> stack = request_.ys; !stack.empty();) {
    Node& node = *stack.back().node;
    const bool ends_here = !carries_gradient(stack.back()) || is_stopped(stack.back());
    stack.pop_back();
    // Within a loop's body, a gradient concerns the current iteration alone.
    if (ends_here || (heads_loop(node) && region_of(node.context) == nullptr)) continue;
    if (!ancestors.insert(&node).second) continue;
    if (stops_gradient(node)) continue;
    stack.insert(stack.end(), node.inputs.begin(), node.inputs.end());
    if (!is_pop(node)) continue;
    for (const Node* push : uses_of_stack(node.inputs[0]).pushes) {
      saved.emplace_back(push->inputs[1], &node);
      stack.push_back(push->inputs[1]);
    }
  }
  return ancestors;
}

std::vector<Node*> Paths::find_descendants(const std::unordered_set<Node*>& ancestors) {
  // A node's own list mixes the consumers of all its outputs, of which a Split has many.
  std::unordered_multimap<decltype(Output().key()), Node*> consumers;
  for (Node* node : ancestors) {
    if (stops_gradient(*node)) continue;
    for (const Output input : node->inputs) consumers.emplace(input.key(), node);
  }
  std::vector<Node*> nodes;
  std::unordered_set<const Node*> seen;
  for (std::vector<Output> stack = request_.xs; !stack.empty();) {
    const Output output = stack.back();
    stack.pop_back();
    if (!carries_gradient(output) || !varying_.insert(output.key()).second) continue;
    for (auto [use, end] = consumers.equal_range(output.key()); use != end; ++use) {
      Node* consumer = use->second;
      if (!seen.insert(consumer).second) continue;
      nodes.push_back(consumer);
      for (int i = 0; i < std::ssize(consumer->outputs); ++i) {
        if (!is_stopped({consumer, i})) stack.push_back({consumer, i});
      }
    }
  }
  return nodes;
}

// Consumers come first, and otherwise the newest. A loop goes by the id of its LoopCond.
void Paths::put_in_order(const std::vector<Node*>& nodes) {
  struct Vertex {
    Step step;
    const FlowContext* region = nullptr;
    int consumers = 0;
    std::vector<int> producers;
  };
  std::unordered_map<int, Vertex> vertices;
  const auto loop_around = [&](const Node& node) {
    return region_of(role_of(node) == Role::kExit ? node.inputs[0].node->context : node.context);
  };
  const auto seen_from_outside = [&](const Node& node, Role border) {
    FlowContext* loop = role_of(node) == border ? loop_around(node) : nullptr;
    if (loop == nullptr) return node.id;
    require(static_cast<bool>(loop->predicate), "the while loop '{}' is not finished", loop->name);
    vertices.try_emplace(loop->predicate.node->id, Vertex{{nullptr, loop}, region_of(loop->outer)});
    return loop->predicate.node->id;
  };
  for (Node* node : nodes) vertices[node->id] = {{node, nullptr}, loop_around(*node)};
  for (Node* node : nodes) {
    const int consumer = seen_from_outside(*node, Role::kEnter);
    for (const Output input : node->inputs) {
      if (!vertices.contains(input.node->id) || role_of(*input.node) == Role::kNextIteration)
        continue;
      const int producer = seen_from_outside(*input.node, Role::kExit);
      vertices[consumer].producers.push_back(producer);
      ++vertices[producer].consumers;
    }
  }

  std::priority_queue<int> ready;
  for (const auto& [id, vertex] : vertices) {
    if (vertex.consumers == 0) ready.push(id);
  }
  std::size_t ordered = 0;
  for (; !ready.empty(); ++ordered) {
    const Vertex& vertex = vertices[ready.top()];
    ready.pop();
    steps_[vertex.region].push_back(vertex.step);
    for (int producer : vertex.producers) {
      if (--vertices[producer].consumers == 0) ready.push(producer);
    }
  }
  require(ordered == vertices.size(), "the graph has a cycle that is not a while loop");
}

}  // namespace flowstone
