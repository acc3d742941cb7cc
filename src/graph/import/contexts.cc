// A file has only Switch, Merge, Enter and Exit nodes, but gradients need the branches and loops.
// The contexts found here get their pivots when something is first built in them.

#include "graph/import/draft.h"
#include "graph/roles.h"

namespace flowstone::importing {

FlowContext* ContextFinder::add(FlowContext context) {
  const int depth = depths_[context.outer] + 1;
  FlowContext* added = &graph_.add_context(std::move(context));
  depths_[added] = depth;
  return added;
}

FlowContext* ContextFinder::deeper(FlowContext* a, FlowContext* b) {
  return depths_[b] > depths_[a] ? b : a;
}

// A Switch stays outside the branches that its outputs open, since it may serve both.
FlowContext* ContextFinder::context_of(Output output) {
  const Node& node = *output.node;
  if (node.id < first_id_) return base_;
  if (role_of(node) != Role::kSwitch) return node.context;
  const Output predicate = node.inputs[1];
  if (role_of(*predicate.node) == Role::kLoopCond) return node.context;
  const auto original = originals_.find(predicate.node);
  const int64_t key = (original == originals_.end() ? predicate : original->second).key();
  FlowContext*& branch = branches_[{node.context, key, output.index}];
  if (branch == nullptr) {
    branch = add({.outer = node.context,
                  .name = node.name,
                  .predicate = predicate,
                  .taken_if = output.index == 1});
  }
  return branch;
}

void ContextFinder::place(Node& node) {
  const Role role = role_of(node);
  FlowContext* context = base_;
  for (const Output input : node.inputs) context = deeper(context, context_of(input));
  if (role == Role::kMerge) {
    for (const Output input : node.inputs) {
      const FlowContext* source = context_of(input);
      while (!is_within(source, context)) context = context->outer;
    }
  } else {
    for (const Node* control : node.control_inputs) {
      if (control->id >= first_id_) context = deeper(context, control->context);
    }
  }

  FlowContext* loop = loop_of(context);
  const bool is_in_new_loop = loop != loop_of(base_);
  if (role == Role::kEnter) {
    const std::string& name = node.attr("frame_name").as_string();
    FlowContext*& entered = loops_[{loop, name}];
    if (entered == nullptr) {
      entered =
          add({.kind = FlowContext::Kind::kLoop,
               .outer = context,
               .name = name,
               .parallel_iterations = static_cast<int>(node.attr("parallel_iterations").as_int())});
    }
    context = entered;
  } else if (role == Role::kExit && is_in_new_loop) {
    context = loop->outer;
  } else if (role == Role::kControlTrigger && is_in_new_loop) {
    context = loop;
  } else if (role == Role::kLoopCond && is_in_new_loop) {
    loop->predicate = {&node, 0};
  } else if (node.type() == "Identity") {
    const auto earlier = originals_.find(node.inputs[0].node);
    const Output original = earlier == originals_.end() ? node.inputs[0] : earlier->second;
    originals_[&node] = original;
  }
  node.context = context;
}

}  // namespace flowstone::importing
