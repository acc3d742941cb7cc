#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>

#include "graph/builder.h"
#include "graph/flow_context.h"
#include "graph/node.h"

namespace flowstone {

struct NodeSpec {
  std::string type;
  std::string name;  // exact, and not yet in the graph
  std::vector<Output> inputs;
  Attrs attrs;
};

// Nodes are never removed and never move. One thread builds at a time, while others may run it.
class Graph {
 public:
  int size() const { return static_cast<int>(nodes_.size()); }
  Node& node(int id) { return nodes_[id]; }
  const Node& node(int id) const { return nodes_[id]; }
  Node* find(std::string_view name) const;

  // "name", then "name_1", "name_2", ... Case does not tell names apart here.
  std::string unique_name(const std::string& name, bool mark_as_used = true);

  // Checks types and shapes. Inputs from outside the site's branch or loop are brought into it.
  Node& add_node(NodeSpec spec, const Site& site);
  // The same with inputs taken as they are, for the nodes that cross such borders.
  Node& add_border_node(NodeSpec spec, const Site& site);

  FlowContext& add_context(FlowContext context);

  void refine_shape(Output output, const Shape& shape);
  void replace_input(Node& node, int i, Output input);
  void add_control_input(Node& node, Node& input);
  void set_device(Node& node, std::string device);
  void set_attr(Node& node, const std::string& name, Attr value);

  // Keeps builders out while a plan reads the graph.
  std::unique_lock<std::mutex> lock_for_planning();
  // Counts changes to nodes that a plan may have seen.
  int revision() const { return revision_; }

 private:
  std::unique_lock<std::mutex> lock_for_editing(const Node& node);

  std::deque<Node> nodes_;
  std::deque<FlowContext> contexts_;
  std::unordered_map<std::string_view, Node*> by_name_;
  std::unordered_map<std::string, int> name_uses_;
  std::mutex mutex_;
  int planned_size_ = 0;
  std::atomic<int> revision_ = 0;
};

}  // namespace flowstone
