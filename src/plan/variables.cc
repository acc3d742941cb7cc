// Traces every reference and handle back to its variable, so that a run passes none around.

#include <algorithm>

#include "core/contains.h"
#include "graph/flow_context.h"
#include "graph/op.h"
#include "graph/typing.h"
#include "plan/subgraph.h"

namespace flowstone {
namespace {

bool is_named_after(const Node& node, const Node& variable, std::string_view suffix) {
  const std::string_view name = node.name;
  return name.starts_with(variable.name) && name.substr(variable.name.size()) == suffix;
}

// Whether the node's outputs stand for the same variable as its first input, unread.
bool passes_location(const Unit& unit) {
  const Node& node = *unit.node;
  if (node.inputs.empty()) return false;
  if (unit.role == Role::kSwitch || is_loop_invariant(node) || node.type() == "RefIdentity") {
    return true;
  }
  const Node& source = *node.inputs[0].node;
  if (node.inputs[0].dtype() == DType::kResource) {
    return unit.role != Role::kOrdinary || node.type() == "Identity";
  }
  return node.type() == "Identity" && role_of(source) == Role::kVariable &&
         is_named_after(node, source, "/read");
}

Location merged_location(const Subgraph& subgraph, const Node& merge) {
  if (merge.outputs[0].dtype != DType::kResource && !merge.outputs[0].is_ref) return {};
  const int back_edge = back_edge_of(merge);
  const int variable = subgraph.location_of(merge.inputs[back_edge == 0 ? 1 : 0]).variable;
  for (int i = 0; i < std::ssize(merge.inputs); ++i) {
    if (i != back_edge && subgraph.location_of(merge.inputs[i]).variable != variable) return {};
  }
  return {variable, merge.outputs[0].is_ref};
}

Location locate(Subgraph& subgraph, const Unit& unit) {
  const Node& node = *unit.node;
  if (unit.role == Role::kVariable) {
    // Its consumers would take it for a handle, which nobody reads.
    if (node.outputs[0].is_ref && node.outputs[0].dtype == DType::kResource) {
      refuse(node, Code::kUnimplemented, "a reference variable cannot hold resource handles");
    }
    subgraph.variables.push_back(&node);
    return {static_cast<int>(subgraph.variables.size()) - 1};
  }
  if (unit.role == Role::kMerge) return merged_location(subgraph, node);
  if (passes_location(unit)) return subgraph.location_of(node.inputs[0]);
  if (node.inputs.empty() || node.outputs.empty() || !node.outputs[0].is_ref) return {};
  return {subgraph.location_of(node.inputs[0]).variable, true};
}

int variable_behind(const Subgraph& subgraph, const Node& node, Output input) {
  const int variable = subgraph.location_of(input).variable;
  if (variable != kNone) return variable;
  if (input.dtype() == DType::kResource && !subgraph.is_fed(input)) {
    refuse(node, Code::kUnimplemented,
           text("'{}' is not the handle of one fixed variable", input.name()));
  }
  refuse(node, Code::kInvalidArgument,
         text("'{}' must be a variable here, and not be fed", input.name()));
}

// Notes the unit's writes and barriers in it and in the loops around it.
void note_effects(Subgraph& subgraph, int unit) {
  const Node& node = *subgraph.units[unit].node;
  if (node.op->effect == Effect::kBarrier) {
    for (int frame = subgraph.units[unit].frame; frame != 0; frame = subgraph.parent_of(frame)) {
      subgraph.frames[frame].has_barrier = true;
    }
  }
  if (!node.op->writes()) return;
  const auto arguments = arguments_of(node);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!arguments[i]->is_ref && !arguments[i]->is_var) continue;
    const int variable = variable_behind(subgraph, node, node.inputs[i]);
    if (contains(subgraph.units[unit].writes, variable)) {
      refuse(node, Code::kInvalidArgument,
             text("it is given '{}' twice to write to", subgraph.variables[variable]->name));
    }
    for (int writer = unit; writer != kNone;) {
      Unit& current = subgraph.units[writer];
      if (!contains(current.writes, variable)) current.writes.push_back(variable);
      writer = subgraph.frames[current.frame].unit;
    }
  }
}

// What a loop's constants wait for. It says only that an iteration runs.
bool is_loop_pivot(const Node& node) {
  if (back_edge_of(node) >= 0) return true;
  const Node* source = node.type() == "Identity" ? node.inputs[0].node : nullptr;
  return source != nullptr && role_of(*source) == Role::kSwitch &&
         role_of(*source->inputs[1].node) == Role::kLoopCond;
}

// For each node, whether it is in a loop and has a say in when one ends.
std::vector<bool> find_deciders(const Subgraph& subgraph) {
  std::vector<bool> decides(subgraph.num_nodes);
  std::vector<int> pending;
  const auto reach = [&](int unit) {
    if (unit == kNone || subgraph.units[unit].frame == 0 || decides[unit]) return;
    decides[unit] = true;
    pending.push_back(unit);
  };
  std::unordered_map<int, std::vector<int>> writers;
  for (int unit = 0; unit < subgraph.num_nodes; ++unit) {
    if (subgraph.units[unit].role == Role::kLoopCond) reach(unit);
    if (subgraph.units[unit].frame == 0) continue;
    for (int variable : subgraph.units[unit].writes) writers[variable].push_back(unit);
  }
  while (!pending.empty()) {
    const Unit& unit = subgraph.units[pending.back()];
    const Node& node = *unit.node;
    pending.pop_back();
    // What comes from before an outermost loop is settled by then.
    if (unit.role == Role::kEnter && subgraph.parent_of(unit.frame) == 0) continue;
    for (const Output input : node.inputs) {
      reach(subgraph.producer_of(input));
      if (const auto found = writers.extract(subgraph.location_of(input).variable)) {
        for (int writer : found.mapped()) reach(writer);
      }
    }
    for (const Node* control : awaited_by(node)) {
      const auto found = subgraph.unit_of.find(control);
      if (found != subgraph.unit_of.end() && !is_loop_pivot(*control)) reach(found->second);
    }
  }
  return decides;
}

// A loop that does not change a variable reads it once, beforehand, unless its end depends on that
// read: it may be waiting for another thread's write.
int outermost_reader(const Subgraph& subgraph, int unit, int variable, bool decides) {
  if (subgraph.units[unit].role == Role::kEnter)
    unit = subgraph.frames[subgraph.units[unit].frame].unit;
  while (!decides && subgraph.units[unit].frame != 0) {
    const Frame& frame = subgraph.frames[subgraph.units[unit].frame];
    if (frame.has_barrier || contains(subgraph.units[frame.unit].writes, variable)) break;
    unit = frame.unit;
  }
  return unit;
}

void note_reads(Subgraph& subgraph, int unit, bool decides) {
  const Node& node = *subgraph.units[unit].node;
  const auto arguments = arguments_of(node);
  const bool passes = passes_location(subgraph.units[unit]);
  Ids readers(node.inputs.size(), kNone);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Output input = node.inputs[i];
    const bool names_variable = arguments[i]->is_ref || arguments[i]->is_var;
    if ((i == 0 && passes) || (names_variable && node.op->writes())) continue;
    if (input.dtype() == DType::kResource && !names_variable) continue;
    if (arguments[i]->is_var) variable_behind(subgraph, node, input);
    const Location location = subgraph.location_of(input);
    if (location.variable == kNone || location.holds_value) continue;
    readers[i] = outermost_reader(subgraph, unit, location.variable, decides);
    auto& reads = subgraph.units[readers[i]].reads;
    const auto is_same = [&](Read read) { return read.variable == location.variable; };
    if (std::none_of(reads.begin(), reads.end(), is_same)) reads.push_back({location.variable});
  }
  subgraph.units[unit].readers = readers;
}

void check_handle_stays(const Subgraph& subgraph, const Unit& unit) {
  const int back_edge = back_edge_of(*unit.node);
  if (back_edge < 0) return;
  if (unit.location.variable != kNone &&
      unit.location.variable != subgraph.location_of(unit.node->inputs[back_edge]).variable) {
    refuse(*unit.node, Code::kUnimplemented,
           "a loop variable cannot refer to different variables in different iterations");
  }
}

}  // namespace

Location Subgraph::location_of(Output output) const {
  if (is_fed(output)) return {};
  const Unit& unit = units[unit_of.at(output.node)];
  return output.index == 0 || unit.role == Role::kSwitch ? unit.location : Location();
}

int Subgraph::variable_fetched_as(Output output) const {
  if (is_fed(output) || output.dtype() == DType::kResource) return kNone;
  const Node& node = *output.node;
  if (node.type() != "ReadVariableOp") {
    const Location location = location_of(output);
    return location.holds_value ? kNone : location.variable;
  }
  // This one read stands for a resource variable as a whole.
  const int variable = location_of(node.inputs[0]).variable;
  return is_named_after(node, *variables[variable], "/Read/ReadVariableOp") ? variable : kNone;
}

bool is_initializer_of(const Node& node, const Node& variable) {
  return node.op->effect == Effect::kOverwrite && is_named_after(node, variable, "/Assign");
}

void resolve_variables(Subgraph& subgraph) {
  for (int unit = 0; unit < subgraph.num_nodes; ++unit) {
    subgraph.units[unit].location = locate(subgraph, subgraph.units[unit]);
    note_effects(subgraph, unit);
  }
  const std::vector<bool> decides = find_deciders(subgraph);
  for (int unit = 0; unit < subgraph.num_nodes; ++unit) {
    check_handle_stays(subgraph, subgraph.units[unit]);
    note_reads(subgraph, unit, decides[unit]);
  }
}

}  // namespace flowstone
