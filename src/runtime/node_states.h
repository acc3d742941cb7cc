#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "core/function_ref.h"
#include "graph/node.h"

namespace flowstone {

// The name under which nodes, also of different graphs, share one state. Empty if the node's state
// is its own.
std::string shared_key(const Node& node);

// What stateful nodes keep between runs. Thread-safe.
class NodeStates {
 public:
  Handle get(const Node& node, FunctionRef<Handle()> make);
  // Frees them. A run that is still under way is cancelled, rather than start a state afresh.
  void close();

 private:
  struct States {
    std::unordered_map<const Node*, Handle> own;
    std::unordered_map<std::string, Handle> shared;
  };

  std::mutex mutex_;
  States states_;
  bool is_closed_ = false;
};

}  // namespace flowstone
