#include "runtime/node_states.h"

#include "runtime/run_control.h"

namespace flowstone {

std::string shared_key(const Node& node) {
  const Attr* name = find_attr(node.attrs, "shared_name");
  if (name == nullptr || name->as_string().empty()) return {};
  const Attr* container = find_attr(node.attrs, "container");
  // The type keeps a queue from being taken for a table of the same name.
  return node.type() + '\0' + (container == nullptr ? "" : container->as_string()) + '\0' +
         name->as_string();
}

Handle NodeStates::get(const Node& node, FunctionRef<Handle()> make) {
  const std::string key = shared_key(node);
  const auto entry = [&]() -> Handle& {
    if (is_closed_) fail_as_closed();
    return key.empty() ? states_.own[&node] : states_.shared[key];
  };
  if (const std::lock_guard lock(mutex_); entry()) return entry();
  // Making a state may run a function, which has states too.
  const Handle made = make();
  const std::lock_guard lock(mutex_);
  if (!entry()) entry() = made;
  return entry();
}

void NodeStates::close() {
  // A state may have to wait for threads that still use this store, so it goes after the lock.
  States dropped;
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  std::swap(dropped, states_);
}

}  // namespace flowstone
