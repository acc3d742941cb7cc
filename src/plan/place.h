#pragma once

#include <string>

#include "graph/node.h"

namespace flowstone {

struct Devices {
  int cpus = 1;  // all of them name the same processor
  bool allow_soft_placement = false;
};

// The full name of the device that the node runs on. Throws if it asks for one that is missing.
std::string place(const Node& node, const Devices& devices);

}  // namespace flowstone
