// Compiles calls to instructions in three passes. They become nodes, each of which is about one
// instruction; the nodes are ordered so that most find their first operand in the accumulator; and
// those that are needed later are given memory.

#include "backend/cpu/lane_program.h"

#include <algorithm>
#include <cstring>

namespace flowstone::cpu {
namespace {

using enum LaneOp;

constexpr int kNone = -1;

struct Node {
  // Operand 0 goes through the accumulator, except to kCall and kLoadBools. kLoad is a plain copy.
  LaneOp op = kEnd;  // kEnd for what is in memory from the start
  std::array<int, 3> operands = {kNone, kNone, kNone};
  int call = kNone;
  Spread spread = Spread::kStrip;
  int slot = kNone;
  int output = kNone;
  int depth = 0;
  int last_read = kNone;  // from memory, as a position in the order
};

bool reads_accumulator(const Node& node) { return node.op != kCall && node.op != kLoadBools; }
bool fills_accumulator(const Node& node) { return node.op != kCall && node.op != kStoreBools; }

// The op that gives the same with its operands exchanged, or kEnd.
LaneOp reversed(LaneOp op) {
  constexpr std::pair<LaneOp, LaneOp> kPairs[] = {{kAdd, kAdd},      {kMul, kMul},
                                                  {kSub, kSubFrom},  {kDiv, kDivInto},
                                                  {kLess, kGreater}, {kLessEqual, kGreaterEqual},
                                                  {kEqual, kEqual},  {kNotEqual, kNotEqual},
                                                  {kAnd, kAnd},      {kOr, kOr}};
  for (const auto& [one, other] : kPairs) {
    if (op == one) return other;
    if (op == other) return one;
  }
  return kEnd;
}

// The counterpart of an op on floating operands, or kCall.
LaneOp on_numbers(ScalarOp op) {
  constexpr std::pair<ScalarOp, LaneOp> kCounterparts[] = {
      {ScalarOp::kInput, kLoad},  {ScalarOp::kNeg, kNeg},
      {ScalarOp::kAbs, kAbs},     {ScalarOp::kAdd, kAdd},
      {ScalarOp::kSub, kSub},     {ScalarOp::kMul, kMul},
      {ScalarOp::kMin, kMin},     {ScalarOp::kMax, kMax},
      {ScalarOp::kDiv, kDiv},     {ScalarOp::kPow, kPow},
      {ScalarOp::kLess, kLess},   {ScalarOp::kLessEqual, kLessEqual},
      {ScalarOp::kSqrt, kSqrt},   {ScalarOp::kExp, kExp},
      {ScalarOp::kTanh, kTanh},   {ScalarOp::kSigmoid, kSigmoid},
      {ScalarOp::kEqual, kEqual}, {ScalarOp::kNotEqual, kNotEqual}};
  for (const auto& [scalar, lane] : kCounterparts) {
    if (scalar == op) return lane;
  }
  return kCall;
}

class Compiler {
 public:
  Compiler(const MapCode& code, LaneProgram& program)
      : code_(code),
        program_(program),
        plain_(code.values.size(), kNone),
        truths_(code.values.size(), kNone) {}

  void compile() {
    make_nodes();
    for (const int root : roots_) order_from(root);
    find_reads();
    protect_inputs();
    for (std::size_t at = 0; at < order_.size(); ++at) emit(static_cast<int>(at));
    append(kEnd, Spread::kStrip, 0);
  }

 private:
  // ---- Nodes

  int add(Node node) {
    for (const int operand : node.operands) {
      if (operand != kNone) node.depth = std::max(node.depth, nodes_[operand].depth + 1);
    }
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  }
  int add(LaneOp op, int a, int b = kNone, int c = kNone) { return add({op, {a, b, c}}); }
  int add_leaf(Spread spread) { return add({.spread = spread, .slot = program_.slot_count++}); }

  bool has(LaneOp op, int operand) const {
    return code_.machine.handler(op, nodes_[operand].spread) != nullptr;
  }
  int as_strip(int node) { return nodes_[node].spread == Spread::kStrip ? node : add(kLoad, node); }

  // A value as tensors hold it.
  int plain(int value) {
    if (plain_[value] == kNone) plain_[value] = add(kStoreBools, truths_[value]);
    return plain_[value];
  }
  // A bool as lanes hold it.
  int truths(int value) {
    if (truths_[value] != kNone) return truths_[value];
    int bytes = plain_[value];
    if (nodes_[bytes].spread == Spread::kUniform) {
      bytes = add({kCall, {bytes, bytes, bytes}});
    }
    return truths_[value] = add(kLoadBools, bytes);
  }

  bool is_uniform(int value) const {
    return plain_[value] != kNone && nodes_[plain_[value]].spread == Spread::kUniform;
  }
  bool is_zero_constant(int value) const {
    const auto index = static_cast<std::size_t>(value) - code_.input_count;
    return index < code_.constants.size() &&
           code_.constants[index].repeated == MapCode::Constant().repeated;
  }

  void make_nodes() {
    for (std::size_t i = 0; i < code_.first_result(); ++i) {
      plain_[i] = add_leaf(i < code_.input_count ? program_.inputs[i].spread : Spread::kUniform);
    }
    for (std::size_t i = 0; i < code_.calls.size(); ++i) {
      const MapCode::Call& call = code_.calls[i];
      const int value = static_cast<int>(code_.first_result() + i);
      const auto [a, b, c] = call.args;
      for (const int used : {a, b, c, value}) {
        program_.widest_element = std::max(program_.widest_element, code_.values[used].size);
        if (used < std::ssize(program_.is_read)) program_.is_read[used] = 1;
      }
      if (call.output < 0 && is_uniform(a) && is_uniform(b) && is_uniform(c)) {
        plain_[value] = add_leaf(Spread::kUniform);
        program_.uniform_calls.push_back(
            call_on(static_cast<int>(i), {plain_[a], plain_[b], plain_[c], plain_[value]}));
        continue;
      }
      program_.cost += call.cost;
      int node = lane_node(call);
      if (node == kNone) {
        node = plain_[value] = add({kCall, {for_call(a), for_call(b), for_call(c)}});
      } else {
        (code_.values[value].dtype == DType::kBool ? truths_ : plain_)[value] = node;
      }
      nodes_[node].call = static_cast<int>(i);
      if (call.output < 0) continue;
      roots_.push_back(plain(value));
      nodes_[roots_.back()].output = call.output;
    }
    program_.first_output = program_.slot_count;
    program_.slot_count += static_cast<int>(code_.outputs.size());
    program_.first_temporary = program_.slot_count;
    program_.cost += 2 * std::ssize(code_.outputs);
    for (const InputUse& use : program_.inputs) {
      if (use.spread == Spread::kStrip) program_.cost += 2;
    }
  }

  int for_call(int value) {
    if (nodes_[plain(value)].spread == Spread::kColumn) plain_[value] = as_strip(plain_[value]);
    return plain_[value];
  }

  // kNone if the machine has no instruction for it.
  int lane_node(const MapCode::Call& call) {
    const auto [a, b, c] = call.args;
    const DType result = code_.values[code_.first_result() + (&call - code_.calls.data())].dtype;
    if (call.op == ScalarOp::kSelect) {
      if (result != code_.lane_type) return kNone;
      if (is_zero_constant(c)) return binary(kAnd, truths(a), plain_[b]);
      return add(kSelect, truths(a), as_strip(plain_[b]), as_strip(plain_[c]));
    }
    if (code_.values[a].dtype == DType::kBool) {
      if (call.op == ScalarOp::kCast && result == code_.lane_type) {
        return add(kTruthToNumber, truths(a));
      }
      if (truths_[a] == kNone && truths_[b] == kNone) return kNone;
      if (call.op == ScalarOp::kNot) return add(kNot, truths(a));
      if (call.op != ScalarOp::kAnd && call.op != ScalarOp::kOr) return kNone;
      return binary(call.op == ScalarOp::kAnd ? kAnd : kOr, truths(a), truths(b));
    }
    const LaneOp op = code_.values[a].dtype == code_.lane_type ? on_numbers(call.op) : kCall;
    if (op == kCall) return kNone;
    if (op == kMul && a == b) return add(kSquare, plain_[a]);
    if (op > kLoad && op < kPow) return binary(op, plain_[a], plain_[b]);
    if (!has(op, plain_[b])) return kNone;
    return add(op, plain_[a], op == kPow ? plain_[b] : kNone);
  }

  // The deeper operand goes to memory, so that few temporaries are alive at once.
  int binary(LaneOp op, int a, int b) {
    const bool is_computed = nodes_[b].op != kEnd;
    if (reversed(op) != kEnd && is_computed &&
        (nodes_[a].op == kEnd || nodes_[b].depth < nodes_[a].depth) && has(reversed(op), a)) {
      return add(reversed(op), b, a);
    }
    return add(op, a, has(op, b) ? b : as_strip(b));
  }

  // ---- Order

  // Depth first, with operand 0 last.
  void order_from(int root) {
    is_ordered_.resize(nodes_.size());
    const auto is_waiting = [&](int node) {
      return node != kNone && nodes_[node].op != kEnd && !is_ordered_[node];
    };
    for (std::vector<int> stack = {root}; !stack.empty();) {
      const int node = stack.back();
      const std::array<int, 3>& operands = nodes_[node].operands;
      const auto next = std::find_if(operands.rbegin(), operands.rend(), is_waiting);
      if (next != operands.rend()) {
        stack.push_back(*next);
        continue;
      }
      if (is_waiting(node)) order_.push_back(node);
      is_ordered_[node] = true;
      stack.pop_back();
    }
  }

  // The node whose value is in the accumulator before a position, if any.
  int held_before(int at) const {
    return at > 0 && fills_accumulator(nodes_[order_[at - 1]]) ? order_[at - 1] : kNone;
  }

  void find_reads() {
    for (int at = 0; at < std::ssize(order_); ++at) {
      Node& node = nodes_[order_[at]];
      const int held = held_before(at);
      auto& [a, b, c] = node.operands;
      if (held != kNone && b == held && reversed(node.op) != kEnd && has(reversed(node.op), a)) {
        node.op = reversed(node.op);
        std::swap(a, b);
      }
      if (a != held || !reads_accumulator(node)) nodes_[a].last_read = at;
      if (b != kNone) nodes_[b].last_read = at;
      if (c != kNone) nodes_[c].last_read = at;
    }
  }

  // An output waits in a temporary if it would overwrite an input that is yet to be read.
  void protect_inputs() {
    for (int at = 0, end = static_cast<int>(order_.size()); at < end; ++at) {
      const int node = order_[at];
      const int output = nodes_[node].output;
      bool waits = false;
      for (std::size_t i = 0; i < code_.input_count && output != kNone; ++i) {
        waits |= program_.inputs[i].overwritten_by == output && nodes_[i].last_read > at;
      }
      if (!waits) continue;
      const bool is_number = code_.values[code_.outputs[output]].dtype == code_.lane_type;
      nodes_[node].output = kNone;
      nodes_[node].last_read = static_cast<int>(order_.size());
      order_.push_back(is_number ? add(kLoad, node) : add(kCall, node, node, node));
      nodes_.back().output = output;
    }
  }

  // ---- Instructions

  LaneCall call_on(int index, std::array<int, 4> nodes) const {
    LaneCall call;
    if (index == kNone) {  // a copy
      const int output = nodes_[nodes[3]].output;
      const std::size_t size = output == kNone ? 1 : code_.values[code_.outputs[output]].size;
      call.run = copy_kernel(size).run;
      call.sizes.fill(size);
    } else {
      call.run = code_.calls[index].run;
      for (int i = 0; i < 3; ++i) call.sizes[i] = code_.values[code_.calls[index].args[i]].size;
      call.sizes[3] = code_.values[code_.first_result() + index].size;
    }
    for (int i = 0; i < 4; ++i) call.slots[i] = nodes_[nodes[i]].slot;
    return call;
  }

  LaneInstruction& append(LaneOp op, Spread spread, int slot) {
    if (op != kCall && op != kEnd) program_.only_calls = false;
    return program_.instructions.emplace_back(
        LaneInstruction{code_.machine.handler(op, spread), slot});
  }
  LaneInstruction& append(LaneOp op, int operand) {
    if (operand == kNone) return append(op, Spread::kStrip, 0);
    return append(op, nodes_[operand].spread, nodes_[operand].slot);
  }

  int take_temporary() {
    if (free_.empty()) return program_.slot_count++;
    const int slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void release_operands(int at) {
    for (const int operand : nodes_[order_[at]].operands) {
      if (operand == kNone || nodes_[operand].last_read != at) continue;
      nodes_[operand].last_read = kNone;
      if (nodes_[operand].slot >= program_.first_temporary) free_.push_back(nodes_[operand].slot);
    }
  }

  void emit(int at) {
    const int index = order_[at];
    Node& node = nodes_[index];
    const auto [a, b, c] = node.operands;
    // Taken before the operands are released, since a call's result may be wider than they are.
    if (node.output != kNone) {
      node.slot = program_.first_output + node.output;
    } else if (node.last_read != kNone) {
      node.slot = take_temporary();
    }
    if (reads_accumulator(node) && a != held_before(at)) append(kLoad, a);
    if (node.op == kCall) {
      append(kCall, kNone).call =
          &program_.calls.emplace_back(call_on(node.call, {a, b, c, index}));
    } else if (node.op == kPow) {
      LaneInstruction& power = append(kPow, b);
      power.call = &program_.calls.emplace_back(LaneCall{code_.calls[node.call].run});
      power.c = take_temporary();
      free_.push_back(power.c);
    } else if (node.op == kStoreBools) {
      append(kStoreBools, index);
    } else if (node.op != kLoad) {
      append(node.op, node.op == kLoadBools ? a : b).c = c == kNone ? 0 : nodes_[c].slot;
    }
    if (fills_accumulator(node) && node.slot != kNone) append(kStore, index);
    release_operands(at);
  }

  const MapCode& code_;
  LaneProgram& program_;
  std::vector<Node> nodes_;  // the inputs come first
  // For each value.
  std::vector<int> plain_;
  std::vector<int> truths_;
  std::vector<int> roots_;
  std::vector<int> order_;
  std::vector<bool> is_ordered_;
  std::vector<int> free_;
};

}  // namespace

LaneProgram::LaneProgram(const MapCode& code, std::span<const InputUse> inputs)
    : inputs(inputs.begin(), inputs.end()), is_read(inputs.size()) {
  Compiler(code, *this).compile();
}

}  // namespace flowstone::cpu
