#include "graph/roles.h"

#include <array>

#include "graph/op.h"

namespace flowstone {

Role role_of(const Node& node) {
  static constexpr std::array<std::pair<std::string_view, Role>, 11> kRoles = {{
      {"Const", Role::kConstant},
      {"Variable", Role::kVariable},
      {"VariableV2", Role::kVariable},
      {"VarHandleOp", Role::kVariable},
      {"Switch", Role::kSwitch},
      {"Merge", Role::kMerge},
      {"Enter", Role::kEnter},
      {"Exit", Role::kExit},
      {"NextIteration", Role::kNextIteration},
      {"LoopCond", Role::kLoopCond},
      {"ControlTrigger", Role::kControlTrigger},
  }};
  std::string_view type = node.op->name;
  if (type.starts_with("Ref")) type.remove_prefix(3);
  for (const auto& [name, role] : kRoles) {
    if (type == name) return role;
  }
  return Role::kOrdinary;
}

std::span<Node* const> awaited_by(const Node& node) {
  if (node.control_inputs.empty() || find_attr(node.attrs, kGateAttr) != nullptr) return {};
  return node.control_inputs;
}

int back_edge_of(const Node& node) {
  if (role_of(node) != Role::kMerge) return -1;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (role_of(*node.inputs[i].node) == Role::kNextIteration) return i;
  }
  return -1;
}

}  // namespace flowstone
