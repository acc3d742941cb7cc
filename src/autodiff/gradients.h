#pragma once

#include <functional>
#include <vector>

#include "graph/gradient_context.h"

namespace flowstone {

struct GradientRequest {
  std::vector<Output> ys;
  std::vector<Output> xs;
  std::vector<Gradient> grad_ys;  // empty, or one for each y; a missing one stands for ones
  std::vector<Output> stop;       // treated as constants
  Site site;
  bool colocate = false;  // put each gradient on the device of its forward node
  bool gate = false;      // none of a node's gradients is ready before all are; see kGateAttr

  // Where `is_overridden` holds, `override` replaces the op's own rule.
  std::function<bool(const Node&)> is_overridden;
  std::function<void(GradientContext&)> override;
};

// Adds the nodes of d(sum of ys)/dx for each x. The result is empty where no y depends on x.
std::vector<Gradient> add_gradients(Graph& graph, const GradientRequest& request);

}  // namespace flowstone
