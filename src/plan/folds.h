#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/inference.h"
#include "graph/op.h"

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
    void (*kernel)(KernelContext&) = nullptr;
    std::vector<Tensor> inputs;
    std::vector<TensorInfo> outputs;
  };

  // By id and type, since each plan makes the parts of an expanded node anew.
  std::map<std::pair<int, std::string>, Fold> large_;
};

}  // namespace flowstone
