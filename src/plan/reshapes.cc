// A Reshape between two maps would keep them from fusing. Where sizes are known, it moves up to the
// operands of the first, which then computes in the new shape.

#include <algorithm>
#include <unordered_map>

#include "graph/op.h"
#include "graph/shape_context.h"
#include "plan/own_nodes.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

class ReshapeLifter {
 public:
  explicit ReshapeLifter(Plan& plan) : plan_(plan), uses_(plan) {}

  void run() {
    std::vector<bool> is_mapped(plan_.slots.size());
    for (int at = static_cast<int>(plan_.instructions.size()) - 1; at >= 0; --at) {
      Instruction& instruction = plan_.instructions[at];
      if (instruction.kind == Kind::kMap) {
        for (int slot : instruction.inputs) {
          if (slot < std::ssize(is_mapped)) is_mapped[slot] = true;
        }
      } else if (instruction.kind == Kind::kKernel && instruction.node->type() == "Reshape" &&
                 is_mapped[instruction.outputs[0]] && !instruction.is_required &&
                 plan_.slots[instruction.inputs[1]].info.constant() != nullptr) {
        lift(instruction);
      }
    }
    insert_all(plan_, reshapes_);
    erase_vacated(plan_);
  }

 private:
  const Shape& shape_of(int slot) const { return plan_.slots[slot].info.shape; }

  // Whether a map makes the slot for one consumer, and could as well make it in the new shape.
  bool can_adopt(int slot, const Instruction& reshape) const {
    if (uses_.producer(slot) == kNone || uses_.count(slot) != 1) return false;
    const Instruction& map = plan_.instructions[uses_.producer(slot)];
    if (map.kind != Kind::kMap || map.guard != reshape.guard || map.frame != reshape.frame)
      return false;
    const Shape& to = shape_of(reshape.outputs[0]);
    return std::all_of(map.inputs.begin(), map.inputs.end(), [&](int input) {
      const Shape& shape = shape_of(input);
      // A variable without a value is the map's error to raise.
      if (shape == shape_of(slot)) return plan_.slots[input].variable == kNone;
      return shape.rank() == 0 || (shape.rank() == 1 && shape[0] == to.dim(-1));
    });
  }

  void lift(Instruction& reshape) {
    const Shape from = shape_of(reshape.inputs[0]);
    const Shape to = shape_of(reshape.outputs[0]);
    if (!from.is_known() || !to.is_known() || from.rank() == 0 || to.rank() == 0 ||
        !can_adopt(reshape.inputs[0], reshape)) {
      return;
    }
    std::vector<int> maps = {uses_.producer(reshape.inputs[0])};
    for (std::size_t i = 0; i < maps.size(); ++i) {
      for (int slot : plan_.instructions[maps[i]].inputs) {
        if (shape_of(slot) == from && can_adopt(slot, reshape))
          maps.push_back(uses_.producer(slot));
      }
    }
    std::sort(maps.begin(), maps.end());
    std::unordered_map<int, int> reshaped;
    const auto add_slot_for = [&](int slot) {
      return reshaped[slot] = add_slot(plan_, {.dtype = plan_.slots[slot].info.dtype, .shape = to});
    };
    for (int at : maps) {
      Instruction& map = plan_.instructions[at];
      for (int& slot : map.inputs) {
        if (shape_of(slot) != from) continue;
        if (!reshaped.contains(slot)) {
          Instruction& copy = reshapes_.emplace_back(at, reshape).second;
          copy.node = &add_node(plan_, *reshape.node, "Reshape", {slot, reshape.inputs[1]});
          copy.inputs[0] = slot;
          copy.outputs = {add_slot_for(slot)};
        }
        slot = reshaped.at(slot);
      }
      map.outputs = {at == maps.back() ? reshape.outputs[0] : add_slot_for(map.outputs[0])};
      if (map.node->op->shape != broadcast_shapes)
        map.node = &add_variant_node(plan_, *map.node, broadcast_shapes);
      map.calls = {{map.node, map.inputs, map.outputs[0]}};
    }
    vacate(reshape);
  }

  Plan& plan_;
  Uses uses_;
  Insertions reshapes_;
};

}  // namespace

void lift_reshapes(Plan& plan) { ReshapeLifter(plan).run(); }

}  // namespace flowstone
