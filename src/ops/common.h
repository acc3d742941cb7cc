#pragma once

// What every file of ops needs.

#include "graph/gradient_context.h"
#include "graph/kernel_context.h"
#include "graph/op.h"
#include "graph/shape_context.h"
