// Turns scheduled nodes into instructions. Shapes are inferred afresh from those of the feeds:
// the graph's own may rest on a constant that is fed, or on a set_shape that is wrong.

#include <algorithm>

#include "graph/op.h"
#include "graph/typing.h"
#include "plan/containers.h"
#include "plan/expand.h"
#include "plan/guards.h"
#include "plan/passes.h"
#include "plan/untaken.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;
constexpr int kNever = Guards::kNever;

// For the Merge of each loop variable, a shape that is known to be too narrow without.
using LoopShapes = std::unordered_map<const Node*, Shape>;

struct Value {
  int slot = kNone;  // kNone for a variable that has not been read, and for what is never alive
  int guard = kNever;
};

struct LoweredUnit {
  int guard = kNever;  // of the node as a control input
  SmallVector<Value, 2> outputs;
  Ids reads;  // the slots for Unit::reads
};

// For each variable, the slot of each version so far in a frame; kNone if not read.
using Versions = std::unordered_map<int, std::vector<int>>;

class Lowering {
 public:
  Lowering(const Subgraph& subgraph, const ReshapedVariables& reshaped, LoopShapes& loop_shapes,
           Folds& folds, bool optimize)
      : subgraph_(subgraph),
        loop_shapes_(loop_shapes),
        optimize_(optimize),
        guards_(plan_),
        simplifier_(plan_, folds, optimize),
        containers_(plan_, simplifier_),
        lowered_(subgraph.units.size()) {
    plan_.slots.reserve(subgraph.units.size());
    plan_.instructions.reserve(subgraph.units.size());
    for (const Node* node : subgraph.variables) {
      plan_.variables.push_back(
          {node, reshaped.contains(node) ? Shape::unknown() : node->attr("shape").as_shape()});
    }
  }

  // False if a loop variable's shape turned out to vary, and the plan must be made again.
  bool run(const Request& request, const FeedShapes& feed_shapes) {
    for (std::size_t i = 0; i < request.feeds.size(); ++i) {
      plan_.feeds.push_back(simplifier_.add_slot(
          {.dtype = request.feeds[i].dtype(), .shape = feed_shapes.shapes[i]}));
    }
    simplifier_.name_feeds(feed_shapes);
    Versions versions;
    lower_units(0, versions);
    for (const Output fetch : request.fetches)
      plan_.fetches.push_back(lower_fetch(fetch, versions));
    return loop_shapes_held_;
  }

  Plan take_plan() { return std::move(plan_); }

 private:
  void emit(Instruction instruction) { plan_.instructions.push_back(std::move(instruction)); }
  const TensorInfo& info(int slot) const { return plan_.slots[slot].info; }

  // A slot for values like those in `slot`.
  int slot_like(int slot, const Shape& shape) {
    return simplifier_.add_slot({.dtype = info(slot).dtype,
                                 .shape = shape,
                                 .held_dtype = info(slot).held_dtype,
                                 .held_shape = info(slot).held_shape});
  }

  int read(int variable, int version, int frame, Versions& versions) {
    std::vector<int>& slots = versions.try_emplace(variable, 1, kNone).first->second;
    int& slot = version == kNone ? slots.back() : slots[version];
    if (slot != kNone) return slot;
    const Plan::Variable& source = plan_.variables[variable];
    slot = simplifier_.add_slot(
        {.dtype = source.node->attr("dtype").as_dtype(), .shape = source.shape}, variable);
    emit({.kind = Kind::kRead,
          .node = source.node,
          .frame = frame,
          .outputs = {slot},
          .variables = {variable}});
    return slot;
  }

  Value value_of(Output output) const { return value_of(output, subgraph_.producer_of(output)); }

  Value value_of(Output output, int producer) const {
    if (producer == kNone) return {plan_.feeds[subgraph_.feed_of.at(output.key())], kAlways};
    const LoweredUnit& unit = lowered_[producer];
    return unit.outputs.empty() ? Value() : unit.outputs[output.index];
  }

  Value input_of(const Unit& unit, int i) const {
    const Output input = unit.node->inputs[i];
    Value value = value_of(input, unit.producers[i]);
    if (const int reader = unit.readers[i]; reader != kNone) {
      const auto& reads = subgraph_.units[reader].reads;
      const int variable = subgraph_.location_of(input).variable;
      const auto* found = std::find_if(reads.begin(), reads.end(),
                                       [&](Read read) { return read.variable == variable; });
      value.slot = lowered_[reader].reads[found - reads.begin()];
    }
    return value;
  }

  // A node that others wait for must run, even if nothing uses its outputs.
  int await(const Node* node) {
    const auto unit = subgraph_.unit_of.find(node);
    if (unit == subgraph_.unit_of.end()) return kAlways;
    for (const Value output : lowered_[unit->second].outputs) simplifier_.require_slot(output.slot);
    return lowered_[unit->second].guard;
  }

  int guard_of(const Unit& unit, int frame) {
    const Node& node = *unit.node;
    int guard = kAlways;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      guard = guards_.both(guard, value_of(node.inputs[i], unit.producers[i]).guard, frame);
    for (const Node* control : awaited_by(node)) guard = guards_.both(guard, await(control), frame);
    return guard;
  }

  void lower_units(int frame, Versions& versions) {
    for (int id : subgraph_.frames[frame].units) {
      const Unit& unit = subgraph_.units[id];
      for (const Read wanted : unit.reads) {
        lowered_[id].reads.push_back(read(wanted.variable, wanted.version, frame, versions));
      }
      // For consumers that come later but see the old value. Unused reads are removed again.
      for (int variable : unit.writes) {
        read(variable, kNone, frame, versions);
        versions[variable].push_back(kNone);
      }
      if (unit.loop != kNone) {
        lower_loop(unit);
      } else if (unit.role != Role::kEnter &&
                 (unit.role != Role::kMerge || back_edge_of(*unit.node) < 0)) {
        lower_node(unit, lowered_[id]);
      }
      if (unit.loop != kNone ? subgraph_.frames[unit.loop].has_barrier
                             : unit.node->op->effect == Effect::kBarrier) {
        for (auto& [variable, slots] : versions) slots.back() = kNone;
      }
    }
  }

  void lower_node(const Unit& unit, LoweredUnit& result) {
    const Node& node = *unit.node;
    if (unit.role == Role::kMerge || unit.role == Role::kControlTrigger) {
      for (const Node* control : awaited_by(node)) await(control);
      result.guard = kAlways;
      if (unit.role == Role::kMerge) lower_merge(unit, result);
      return;
    }
    const int guard = result.guard = guard_of(unit, unit.frame);
    if (guard == kNever) return;
    switch (unit.role) {
      case Role::kConstant:
        result.outputs = {{simplifier_.add_constant(node.attr("value").as_tensor()), guard}};
        break;
      case Role::kVariable:
        result.outputs = {{node.outputs[0].is_ref ? kNone : add_handle(), guard}};
        break;
      case Role::kSwitch:
        lower_switch(unit, result);
        break;
      case Role::kExit:
        lower_exit(unit, result);
        break;
      case Role::kLoopCond:
      case Role::kNextIteration:
        result.outputs = {{input_of(unit, 0).slot, guard}};
        break;
      default:
        lower_op(unit, result);
    }
  }

  // Variables are found when planning, so their handles point at nothing.
  int add_handle() { return simplifier_.add_constant(Tensor(DType::kResource, {})); }

  void lower_op(const Unit& unit, LoweredUnit& result) {
    const Node& node = *unit.node;
    if (unit.location.variable != kNone && !node.op->writes()) {
      result.outputs = {{value_of(node.inputs[0]).slot, result.guard}};
      return;
    }
    if (node.op->kernel == nullptr && node.op->map == nullptr) {
      if (node.outputs.empty()) return;
      refuse(node, Code::kUnimplemented, text("flowstone cannot run {} ops", node.type()));
    }
    Instruction instruction{
        .node = &node, .guard = result.guard, .gpu = unit.gpu, .frame = unit.frame};
    decltype(arguments_of(node)) arguments;
    if (node.op->writes()) arguments = arguments_of(node);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const bool is_written = node.op->writes() && (arguments[i]->is_ref || arguments[i]->is_var);
      instruction.inputs.push_back(is_written ? kNone : input_of(unit, i).slot);
      if (!node.op->writes()) continue;
      instruction.variables.push_back(is_written ? subgraph_.location_of(node.inputs[i]).variable
                                                 : kNone);
    }
    for (int slot : add(std::move(instruction))) result.outputs.push_back({slot, result.guard});
  }

  Ids add(Instruction instruction) {
    if (!optimize_) return simplifier_.add(std::move(instruction));
    if (instruction.node->op->expand != nullptr) {
      if (Ids slots = expand(plan_, simplifier_, instruction); !slots.empty()) return slots;
    }
    return containers_.add(std::move(instruction));
  }

  void lower_switch(const Unit& unit, LoweredUnit& result) {
    const int data = input_of(unit, 0).slot;
    const int predicate = input_of(unit, 1).slot;
    std::array<int, 2> sides = {kNever, kNever};
    const Tensor* known = optimize_ ? info(predicate).constant() : nullptr;
    if (known != nullptr && known->rank() == 0) {
      sides[known->int_at(0) != 0 ? 1 : 0] = result.guard;
    } else {
      sides = guards_.branch(*unit.node, predicate, result.guard, unit.frame);
    }
    result.outputs = {{data, sides[0]}, {data, sides[1]}};
  }

  void lower_merge(const Unit& unit, LoweredUnit& result) {
    Instruction merge{.kind = Kind::kMerge, .node = unit.node, .frame = unit.frame};
    Ids alive;
    int last_alive = kNone;
    Shape shape;
    for (int i = 0; i < std::ssize(unit.node->inputs); ++i) {
      const Value input = input_of(unit, i);
      merge.inputs.push_back(input.guard == kNever ? kNone : input.slot);
      merge.flags.push_back(input.guard);
      if (input.guard == kNever) continue;
      shape = alive.empty() ? info(input.slot).shape : relax(shape, info(input.slot).shape);
      alive.push_back(input.guard);
      last_alive = i;
    }
    if (alive.size() <= 1) {
      result.guard = alive.empty() ? kNever : alive[0];
      if (alive.empty()) return;
      result.outputs = {
          {merge.inputs[last_alive], result.guard},
          {simplifier_.add_constant(Tensor::scalar<int32_t>(last_alive)), result.guard}};
      return;
    }
    const int any = guards_.add_union(alive);
    const int known = guards_.known_union(alive);
    result.guard = known != kNone ? known : any;
    merge.flags.push_back(any);
    merge.outputs = {slot_like(merge.inputs[last_alive], shape),
                     simplifier_.add_slot({.dtype = DType::kInt32, .shape = {}})};
    result.outputs = {{merge.outputs[0], result.guard}, {merge.outputs[1], result.guard}};
    emit(std::move(merge));
  }

  void lower_exit(const Unit& unit, LoweredUnit& result) {
    const int inside = input_of(unit, 0).slot;
    const int outside = slot_like(inside, info(inside).shape);
    emit({.kind = Kind::kCopy,
          .node = unit.node,
          .guard = result.guard,
          .frame = unit.frame,
          .inputs = {inside},
          .outputs = {outside}});
    result.guard = lowered_[subgraph_.frames[unit.frame].unit].guard;
    result.outputs = {{outside, result.guard}};
  }

  void lower_loop(const Unit& loop) {
    const Frame& frame = subgraph_.frames[loop.loop];
    int guard = kAlways;
    std::vector<int> heads;
    for (int id : frame.units) {
      const Unit& unit = subgraph_.units[id];
      if (unit.role == Role::kMerge && back_edge_of(*unit.node) >= 0) heads.push_back(id);
      if (unit.role != Role::kEnter) continue;
      guard = guards_.both(guard, guard_of(unit, loop.frame), loop.frame);
      lowered_[id].guard = kAlways;
      lowered_[id].outputs = {{input_of(unit, 0).slot, kAlways}};
    }
    lowered_[frame.unit].guard = guard;
    if (guard == kNever) return;

    Instruction begin{
        .kind = Kind::kLoopBegin, .node = loop.node, .guard = guard, .frame = loop.frame};
    for (int id : heads) {
      const Node& merge = *subgraph_.units[id].node;
      const int first = input_of(subgraph_.units[id], 1 - back_edge_of(merge)).slot;
      const auto widened = loop_shapes_.find(&merge);
      const Shape shape = widened == loop_shapes_.end() ? info(first).shape
                                                        : relax(widened->second, info(first).shape);
      begin.inputs.push_back(first);
      begin.outputs.push_back(slot_like(first, shape));
      lowered_[id].guard = kAlways;
      lowered_[id].outputs = {{begin.outputs.back(), kAlways}, {}};
    }
    emit(begin);
    Versions versions;
    lower_units(loop.loop, versions);
    if (!heads.empty()) lower_back_edges(loop, heads, begin.outputs);
    emit({.kind = Kind::kLoopEnd, .node = loop.node, .frame = loop.frame});
  }

  void lower_back_edges(const Unit& loop, const std::vector<int>& heads, const Ids& slots) {
    Instruction repeat{
        .kind = Kind::kRepeat, .node = loop.node, .frame = loop.loop, .outputs = slots};
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const Node& merge = *subgraph_.units[heads[i]].node;
      const Value next = value_of(merge.inputs[back_edge_of(merge)]);
      if (next.guard == kNever) return;
      repeat.guard = guards_.both(repeat.guard, next.guard, loop.loop);
      repeat.inputs.push_back(next.slot);
      if (info(slots[i]).shape.covers(info(next.slot).shape)) continue;
      loop_shapes_[&merge] = relax(info(slots[i]).shape, info(next.slot).shape);
      loop_shapes_held_ = false;
    }
    emit(std::move(repeat));
  }

  Plan::Fetch lower_fetch(Output fetch, Versions& versions) {
    if (fetch.index == Request::kTarget) {
      await(fetch.node);
      return {};
    }
    Value value = value_of(fetch);
    if (const int variable = subgraph_.variable_fetched_as(fetch); variable != kNone) {
      value.slot = read(variable, kNone, 0, versions);
    }
    return {value.slot, value.guard, needs_of_fetch(fetch)};
  }

  std::vector<Plan::Need> needs_of_fetch(Output fetch) const {
    return needs_of(fetch, subgraph_, guards_, [&](Output output) {
      if (output.index != Request::kTarget) return value_of(output).guard;
      const auto unit = subgraph_.unit_of.find(output.node);
      return unit == subgraph_.unit_of.end() ? kAlways : lowered_[unit->second].guard;
    });
  }

  const Subgraph& subgraph_;
  LoopShapes& loop_shapes_;
  bool loop_shapes_held_ = true;
  bool optimize_;
  Plan plan_;
  Guards guards_;
  Simplifier simplifier_;
  Containers containers_;
  std::vector<LoweredUnit> lowered_;
};

}  // namespace

Plan lower(const Subgraph& subgraph, const Request& request, const FeedShapes& feed_shapes,
           const ReshapedVariables& reshaped, Folds& folds, bool optimize) {
  // Loop variables are first taken to keep their shapes. Each retry forgets a size, so this ends.
  LoopShapes loop_shapes;
  while (true) {
    Lowering lowering(subgraph, reshaped, loop_shapes, folds, optimize);
    if (lowering.run(request, feed_shapes)) return lowering.take_plan();
  }
}

}  // namespace flowstone
