#pragma once

// All of flowstone's C++ API. This is the one header to include.

#include "flowstone/array.h"
#include "flowstone/error.h"
#include "flowstone/graph.h"
#include "flowstone/model.h"
#include "flowstone/ops.h"
#include "flowstone/session.h"
#include "flowstone/summary_writer.h"
#include "flowstone/training.h"

namespace flowstone {

// The engine has a Tensor, a Graph and a Session of its own, so the API's live one level down.
using namespace api;

}  // namespace flowstone
