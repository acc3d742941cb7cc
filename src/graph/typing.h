#pragma once

#include "graph/node.h"
#include "graph/signature.h"

namespace flowstone {

// Checks a node's inputs and attrs against its op's signature, completes the attrs, and makes
// outputs of the right dtypes. The declared attrs end up first, in the signature's order.
void assign_types(Node& node);

// The argument that each of a node's inputs belongs to.
SmallVector<const Signature::Argument*, 8> arguments_of(const Node& node);

}  // namespace flowstone
