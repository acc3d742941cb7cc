// Maps are bound by the tensors that they read and write, not by their arithmetic. So a result is
// not stored if only maps read it, and each can cheaply work it out from what it reads anyway. A
// gradient mostly can: it needs several values of one formula, and that formula's operands.

#include <algorithm>
#include <optional>

#include "core/contains.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

// Costs are in additions. Storing a value and reading it again costs about this much, if it stays
// in a core's own cache and if it does not.
constexpr int kCachedCost = 4;
constexpr int kUncachedCost = 32;
constexpr int64_t kUncachedElements = 1 << 18;
// Below this, a step's fixed cost outweighs both.
constexpr int64_t kLeastElements = 1 << 10;
// An operand that is repeated this often is as good as free.
constexpr int64_t kLeastRepeats = 8;
constexpr std::size_t kMostCalls = 96;
// Only a long AddN has more. Searching its inputs for each of them would take quadratic time.
constexpr std::size_t kMostInputs = 256;

// Drops the calls that no output needs.
void tidy(Instruction& map) {
  Ids needed = map.outputs;
  for (auto call = map.calls.rbegin(); call != map.calls.rend(); ++call) {
    if (contains(needed, call->output)) needed.append(call->inputs);
  }
  std::erase_if(map.calls, [&](const MapCall& call) { return !contains(needed, call.output); });
  list_inputs(map);
  if (!map.calls.empty()) map.node = map.calls.back().node;
}

class Recomputation {
 public:
  explicit Recomputation(Plan& plan) : plan_(plan), readers_(plan.slots.size()) {
    for (int at = 0; at < std::ssize(plan.instructions); ++at) {
      for (const int slot : plan.instructions[at].inputs) {
        if (slot != kNone) readers_[slot].push_back(at);
      }
    }
    for (const Plan::Fetch& fetch : plan.fetches) {
      if (fetch.slot != kNone) readers_[fetch.slot].push_back(kNone);
    }
  }

  // Later values go first, while the earlier ones from which they follow are still being read.
  void run() {
    for (auto map = plan_.instructions.rbegin(); map != plan_.instructions.rend(); ++map) {
      if (map->kind != Kind::kMap || map->is_required) continue;
      const std::size_t outputs = map->outputs.size();
      for (auto call = map->calls.rbegin(); call != map->calls.rend(); ++call) {
        const int* output = std::find(map->outputs.begin(), map->outputs.end(), call->output);
        if (output != map->outputs.end() && hand_over(*map, *output)) {
          map->outputs.erase(output - map->outputs.begin());
        }
      }
      if (map->outputs.size() < outputs) tidy(*map);
    }
    std::erase_if(plan_.instructions, [](const Instruction& map) {
      return map.kind == Kind::kMap && map.calls.empty();
    });
  }

 private:
  const Shape& shape_of(int slot) const { return plan_.slots[slot].info.shape; }

  // No value for a call that is too dear, or that can fail.
  std::optional<int> cost_of(const MapCall& call) const {
    constexpr std::pair<std::string_view, int> kCosts[] = {
        {"Add", 1},  {"AddV2", 1},       {"BiasAdd", 1},           {"Sub", 1},      {"Mul", 1},
        {"Neg", 1},  {"Square", 1},      {"SquaredDifference", 2}, {"Relu", 2},     {"TanhGrad", 3},
        {"Exp", 14}, {"SigmoidGrad", 3}, {"RealDiv", 20},          {"Sigmoid", 20}, {"Tanh", 20}};
    const DType dtype = plan_.slots[call.output].info.dtype;
    if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return std::nullopt;
    for (const auto& [type, cost] : kCosts) {
      if (call.node->type() == type) return cost;
    }
    if (call.node->type() != "Pow") return std::nullopt;
    const Tensor* exponent = plan_.slots[call.inputs[1]].info.constant();
    if (exponent == nullptr || exponent->size() != 1) return std::nullopt;
    const double power = exponent->double_at(0);
    return power == 1 || power == 2 || power == 3 ? std::optional(2) : std::nullopt;
  }

  bool is_small(int slot, const Shape& whole) const {
    const Shape& shape = shape_of(slot);
    if (!shape.has_rank()) return false;
    int64_t repeats = 1;
    for (int axis = -1; axis >= -whole.rank() && repeats < kLeastRepeats; --axis) {
      if (axis >= -shape.rank() && shape.dim(axis) != 1) continue;
      repeats *= whole.dim(axis) == kUnknown ? kLeastRepeats : whole.dim(axis);
    }
    return repeats >= kLeastRepeats;
  }

  // The calls of `map` that `reader` lacks to have `slot`, or none if that does not pay.
  std::vector<MapCall> calls_for(const Instruction& map, int slot, const Instruction& reader,
                                 int& budget) const {
    std::vector<MapCall> calls;
    Ids lacking = {slot};
    std::size_t found = 0;
    for (auto call = map.calls.rbegin(); call != map.calls.rend(); ++call) {
      if (!contains(lacking, call->output)) continue;
      const std::optional<int> cost = cost_of(*call);
      if (!cost || (budget -= *cost) < 0) return {};
      calls.insert(calls.begin(), *call);
      ++found;
      for (const int input : call->inputs) {
        const bool is_at_hand = contains(reader.inputs, input) ||
                                (contains(map.inputs, input) && is_small(input, shape_of(slot)));
        if (!is_at_hand && !contains(lacking, input)) lacking.push_back(input);
      }
    }
    return found == lacking.size() ? calls : std::vector<MapCall>();
  }

  bool hand_over(const Instruction& map, int slot) {
    const Shape shape = shape_of(slot);
    const bool is_known = shape.is_known();
    if (!shape.has_rank() || (is_known && shape.size() < kLeastElements)) return false;
    int budget = is_known && shape.size() < kUncachedElements ? kCachedCost : kUncachedCost;
    std::vector<std::vector<MapCall>> copies;
    for (const int at : readers_[slot]) {
      if (at == kNone) return false;
      const Instruction& reader = plan_.instructions[at];
      if (reader.kind != Kind::kMap || reader.guard != map.guard || reader.frame != map.frame ||
          reader.gpu != map.gpu || reader.inputs.size() > kMostInputs) {
        return false;
      }
      if (!contains(reader.inputs, slot)) {  // it has since stopped reading it
        copies.emplace_back();
        continue;
      }
      if (shape_of(reader.outputs[0]) != shape || reader.calls.size() >= kMostCalls) return false;
      copies.push_back(calls_for(map, slot, reader, budget));
      if (copies.back().empty()) return false;
      budget += kCachedCost / 2;  // each further reader would have had to read it too
    }
    for (std::size_t i = 0; i < copies.size(); ++i) {
      if (!copies[i].empty()) prepend(std::move(copies[i]), readers_[slot][i]);
    }
    return !copies.empty();
  }

  // The copies get slots of their own, and the last stands in for its original.
  void prepend(std::vector<MapCall> calls, int at) {
    Instruction& reader = plan_.instructions[at];
    const auto rename = [](std::vector<MapCall>& users, int from, int to) {
      for (MapCall& user : users) std::replace(user.inputs.begin(), user.inputs.end(), from, to);
    };
    for (MapCall& call : calls) {
      const int original = call.output;
      call.output = add_slot(plan_, plan_.slots[original].info);
      rename(calls, original, call.output);
      if (&call == &calls.back()) rename(reader.calls, original, call.output);
    }
    reader.calls.insert(reader.calls.begin(), calls.begin(), calls.end());
    const Ids before = reader.inputs;
    tidy(reader);
    for (const int slot : reader.inputs) {
      if (!contains(before, slot) && !contains(readers_[slot], at)) readers_[slot].push_back(at);
    }
  }

  Plan& plan_;
  std::vector<Ids> readers_;  // the instructions that read or once read each slot; kNone fetches it
};

}  // namespace

void recompute_in_maps(Plan& plan) { Recomputation(plan).run(); }

}  // namespace flowstone
