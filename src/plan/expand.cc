#include "plan/expand.h"

#include "graph/expansion.h"
#include "graph/inference.h"
#include "plan/own_nodes.h"

namespace flowstone {
namespace {

class PlanExpansion final : public Expansion {
 public:
  PlanExpansion(Plan& plan, Simplifier& simplifier, const Instruction& whole)
      : plan_(plan), simplifier_(simplifier), whole_(whole) {}

  const Node& node() const override { return *whole_.node; }
  bool is_on_host() const override { return whole_.gpu == kNone; }
  Value input(int i) const override { return whole_.inputs[i]; }
  Shape shape(Value value) const override { return plan_.slots[value].info.shape; }
  Value constant(const Tensor& value) override { return simplifier_.add_constant(value); }

  Value op(std::string_view type, const Values& inputs) override {
    return add(add_node(plan_, node(), type, inputs), inputs)[0];
  }

  Values stage(void (*shape)(ShapeContext&), void (*kernel)(KernelContext&)) override {
    return add(add_variant_node(plan_, node(), shape, kernel), whole_.inputs);
  }

  void set_outputs(const Values& outputs) override { outputs_ = outputs; }
  const Ids& outputs() const { return outputs_; }

 private:
  Ids add(const Node& part, const Ids& inputs) {
    return simplifier_.add({.node = &part,
                            .guard = whole_.guard,
                            .gpu = whole_.gpu,
                            .frame = whole_.frame,
                            .inputs = inputs});
  }

  Plan& plan_;
  Simplifier& simplifier_;
  const Instruction& whole_;
  Ids outputs_;
};

// A GPU has primitives for the whole of a batch normalisation in training, and of its gradient.
bool is_better_whole(const Instruction& instruction) {
  const Node& node = *instruction.node;
  return instruction.gpu != kNone && node.type().starts_with("FusedBatchNorm") &&
         node.attr("is_training").as_bool();
}

}  // namespace

Ids expand(Plan& plan, Simplifier& simplifier, const Instruction& instruction) {
  if (is_better_whole(instruction)) return {};
  InputInfos inputs;
  for (int slot : instruction.inputs) inputs.push_back(&plan.slots[slot].info);
  std::vector<TensorInfo> outputs = blank_outputs(*instruction.node);
  try {
    ShapeContext context(*instruction.node, inputs, outputs);
    apply_shape_rule(context);
  } catch (const Error&) {
    return {};  // the run raises it
  }
  PlanExpansion expansion(plan, simplifier, instruction);
  instruction.node->op->expand(expansion);
  return expansion.outputs();
}

}  // namespace flowstone
