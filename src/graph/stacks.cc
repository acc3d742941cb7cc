#include "graph/stacks.h"

#include "graph/flow_context.h"
#include "graph/roles.h"

namespace flowstone {
namespace {

bool forwards_handle(const Node& node) {
  return role_of(node) == Role::kSwitch || is_loop_invariant(node);
}

}  // namespace

bool is_push(const Node& node) { return node.type() == "StackPushV2"; }
bool is_pop(const Node& node) { return node.type() == "StackPopV2"; }

StackUses uses_of_stack(Output handle) {
  const Node* source = handle.node;
  while (forwards_handle(*source)) source = source->inputs[0].node;
  StackUses uses{.is_complete = source->type() == "StackV2"};
  for (std::vector<const Node*> holders = {source}; !holders.empty();) {
    const Node& holder = *holders.back();
    holders.pop_back();
    for (Node* consumer : holder.consumers) {
      const bool is_the_stack = consumer->inputs[0].node == &holder;
      if (forwards_handle(*consumer)) {
        holders.push_back(consumer);
      } else if (is_the_stack && is_push(*consumer)) {
        uses.pushes.push_back(consumer);
      } else if (is_pop(*consumer)) {
        uses.pops.push_back(consumer);
      } else {
        uses.is_complete = false;
      }
    }
  }
  return uses;
}

}  // namespace flowstone
