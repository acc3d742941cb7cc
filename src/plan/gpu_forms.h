#pragma once

#include "graph/node.h"

namespace flowstone {

// What becomes of a node that is meant for a GPU.
enum class GpuForm {
  kDevice,
  kHost,     // bookkeeping, or arithmetic that is host code: accepted there, and run on the CPU
  kMissing,  // strings, files, queues, the user's code
};

GpuForm gpu_form(const Node& node);

// Whether the node only passes this input on or looks at its shape, so that it may be anywhere.
bool leaves_in_place(const Node& node, int input);

}  // namespace flowstone
