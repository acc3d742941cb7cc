#include "plan/planner.h"

#include <cstdio>

#include "graph/op.h"
#include "plan/passes.h"

namespace flowstone {

void Planner::update(const Request& request, Draft& draft) {
  if (draft.graph_revision == graph_.revision()) return;
  Subgraph subgraph = prune(request);
  const Devices& devices = options_.devices;
  for (Unit& unit : subgraph.units) {
    const Node& node = *unit.node;
    const bool is_logged = options_.log_device_placement && logged_.insert(&node).second;
    if (node.device.empty() && devices.gpus.empty() && !is_logged) continue;
    const Placement placement = place(node, graph_, devices);
    unit.gpu = placement.gpu;
    if (is_logged) fmt::print("{}: ({}): {}\n", node.name, node.type(), placement.name(devices));
  }
  if (options_.log_device_placement) std::fflush(stdout);

  assign_frames(subgraph, request);
  resolve_variables(subgraph);
  for (const Unit& unit : subgraph.units) {
    const Attr* validates = find_attr(unit.node->attrs, "validate_shape");
    if (unit.node->op->writes() && validates != nullptr && !validates->as_bool()) {
      reshaped_.insert(subgraph.variables[unit.writes[0]]);
    }
  }
  schedule(subgraph);
  assign_versions(subgraph);
  draft = {.graph_revision = graph_.revision(), .subgraph = std::move(subgraph)};
}

std::optional<Stages> Planner::split(const Request& request, Draft& draft) {
  const auto lock = graph_.lock_for_planning();
  update(request, draft);
  return split_into_stages(draft.subgraph, request);
}

Plan Planner::plan(const Request& request, Draft& draft, const FeedShapes& feed_shapes) {
  const auto lock = graph_.lock_for_planning();
  update(request, draft);
  const Subgraph& subgraph = draft.subgraph;
  Plan plan = lower(subgraph, request, feed_shapes, reshaped_, draft.folds, options_.optimize);
  if (options_.optimize) leave_broadcasts_to_maps(plan);
  remove_unused(plan);
  if (options_.optimize) {
    hoist_invariants(plan);
    order_bodies(plan);
    split_sums_of_products(plan);
    attach_epilogues(plan);
    lift_reshapes(plan);
    fuse_maps(plan);
    recompute_in_maps(plan);
    group_row_blocks(plan);
  }
  assign_lifetimes(plan);
  list_prerequisites(plan, subgraph);
  return plan;
}

}  // namespace flowstone
