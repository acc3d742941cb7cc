#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace flowstone {

// The worst of a tensor's elements.
enum class Finiteness : char { kFinite, kInfinite, kNan };

Finiteness finiteness_of(const Tensor& value);
std::string_view name_of(Finiteness finiteness);
// "float32[3], from -1 to 2, 1 NaN"
std::string describe_range(const Tensor& value);

// What a check of numerics tells the user.
struct NumericsReport {
  std::string summary;
  std::vector<std::pair<std::string, std::string>> places;  // a caption and a Node::origin
  std::vector<std::string> values;

  // Adds where the node was made, which for a gradient is where its forward op was.
  void locate(const Node& node, Graph& graph);
};

}  // namespace flowstone
