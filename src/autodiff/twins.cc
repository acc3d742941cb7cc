#include "autodiff/twins.h"

#include <algorithm>

#include "graph/op.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

// Enough for the seeds, shapes and axes that each call makes anew.
constexpr int kDeepestComparison = 6;

}  // namespace

Twins::Twins(const GradientRequest& request, Paths& paths) : request_(request), paths_(paths) {
  for (const auto* outputs : {&request.xs, &request.stop}) {
    for (const Output output : *outputs) named_.insert(output.node);
  }
  std::unordered_multimap<std::size_t, Node*> seen;
  const std::vector<Paths::Step>& steps = paths.steps_in(nullptr);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    Node* node = step->node;
    if (node == nullptr || !is_eligible(*node)) continue;
    std::size_t hash = std::hash<const Op*>()(node->op);
    for (const Output input : node->inputs) {
      if (paths.varies(input)) hash = hash * 1000003 + first_of(input).key();
    }
    // A few candidates will do, however many slices are taken of one tensor.
    auto [twin, end] = seen.equal_range(hash);
    int tries = 8;
    while (twin != end && --tries > 0 && !are_alike(*node, *twin->second, kDeepestComparison))
      ++twin;
    if (twin != end && tries > 0) {
      firsts_[node] = twin->second;
    } else {
      seen.emplace(hash, node);
    }
  }
}

Output Twins::first_of(Output output) const {
  const auto found = firsts_.find(output.node);
  return found == firsts_.end() ? output : Output{found->second, output.index};
}

bool Twins::is_eligible(const Node& node) const {
  const Role role = role_of(node);
  return node.name.find(kGradientScope) != std::string::npos && node.context == nullptr &&
         node.control_inputs.empty() && node.op->effect == Effect::kNone &&
         (role == Role::kConstant || (role == Role::kOrdinary && !node.inputs.empty())) &&
         !named_.contains(&node) && !(request_.is_overridden && request_.is_overridden(node));
}

bool Twins::are_alike(const Node& a, const Node& b, int depth) const {
  if (a.op != b.op || a.inputs.size() != b.inputs.size() || a.attrs != b.attrs) return false;
  for (std::size_t i = 0; i < a.inputs.size(); ++i) {
    const Output x = a.inputs[i];
    const Output y = b.inputs[i];
    // A variable may change between two reads.
    if (x.info().is_ref || x.dtype() == DType::kResource) return false;
    if (first_of(x) == first_of(y)) continue;
    if (depth == 0 || x.index != y.index || paths_.varies(x) || paths_.varies(y) ||
        !is_eligible(*x.node) || !is_eligible(*y.node) || !are_alike(*x.node, *y.node, depth - 1)) {
      return false;
    }
  }
  return true;
}

}  // namespace flowstone
