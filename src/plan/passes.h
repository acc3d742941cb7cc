#pragma once

#include <span>

#include "plan/feed_shapes.h"
#include "plan/folds.h"
#include "plan/subgraph.h"

namespace flowstone {

// The passes that follow those of subgraph.h, in the order in which they run.
Plan lower(const Subgraph& subgraph, const Request& request, const FeedShapes& feed_shapes,
           const ReshapedVariables& reshaped, Folds& folds, bool optimize);
void leave_broadcasts_to_maps(Plan& plan);
void remove_unused(Plan& plan);
void hoist_invariants(Plan& plan);
// Puts a body's arithmetic in one stretch, after its pops and reads and before its pushes.
void order_bodies(Plan& plan);
void split_sums_of_products(Plan& plan);
void attach_epilogues(Plan& plan);
void lift_reshapes(Plan& plan);
void fuse_maps(Plan& plan);
void recompute_in_maps(Plan& plan);
void group_row_blocks(Plan& plan);
// Also links the jumps, so nothing may move afterwards.
void assign_lifetimes(Plan& plan);
void list_prerequisites(Plan& plan, const Subgraph& subgraph);

}  // namespace flowstone
