// Moves the elementwise steps that follow a matmul or a convolution into its kernel, which does
// them while the products are still in registers. The kernel takes the place of the last of them.

#include <algorithm>
#include <cstring>

#include "graph/inference.h"
#include "graph/op.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

// In the order in which a kernel does them.
enum class Step { kNothing, kShift, kScale, kBias, kAddend, kRectify, kGate };

Step last_step(const EpilogueInputs& epilogue) {
  if (epilogue.gate != kNone) return Step::kGate;
  if (epilogue.rectifies) return Step::kRectify;
  if (epilogue.addend != kNone) return Step::kAddend;
  if (epilogue.bias != kNone) return Step::kBias;
  if (epilogue.scale != kNone) return Step::kScale;
  return epilogue.shift != kNone ? Step::kShift : Step::kNothing;
}

void record(EpilogueInputs& epilogue, Step step, int position) {
  if (step == Step::kShift) epilogue.shift = position;
  if (step == Step::kScale) epilogue.scale = position;
  if (step == Step::kBias) epilogue.bias = position;
  if (step == Step::kAddend) epilogue.addend = position;
  if (step == Step::kRectify) epilogue.rectifies = true;
  if (step == Step::kGate) epilogue.gate = position;
}

// Whether the operand has one number for each position of the product's last axis, or is a constant
// that can be repeated to that.
bool is_row(const TensorInfo& operand, const Shape& product) {
  const Shape& shape = operand.shape;
  if (!shape.is_known() || shape.rank() > product.rank()) return false;
  if (shape.size() == 1 && operand.constant() != nullptr) return true;
  return shape.rank() > 0 && shape.dim(-1) == product.dim(-1) && shape.size() == shape.dim(-1);
}

class EpilogueFinder {
 public:
  explicit EpilogueFinder(Plan& plan) : plan_(plan), uses_(plan) {}

  void run() {
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) {
      const Instruction& map = plan_.instructions[at];
      if (map.kind != Kind::kMap || map.gpu != kNone || map.calls.size() != 1 ||
          map.inputs.size() > 2)
        continue;
      // Of two products, the later one has the shorter way to go.
      const int last = static_cast<int>(map.inputs.size()) - 1;
      const int first = uses_.producer(map.inputs[0]) > uses_.producer(map.inputs[last]) ? 0 : last;
      if (!try_to_attach(at, first) && last > 0) try_to_attach(at, last - first);
    }
    erase_vacated(plan_);
  }

 private:
  const Shape& shape_of(int slot) const { return plan_.slots[slot].info.shape; }

  // The kernel that makes the slot for `consumer` alone, and may move there.
  Instruction* private_producer(int slot, const Instruction& consumer) {
    if (uses_.producer(slot) == kNone || uses_.count(slot) != 1) return nullptr;
    Instruction& producer = plan_.instructions[uses_.producer(slot)];
    const bool may_move = producer.kind == Kind::kKernel && !producer.is_required &&
                          producer.guard == consumer.guard && producer.frame == consumer.frame &&
                          producer.gpu == kNone;
    return may_move ? &producer : nullptr;
  }

  bool takes_epilogue(const Instruction& kernel) const {
    if (kernel.has_epilogue()) return true;
    if (kernel.node->op->takes_epilogue == nullptr) return false;
    std::vector<TensorInfo> outputs = {plan_.slots[kernel.outputs[0]].info};
    if (outputs[0].dtype != DType::kFloat32 && outputs[0].dtype != DType::kFloat64) return false;
    InputInfos inputs;
    for (int slot : kernel.inputs) inputs.push_back(&plan_.slots[slot].info);
    return kernel.node->op->takes_epilogue(ShapeContext(*kernel.node, inputs, outputs));
  }

  // What the map does to its input `side`.
  Step step_of(const Instruction& map, int side, Step done) const {
    const std::string& type = map.node->type();
    if (type == "Relu") return Step::kRectify;
    if (map.inputs.size() != 2) return Step::kNothing;
    const Shape& product = shape_of(map.inputs[side]);
    const TensorInfo& other = plan_.slots[map.inputs[1 - side]].info;
    const bool adds = type == "Add" || type == "AddV2" || type == "AddN" || type == "BiasAdd";
    if (is_row(other, product)) {
      if (type == "Sub" && side == 0) return Step::kShift;
      if (type == "Mul") return Step::kScale;
      if (adds && done < Step::kBias) return Step::kBias;
    }
    const bool is_alike = other.shape.is_compatible_with(product) &&
                          (other.shape.covers(product) || product.covers(other.shape));
    if (type == "ReluGrad" && side == 0 && is_alike) return Step::kGate;
    return adds && is_alike ? Step::kAddend : Step::kNothing;
  }

  int repeated(int constant, int64_t count) {
    const Tensor& value = plan_.slots[constant].info.value;
    Tensor row(value.dtype(), {count});
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(row.data() + i * value.bytes(), value.data(), value.bytes());
    return add_constant(plan_, row);
  }

  bool try_to_attach(int at, int side) {
    Instruction& map = plan_.instructions[at];
    const Shape shape = shape_of(map.inputs[side]);
    Instruction* kernel = private_producer(map.inputs[side], map);
    if (kernel == nullptr || shape.rank() < 1 || shape.dim(-1) < 1) return false;
    Instruction* reshape = nullptr;
    if (kernel->node->type() == "Reshape") {
      reshape = std::exchange(kernel, private_producer(kernel->inputs[0], map));
      if (kernel == nullptr || last_step(kernel->epilogue) > Step::kBias) return false;
      const Shape& before = shape_of(reshape->inputs[0]);
      if (before.rank() < 1 || before.dim(-1) != shape.dim(-1)) return false;
    }
    if (!takes_epilogue(*kernel) || sums_over_rows(plan_, *kernel)) return false;
    const Step step = step_of(map, side, last_step(kernel->epilogue));
    if (step <= last_step(kernel->epilogue)) return false;

    Instruction joined = vacate(*kernel);
    if (!joined.has_epilogue()) joined.epilogue.product = joined.outputs[0];
    if (reshape != nullptr) {
      joined.calls.push_back({reshape->node, reshape->inputs, reshape->outputs[0]});
      joined.inputs.push_back(vacate(*reshape).inputs[1]);
    }
    MapCall& call = joined.calls.emplace_back(map.calls[0]);
    record(joined.epilogue, step, static_cast<int>(joined.inputs.size()));
    if (step != Step::kRectify) {
      int& operand = call.inputs[1 - side];
      if (step <= Step::kBias && shape_of(operand).size() != shape.dim(-1))
        operand = repeated(operand, shape.dim(-1));
      joined.inputs.push_back(operand);
    }
    joined.outputs = map.outputs;
    joined.is_required = map.is_required;
    map = std::move(joined);
    return true;
  }

  Plan& plan_;
  Uses uses_;
};

}  // namespace

void attach_epilogues(Plan& plan) { EpilogueFinder(plan).run(); }

}  // namespace flowstone
