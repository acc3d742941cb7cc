// Prepares the error for a fetch that has no value, because a branch was not taken.

#include "plan/untaken.h"

#include <algorithm>
#include <set>

#include "graph/flow_context.h"

namespace flowstone {
namespace {

void add_inputs(const Node& node, std::vector<Output>& sources) {
  sources.insert(sources.end(), node.inputs.begin(), node.inputs.end());
  for (Node* control : node.control_inputs) sources.push_back({control, Request::kTarget});
}

// A loop's results are dead if anything that enters it is.
std::vector<Output> sources_of(const Node& node, const Subgraph& subgraph) {
  std::vector<Output> sources;
  if (role_of(node) != Role::kExit) {
    add_inputs(node, sources);
    return sources;
  }
  const int frame = subgraph.units[subgraph.unit_of.at(&node)].frame;
  for (const int id : subgraph.frames[frame].units) {
    if (subgraph.units[id].role == Role::kEnter) add_inputs(*subgraph.units[id].node, sources);
  }
  return sources;
}

// Both a cond's own Switch and its branches are named directly under its scope.
std::string name_of_cond(const Node& gate) {
  if (!brings_into_branch(gate) && !gate.name.ends_with("/Switch")) return gate.name;
  const std::string& name = brings_into_branch(gate) ? gate.context->name : gate.name;
  return name.substr(0, name.rfind('/'));
}

}  // namespace

std::vector<Plan::Need> needs_of(Output fetch, const Subgraph& subgraph, const Guards& guards,
                                 FunctionRef<int(Output)> guard_of) {
  const int whole = guard_of(fetch);
  if (whole == kAlways) return {};
  std::vector<Output> gates;
  std::set<std::pair<int, int>> seen;
  for (std::vector<Output> stack = {fetch}; !stack.empty();) {
    const Output output = stack.back();
    stack.pop_back();
    const int guard = guard_of(output);
    if (guard == kAlways || (whole == Guards::kNever && guard != whole)) continue;
    if (!seen.emplace(output.node->id, output.index).second) continue;
    if (role_of(*output.node) == Role::kSwitch && output.index != Request::kTarget &&
        guards.implies(whole, guard)) {
      gates.push_back(output);
    }
    for (const Output source : sources_of(*output.node, subgraph)) stack.push_back(source);
  }

  // Nodes are numbered after those that they depend on.
  std::sort(gates.begin(), gates.end(), [&](Output a, Output b) {
    return subgraph.unit_of.at(a.node) < subgraph.unit_of.at(b.node);
  });
  std::vector<Plan::Need> needs;
  std::set<int> named;
  for (const Output gate : gates) {
    if (!named.insert(guard_of(gate)).second) continue;
    needs.push_back({guard_of(gate),
                     text("'{}' has no value: it needs the {} branch of '{}', which was not taken",
                          fetch.name(), gate.index == 1, name_of_cond(*gate.node))});
  }
  needs.push_back({whole, text("'{}' has no value in this run", fetch.name())});
  return needs;
}

}  // namespace flowstone
