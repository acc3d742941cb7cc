#pragma once

#include "plan/plan.h"

namespace flowstone {

// The slots by which a loop multiplies in every iteration, and which stay the same throughout.
// `repeat` is the position of the loop's kRepeat in a finished plan.
Ids invariant_weights(const Plan& plan, int repeat);

}  // namespace flowstone
