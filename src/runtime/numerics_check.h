#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "plan/plan.h"
#include "runtime/numerics_report.h"
#include "runtime/variable.h"

namespace flowstone {

// Follows one executor through a plain plan, in which each instruction is one node, and finds where
// NaN and infinity come from.
class NumericsCheck {
 public:
  struct Subject {
    void (*stop)(const NumericsReport&) = nullptr;  // ends the process, or throws
    Graph* graph = nullptr;
    Request request;
    bool is_function = false;  // its results are not the user's yet
  };

  NumericsCheck(const Subject& subject, const Plan& plan, std::span<const Tensor> slots,
                std::span<const std::shared_ptr<Variable>> variables);

  void begin_run();
  // Holding these keeps the instruction from overwriting them.
  std::vector<Tensor> inputs_of(const Instruction& instruction) const;
  // Call once the instruction has run.
  void inspect(const Instruction& instruction, std::span<const Tensor> inputs,
               std::span<const char> flags);
  // For an instruction that hands each input to the matching output.
  void pass(const Instruction& instruction);
  void end_run() const;

 private:
  // Where a value stopped being finite. Later kinds are the likelier faults.
  struct Cause {
    enum class Kind { kDeliberate, kBroughtIn, kComputed };
    Kind kind;
    const Node* node;  // null for a constant
    std::string source;
    Finiteness finiteness;
    std::vector<std::string> values;
  };

  struct Mark {
    Finiteness finiteness = Finiteness::kFinite;
    std::shared_ptr<const Cause> cause;  // null if finite

    bool is(Cause::Kind kind) const { return cause && cause->kind == kind; }
    void take_if_worse(const Mark& other);
  };

  // What the plan does with a slot. Later ones prevail.
  enum class Use : char { kUnused, kSideways, kMayBeDiscarded, kKept };

  Use use_of_outputs(const Instruction& instruction) const;
  Use use_of_inputs(const Instruction& instruction) const;
  void find_uses();
  Tensor value_of(int variable) const;
  static Mark source(Cause::Kind kind, const Node* node, std::string_view what,
                     const Tensor& value);
  std::vector<Mark> marks_of(const Instruction& instruction, std::span<const Tensor> inputs) const;
  void inspect_op(const Instruction& instruction, std::span<const Tensor> inputs);
  static Mark trace(const Node& node, std::span<const Tensor> inputs, std::span<const Mark> marks,
                    const std::string& name, const Tensor& result);
  void stop(const Cause& cause, const std::string& reached = "") const;

  const Subject& subject_;
  const Plan& plan_;
  std::span<const Tensor> slots_;
  std::span<const std::shared_ptr<Variable>> variables_;
  std::vector<Mark> marks_;  // by slot
  std::vector<Use> uses_;
  std::unordered_map<const Resource*, Mark> stored_;  // in this run's stacks and tensor arrays
};

}  // namespace flowstone
