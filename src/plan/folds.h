#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/inference.h"

namespace flowstone {

// Folds nodes for all the plans of one request. What follows from large constants, as frozen
// weights that are cast or transposed do, is computed and held once.
class Folds {
 public:
  // Gives the outputs their values, where the inputs and a limit on sizes allow it.
  void fold(const Node& node, const InputInfos& inputs, std::span<TensorInfo> outputs);

  // A folded value lives as long as its plan, so beyond this many elements it may not be larger
  // than what it replaces.
  static constexpr int64_t kAlwaysFolded = 1 << 14;

 private:
  struct Fold {
    std::vector<Tensor> inputs;
    std::vector<TensorInfo> outputs;
  };

  std::unordered_map<const Node*, Fold> large_;
};

}  // namespace flowstone
