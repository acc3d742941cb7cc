#include "plan/plan.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

template <class Show>
std::string joined(std::span<const int> ids, Show show) {
  std::string list;
  for (int id : ids) list += (list.empty() ? "" : ", ") + show(id);
  return list;
}

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan), numbers_(plan.slots.size(), kNone) {}

  std::string print() {
    if (!plan_.feeds.empty()) line("feed " + definitions(plan_.feeds));
    int members = 0;  // that are still to come in a group
    for (const Instruction& instruction : plan_.instructions) {
      if (instruction.kind == Kind::kLoopEnd) --depth_;
      const std::string guard =
          instruction.guard == kAlways ? "" : text("if f{}: ", instruction.guard);
      const bool defines = !instruction.outputs.empty() && instruction.kind != Kind::kRepeat;
      const std::string outputs = defines ? definitions(instruction.outputs) + " = " : "";
      const std::string device =
          instruction.gpu == kNone ? "" : text(" on GPU:{}", instruction.gpu);
      line(text("{}{}{}{}", guard, outputs, action(instruction), device));
      if (members > 0 && --members == 0) --depth_;
      members += instruction.members;
      if (instruction.kind == Kind::kLoopBegin || instruction.kind == Kind::kBlocks) ++depth_;
    }
    for (const Plan::Fetch& fetch : plan_.fetches) {
      if (fetch.slot != kNone) line("fetch " + use(fetch.slot));
    }
    return text_;
  }

 private:
  void line(const std::string& content) { text_ += std::string(2L * depth_, ' ') + content + "\n"; }

  // Slots are numbered as they appear, so that a listing changes only when the plan does.
  std::string use(int slot) {
    if (slot == kNone) return "_";
    if (const Tensor* value = plan_.slots[slot].info.constant()) {
      if (value->rank() == 0) return value->summarize(1);
      return value->size() <= 6 ? "[" + value->summarize(6) + "]"
                                : "const" + value->shape().to_string();
    }
    if (numbers_[slot] == kNone) numbers_[slot] = next_number_++;
    return text("%{}", numbers_[slot]);
  }

  std::string definitions(std::span<const int> slots) {
    return joined(slots, [&](int slot) {
      const TensorInfo& info = plan_.slots[slot].info;
      return text("{}: {}{}", use(slot), info.dtype, info.shape);
    });
  }

  std::string action(const Instruction& instruction) {
    std::string inputs;
    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
      const int variable = instruction.variables.empty() ? kNone : instruction.variables[i];
      inputs += i > 0 ? ", " : "";
      inputs += variable == kNone ? use(instruction.inputs[i])
                                  : "&" + plan_.variables[variable].node->name;
    }
    const std::string flags = joined(instruction.flags, [](int flag) { return text("f{}", flag); });
    std::string types;
    for (const MapCall& call : instruction.calls)
      types += (types.empty() ? "" : " ") + call.node->type();
    switch (instruction.kind) {
      case Kind::kKernel:
        return text("{}{}({})", instruction.node->type(), types.empty() ? "" : "[" + types + "]",
                    inputs);
      case Kind::kMap:
        return text("map[{}]({})", types, inputs);
      case Kind::kRead:
        return "read " + instruction.node->name;
      case Kind::kCopy:
        return text("exit({})", inputs);
      case Kind::kBranch:
        return text("branch({}) {}", inputs, flags);
      case Kind::kBoth:
        return "both " + flags;
      case Kind::kMerge:
        return text("merge({}) {}", inputs, flags);
      case Kind::kLoopBegin:
        return text("loop({})", inputs);
      case Kind::kRepeat:
        return text("repeat({})", inputs);
      case Kind::kBlocks:
        return "in blocks of rows";
      case Kind::kLoopEnd:
        return "end";
    }
    return {};
  }

  const Plan& plan_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  int depth_ = 0;
  std::string text_;
};

}  // namespace

std::string Plan::to_string() const { return Printer(*this).print(); }

}  // namespace flowstone
