#pragma once

#include "graph/gradient_context.h"

namespace flowstone {

// A Switch's gradient is a Merge of what its sides give, with zeros for a side that gives nothing.
void switch_gradient(GradientContext& g);

// A Merge's gradient goes to the input that was alive.
void merge_gradient(GradientContext& g, int input);

}  // namespace flowstone
