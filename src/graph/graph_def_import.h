#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace flowstone {

namespace proto {
class GraphDef;
}  // namespace proto

struct ImportOptions {
  // Its scope prefixes the new names, and its control inputs hold up the nodes without inputs.
  Site site;
  // Tensors of the graph to use for those of the file: "x:0", "x", or "^x" for control edges.
  std::map<std::string, Output> input_map;
  // Tensors and nodes that the file must have.
  std::vector<std::string> required;
  bool clear_devices = false;
};

// The new nodes, by their names in the file.
using ImportedNodes = std::unordered_map<std::string, Node*>;

// Calls are inlined, and If, Case and While become branches and loops. A node that flowstone cannot
// run is imported all the same, and is an error only in a run that needs it.
ImportedNodes import_graph_def(Graph& graph, const proto::GraphDef& message,
                               const ImportOptions& options = {});

// From the bytes of a file.
ImportedNodes import_graph_def(Graph& graph, std::string_view bytes,
                               const ImportOptions& options = {});

// The types of the nodes that flowstone cannot run, sorted.
std::vector<std::string> unknown_ops(const Graph& graph);

}  // namespace flowstone
