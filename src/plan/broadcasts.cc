// Lets a map read a small tensor in place of a large one that only repeats it, as the gradients of
// sums and means do. Sizes must be known, since the map no longer checks them.

#include <algorithm>
#include <cstring>

#include "graph/shape_context.h"
#include "plan/own_nodes.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

bool is_uniform(const Tensor& value) {
  const std::size_t item = size_of(value.dtype());
  return std::memcmp(value.data(), value.data() + item, value.bytes() - item) == 0;
}

bool stretches_to(const Shape& small, const Shape& large) {
  for (int axis = -1; axis >= -small.rank(); --axis) {
    if (small.dim(axis) != 1 && small.dim(axis) != large.dim(axis)) return false;
  }
  return true;
}

class BroadcastFinder {
 public:
  explicit BroadcastFinder(Plan& plan) : plan_(plan), sources_(plan.slots.size(), kNone) {}

  void run() {
    Insertions twins;
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) {
      Instruction& instruction = plan_.instructions[at];
      if (instruction.outputs.size() != 1 || !is_large(instruction.outputs[0])) continue;
      if (instruction.kind == Kind::kKernel)
        sources_[instruction.outputs[0]] = repeated_by(instruction);
      if (instruction.kind == Kind::kMap) narrow(instruction, at, twins);
    }
    insert_all(plan_, twins);
  }

 private:
  const TensorInfo& info(int slot) const { return plan_.slots[slot].info; }
  bool is_large(int slot) const {
    return is_plain(info(slot).dtype) && info(slot).shape.is_known() && info(slot).shape.size() > 1;
  }

  // The smallest slot known to broadcast to the same values.
  int source_of(int slot) {
    if (sources_[slot] != kNone) return sources_[slot];
    const Tensor* value = info(slot).constant();
    if (value == nullptr || !is_large(slot) || !is_uniform(*value)) return sources_[slot] = slot;
    const Tensor one = value->reshaped({value->size()}).rows(0, 1).reshaped({}).clone();
    return sources_[slot] = add_constant(plan_, one);
  }

  int repeated_by(const Instruction& kernel) {
    const std::string& type = kernel.node->type();
    const TensorInfo& result = info(kernel.outputs[0]);
    if (type == "ZerosLike" && !is_complex(result.dtype))
      return add_constant(plan_, Tensor::zeros(result.dtype, {}));
    if (type == "OnesLike" && !is_complex(result.dtype))
      return add_constant(plan_, Tensor::scalar(result.dtype, 1));
    if (type != "BroadcastTo" && type != "Tile" && type != "Fill") return kNone;
    const int small = kernel.inputs[type == "Fill" ? 1 : 0];
    const int sizes = kernel.inputs[type == "Fill" ? 0 : 1];
    // A variable without a value is this node's error to raise.
    if (info(sizes).constant() == nullptr || !info(small).shape.is_known() ||
        plan_.slots[small].variable != kNone || !stretches_to(info(small).shape, result.shape)) {
      return kNone;
    }
    return source_of(small);
  }

  // If the result would shrink too, a twin computes that, and the map stays for who needs it whole.
  void narrow(Instruction& map, int at, Insertions& twins) {
    const auto is_known = [&](int slot) { return info(slot).shape.is_known(); };
    if (!std::all_of(map.inputs.begin(), map.inputs.end(), is_known)) return;
    Ids inputs;
    Shape shape;
    for (int slot : map.inputs) {
      inputs.push_back(source_of(slot));
      shape = broadcast(shape, info(inputs.back()).shape);
    }
    if (inputs == map.inputs) return;
    Instruction* narrowed = &map;
    if (const int whole = map.outputs[0]; shape != info(whole).shape) {
      narrowed = &twins.emplace_back(at, map).second;
      narrowed->is_required = false;
      narrowed->outputs = {add_slot(plan_, {.dtype = info(whole).dtype, .shape = shape})};
      sources_[whole] = narrowed->outputs[0];
    }
    if (map.node->op->shape != broadcast_shapes)
      narrowed->node = &add_variant_node(plan_, *map.node, broadcast_shapes);
    narrowed->inputs = inputs;
    narrowed->calls = {{narrowed->node, inputs, narrowed->outputs[0]}};
  }

  Plan& plan_;
  std::vector<int> sources_;
};

}  // namespace

void leave_broadcasts_to_maps(Plan& plan) { BroadcastFinder(plan).run(); }

}  // namespace flowstone
