// Gathers instructions that treat rows apart into groups, which the executor can run one block of
// rows after another. A block's intermediate values then stay in one core's cache, and threads meet
// once for the group. The members remain ordinary instructions, and can also run as such.

#include <algorithm>
#include <numeric>
#include <queue>
#include <unordered_set>

#include "core/contains.h"
#include "graph/inference.h"
#include "graph/kernel_context.h"
#include "graph/op.h"
#include "plan/passes.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;
using Use = RowUse::Kind;

// Fewer elements than this, over all of a group's results, fit a cache as they are.
constexpr int64_t kLeastElements = 1 << 15;
constexpr int64_t kMostWeightBytes = 1 << 20;

bool is_pure(const Instruction& instruction) {
  if (instruction.gpu != kNone) return false;
  return instruction.kind == Kind::kRead || instruction.kind == Kind::kMap ||
         (instruction.kind == Kind::kKernel && instruction.node->op->effect == Effect::kNone);
}

bool has_known_rows(const Shape& shape) { return shape.has_rank() && shape.slice(1).is_known(); }

// Whether an operand that broadcasts to `result` differs from row to row.
bool varies(const Shape& operand, const Shape& result) {
  return operand.rank() == result.rank() && operand[0] != 1;
}

class RowAnalysis {
 public:
  explicit RowAnalysis(const Plan& plan) : plan_(plan) {}

  RowUse use_of(const Instruction& instruction) const {
    const auto is_suitable = [&](int slot) {
      return has_known_rows(shape_of(slot)) && !contains(shape_of(slot), 0) &&
             is_plain(plan_.slots[slot].info.dtype);
    };
    if (instruction.kind == Kind::kRead || instruction.gpu != kNone ||
        instruction.outputs.empty() || instruction.inputs.size() > RowUse::kMostInputs ||
        !std::all_of(instruction.inputs.begin(), instruction.inputs.end(), is_suitable) ||
        !std::all_of(instruction.outputs.begin(), instruction.outputs.end(), is_suitable)) {
      return {};
    }
    const RowUse use =
        instruction.kind == Kind::kMap ? use_of_map(instruction) : use_of_kernel(instruction);
    return use.kind != Use::kNever && is_consistent(instruction, use) ? use : RowUse();
  }

 private:
  const Shape& shape_of(int slot) const { return plan_.slots[slot].info.shape; }

  RowUse use_of_map(const Instruction& map) const {
    const Shape& result = shape_of(map.outputs[0]);
    if (result.rank() == 0) return {};
    // Blocks skip the shape rules, so none may have tied an unknown size to a known one.
    for (const MapCall& call : map.calls) {
      const Shape& own = shape_of(call.output);
      for (const int slot : call.inputs) {
        if (!shape_of(slot).is_known() && (own.rank() != result.rank() || own.is_known()))
          return {};
      }
    }
    RowUse use{.kind = Use::kApart};
    for (int i = 0; i < std::ssize(map.inputs); ++i) {
      if (varies(shape_of(map.inputs[i]), result)) use.cut(i);
    }
    return use;
  }

  RowUse use_of_kernel(const Instruction& kernel) const {
    const Node& node = *kernel.node;
    if (node.op->rows == nullptr) return {};
    InputInfos inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(&plan_.slots[kernel.inputs[i]].info);
    std::vector<TensorInfo> outputs;
    for (const int slot : kernel.has_epilogue() ? Ids{kernel.epilogue.product} : kernel.outputs)
      outputs.push_back(plan_.slots[slot].info);
    RowContext context(node, inputs, outputs);
    node.op->rows(context);
    RowUse use = context.use;
    if (!kernel.has_epilogue()) return use;

    const Shape& result = shape_of(kernel.outputs[0]);
    const bool is_reshaped = outputs[0].shape != result;
    if (use.kind != Use::kApart || result.rank() < 2 || (is_reshaped && !result.is_known()))
      return {};
    for (const int position : {kernel.epilogue.addend, kernel.epilogue.gate}) {
      if (position == kNone) continue;
      if (shape_of(kernel.inputs[position]) != result) return {};
      use.cut(position);
    }
    return use;
  }

  // What is cut has several rows, in numbers that are all known or all unknown. The rest is known.
  bool is_consistent(const Instruction& instruction, const RowUse& use) const {
    std::array<bool, 2> has_met = {false, false};
    const auto fits = [&](int slot, bool is_cut) {
      const Shape& shape = shape_of(slot);
      if (!is_cut) return shape.is_known();
      has_met[shape.is_known() ? 1 : 0] = true;
      return shape.rank() > 0 && shape[0] != 1;
    };
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      if (!fits(instruction.inputs[i], use.cuts(i))) return false;
    }
    for (const int slot : instruction.outputs) {
      if (!fits(slot, use.kind == Use::kApart)) return false;
    }
    return has_met[0] != has_met[1];
  }

  const Plan& plan_;
};

// Reorders one run of pure instructions, within which only the flow of values matters.
class Grouping {
 public:
  // `made_at` is scratch space with kNone for each slot, and is left so.
  Grouping(const Plan& plan, std::span<Instruction> instructions, std::vector<int>& made_at)
      : plan_(plan),
        instructions_(instructions),
        made_at_(made_at),
        stages_(instructions.size()),
        leaders_(instructions.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void move_to(std::vector<Instruction>& result) {
    const RowAnalysis analysis(plan_);
    for (Instruction& instruction : instructions_) instruction.rows = analysis.use_of(instruction);
    leave_out_heavy_products();
    for (int at = 0; at < std::ssize(instructions_); ++at) {
      place(at);
      for (const int slot : instructions_[at].outputs) made_at_[slot] = at;
    }
    const std::vector<Ids> groups = worthwhile_groups();
    const std::vector<int> order = order_of(groups);
    for (const Instruction& instruction : instructions_) {
      for (const int slot : instruction.outputs) made_at_[slot] = kNone;
    }
    for (const int leader : order) {
      const Ids& members = groups[leader];
      if (members.size() > 1) {
        const Instruction& first = instructions_[members[0]];
        result.push_back({.kind = Kind::kBlocks,
                          .node = first.node,
                          .guard = first.guard,
                          .frame = first.frame,
                          .members = static_cast<int>(members.size())});
      }
      for (const int at : members) result.push_back(std::move(instructions_[at]));
    }
  }

 private:
  // Every block reads all weights, so they must stay in its cache. Otherwise products are faster
  // on their own, with the weights shared out among the threads.
  void leave_out_heavy_products() {
    const auto bytes_of = [&](int slot) {
      const TensorInfo& info = plan_.slots[slot].info;
      return info.shape.size() * static_cast<int64_t>(size_of(info.dtype));
    };
    std::unordered_set<int> weights;
    int64_t bytes = 0;
    for (const Instruction& product : instructions_) {
      if (product.rows.multiplies && weights.insert(product.inputs[1]).second)
        bytes += bytes_of(product.inputs[1]);
    }
    if (bytes <= kMostWeightBytes) return;
    for (Instruction& product : instructions_) {
      if (product.rows.multiplies) product.rows = {};
    }
  }

  int leader_of(int at) {
    while (leaders_[at] != at) at = leaders_[at] = leaders_[leaders_[at]];
    return at;
  }

  // The instruction that can hand this input over block by block, if there is one.
  int row_source(const Instruction& consumer, int input) const {
    const int at = made_at_[consumer.inputs[input]];
    const bool hands_over = at != kNone && consumer.rows.cuts(input) &&
                            instructions_[at].rows.kind == Use::kApart &&
                            instructions_[at].guard == consumer.guard;
    return hands_over ? at : kNone;
  }

  // A value that is needed whole starts a later stage. Groups lie within a stage, and so cannot
  // depend on each other in a circle.
  void place(int at) {
    const Instruction& instruction = instructions_[at];
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const int producer = made_at_[instruction.inputs[i]];
      if (producer == kNone) continue;
      const bool waits =
          row_source(instruction, i) == kNone && instructions_[producer].rows.kind != Use::kNever;
      stages_[at] = std::max(stages_[at], stages_[producer] + (waits ? 1 : 0));
    }
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const int source = row_source(instruction, i);
      if (source != kNone && stages_[source] == stages_[at]) leaders_[leader_of(source)] = at;
    }
  }

  bool is_worthwhile(const Ids& members) const {
    int working = 0;
    int64_t elements = 0;
    for (const int at : members) {
      const Instruction& member = instructions_[at];
      if (member.kind == Kind::kKernel && member.node->op->kernel == reshape_kernel) continue;
      ++working;
      const int64_t size = plan_.slots[member.outputs[0]].info.shape.size();
      elements += size == kUnknown ? kLeastElements : std::min(size, kLeastElements);
    }
    return working > 1 && elements >= kLeastElements;
  }

  // For each leader, which is the last of its group, the members in order. Most are alone.
  std::vector<Ids> worthwhile_groups() {
    std::vector<Ids> groups(instructions_.size());
    for (int at = 0; at < std::ssize(groups); ++at) groups[leader_of(at)].push_back(at);
    for (int leader = 0; leader < std::ssize(groups); ++leader) {
      if (groups[leader].size() < 2 || is_worthwhile(groups[leader])) continue;
      for (const int at : Ids(groups[leader])) {
        groups[at] = {at};
        leaders_[at] = at;
      }
    }
    return groups;
  }

  // The leaders in their old order, but for those that must now wait for a group.
  std::vector<int> order_of(const std::vector<Ids>& groups) {
    std::vector<Ids> followers(groups.size());
    std::vector<int> awaited(groups.size());
    for (int at = 0; at < std::ssize(groups); ++at) {
      for (const int slot : instructions_[at].inputs) {
        if (made_at_[slot] == kNone || leader_of(made_at_[slot]) == leader_of(at)) continue;
        followers[leader_of(made_at_[slot])].push_back(leader_of(at));
        ++awaited[leader_of(at)];
      }
    }
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int at = 0; at < std::ssize(groups); ++at) {
      if (!groups[at].empty() && awaited[at] == 0) ready.push(at);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const int follower : followers[order.back()]) {
        if (--awaited[follower] == 0) ready.push(follower);
      }
    }
    return order;
  }

  const Plan& plan_;
  std::span<Instruction> instructions_;
  std::vector<int>& made_at_;
  std::vector<int> stages_;
  std::vector<int> leaders_;
};

}  // namespace

void group_row_blocks(Plan& plan) {
  std::vector<Instruction> old = std::exchange(plan.instructions, {});
  plan.instructions.reserve(old.size());
  std::vector<int> made_at(plan.slots.size(), kNone);
  for (auto first = old.begin(); first != old.end();) {
    const auto last = std::find_if_not(first, old.end(), is_pure);
    if (last - first > 1) {
      Grouping(plan, {first, last}, made_at).move_to(plan.instructions);
      first = last;
    } else {
      plan.instructions.push_back(std::move(*first++));
    }
  }
}

}  // namespace flowstone
