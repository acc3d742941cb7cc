// Takes a long AddN of products apart, from the left as its map adds. Each product can then be
// added to the running sum as it is made, in place, instead of waiting for all the others.

#include <algorithm>

#include "graph/op.h"
#include "plan/own_nodes.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

class SumSplitter {
 public:
  explicit SumSplitter(Plan& plan) : plan_(plan), uses_(plan) {}

  void run() {
    for (Instruction& sum : plan_.instructions) {
      if (sum.kind == Instruction::Kind::kMap && sum.gpu == kNone && sum.inputs.size() > 2 &&
          sum.node->type() == "AddN" && is_worth_splitting(sum)) {
        split(sum);
      }
    }
    insert_all(plan_, parts_);
  }

 private:
  bool is_product(int slot, const Instruction& sum) const {
    if (uses_.producer(slot) == kNone || uses_.count(slot) != 1) return false;
    const Instruction& producer = plan_.instructions[uses_.producer(slot)];
    return producer.kind == Instruction::Kind::kKernel && producer.gpu == kNone &&
           producer.guard == sum.guard && producer.frame == sum.frame &&
           producer.node->op->takes_epilogue != nullptr && !sums_over_rows(plan_, producer);
  }

  // The shapes must be known to agree, or an error would quote only two of them.
  bool is_worth_splitting(const Instruction& sum) const {
    const Shape& shape = plan_.slots[sum.outputs[0]].info.shape;
    return shape.is_known() &&
           std::all_of(sum.inputs.begin(), sum.inputs.end(),
                       [&](int slot) { return plan_.slots[slot].info.shape == shape; }) &&
           std::all_of(sum.inputs.begin() + 2, sum.inputs.end(),
                       [&](int slot) { return is_product(slot, sum); });
  }

  void split(Instruction& sum) {
    const TensorInfo info = plan_.slots[sum.outputs[0]].info;
    const Node& add = add_node(plan_, *sum.node, "AddN", {sum.inputs[0], sum.inputs[1]});
    const Ids terms = sum.inputs;
    const auto set = [&](Instruction& part, int a, int b, int result) {
      part.node = &add;
      part.inputs = {a, b};
      part.outputs = {result};
      part.calls = {{&add, part.inputs, result}};
    };
    int total = terms[0];
    int ready = uses_.producer(total);
    for (std::size_t i = 1; i + 1 < terms.size(); ++i) {
      ready = std::max(ready, uses_.producer(terms[i]));
      // Right after a product, the guard is sure to have been decided.
      const bool follows_product = ready == uses_.producer(terms[i]) && is_product(terms[i], sum);
      if (!follows_product) ready = static_cast<int>(&sum - plan_.instructions.data()) - 1;
      Instruction part{.kind = sum.kind, .guard = sum.guard, .frame = sum.frame};
      set(part, total, terms[i], add_slot(plan_, info));
      total = part.outputs[0];
      parts_.emplace_back(ready + 1, std::move(part));
    }
    set(sum, total, terms.back(), sum.outputs[0]);
  }

  Plan& plan_;
  Uses uses_;
  Insertions parts_;
};

}  // namespace

void split_sums_of_products(Plan& plan) { SumSplitter(plan).run(); }

}  // namespace flowstone
