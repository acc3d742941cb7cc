#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "plan/plan.h"

namespace flowstone {

struct Devices {
  int cpus = 1;  // all of them name the same processor
  bool allow_soft_placement = false;
  std::string job = "localhost";  // or the job of the local server that the session is on
  std::vector<int> gpus;          // the CUDA back end's numbers for GPU:0, GPU:1, ...
  bool keeps_to_host = false;     // as a dataset's functions do, whatever their nodes ask for
};

struct Placement {
  int gpu = kNone;
  int cpu = 0;

  std::string name(const Devices& devices) const;
};

// Where the node runs. That depends on the graph alone, so a variable stays in one place from
// request to request. Throws if the node asks for what cannot be, unless placement is soft.
Placement place(const Node& node, const Graph& graph, const Devices& devices);

}  // namespace flowstone
