#pragma once

#include "core/dtype.h"

namespace flowstone {

// A kernel's attempt that has taken something, and gives it back if destroyed before keep(). The
// executor holds it after the kernel is done, until the run has had an effect or has ended, so a
// run that is interrupted in a later wait loses nothing.
class Claim : public Resource {
 public:
  virtual void keep() = 0;
};

}  // namespace flowstone
