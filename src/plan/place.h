#pragma once

#include <string>

#include "graph/node.h"

namespace flowstone {

struct Devices {
  int cpus = 1;  // all of them name the same processor
  bool allow_soft_placement = false;
  std::string job = "localhost";  // or the job of the local server that the session is on
};

// The full name of the device that the node runs on. Throws if it asks for one that is missing.
std::string place(const Node& node, const Devices& devices);

}  // namespace flowstone
