#pragma once

#include "plan/simplify.h"

namespace flowstone {

// Adds the instructions that the node's op spells itself out in, and returns the slots of its
// results. Returns none if the op declines.
Ids expand(Plan& plan, Simplifier& simplifier, const Instruction& instruction);

}  // namespace flowstone
