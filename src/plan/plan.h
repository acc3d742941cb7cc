#pragma once

#include <array>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/node.h"
#include "graph/row_context.h"

namespace flowstone {

// What one call of Session::run asks for.
struct Request {
  static constexpr int kTarget = -1;  // as a fetch's index: run the node and fetch nothing

  SmallVector<Output, 8> feeds;
  SmallVector<Output, 8> fetches;

  bool operator==(const Request&) const = default;
};

// Positions in a plan's slots, flags or variables.
using Ids = SmallVector<int, 4>;
inline constexpr int kNone = -1;
inline constexpr int kAlways = 0;  // the flag that is always set

// Holds one tensor during a run. One instruction writes it, or it is fed or constant.
struct Slot {
  TensorInfo info;
  int variable = kNone;             // whose value it is, if it was read from one
  bool outlives_iteration = false;  // made in a loop's first iteration, and used in all
  int shape_class = kNone;  // slots that share one have equal shapes, though sizes are unknown
  bool is_checked = false;  // computed for the errors that may raise, even if it has no use
};

// One node within a fused map.
struct MapCall {
  const Node* node = nullptr;
  Ids inputs;
  int output = kNone;
};

// How a kernel does the elementwise nodes that follow its own. Its instruction has them in `calls`,
// the first of which takes `product`, and their other operands in `inputs`, after the kernel's own.
// A call may be a Reshape that keeps the last axis: outputs[0] has the shape of the last call.
// runtime/epilogue.h runs such an instruction.
struct EpilogueInputs {
  int product = kNone;  // a slot that has the shape of the kernel's own result, and never a value
  // Positions in `inputs`, for the fields of Epilogue.
  int shift = kNone;
  int scale = kNone;
  int bias = kNone;
  int addend = kNone;  // where sizes are unknown, it may turn out to broadcast
  bool rectifies = false;
  int gate = kNone;
};

struct Instruction {
  enum class Kind {
    kKernel,     // runs the node's kernel
    kMap,        // evaluates `calls` in one pass over the elements
    kRead,       // takes the value of variables[0], without copying it
    kCopy,       // passes a value out of a loop
    kBranch,     // sets flags[0] if the input is false, flags[1] if it is true
    kBoth,       // sets flags[2] if flags[0] and flags[1] are set
    kMerge,      // passes on the first input i with flags[i] set; sets the last flag if any is
    kLoopBegin,  // gives the loop's variables their first values, or skips to `jump`
    kRepeat,     // gives them their next values and goes back to `jump`
    kLoopEnd,    // does nothing but release what the loop needed
    kBlocks,     // may run the next `members` instructions together, in blocks of rows
  };

  Kind kind = Kind::kKernel;
  const Node* node = nullptr;
  int guard = kAlways;  // the instruction runs only while this flag is set
  int gpu = kNone;      // the one it runs on; kNone is the host
  int frame = 0;        // the loop it is in; 0 is none
  Ids inputs;           // kNone where a kernel writes to a variable
  Ids outputs;
  Ids flags;
  Ids variables;  // for a kernel that writes: one for each input, kNone for values
  std::vector<MapCall> calls;
  EpilogueInputs epilogue;
  RowUse rows;
  int members = 0;
  int jump = kNone;
  bool is_required = false;  // whether or not anything uses its outputs
  int fills = kNone;  // the handle of a stack: the instruction is needed if that is used later
  Ids releases;       // slots that nothing later needs

  bool computes() const { return kind == Kind::kKernel || kind == Kind::kMap; }
  bool has_epilogue() const { return epilogue.product != kNone; }
};

// A fixed-order program for one request. It never changes once built.
struct Plan {
  struct Need {
    int flag = kAlways;
    std::string if_unset;
  };

  struct Fetch {
    int slot = kNone;  // kNone for a target
    int guard = kAlways;
    std::vector<Need> needs;  // the first that is not met explains why the guard is not set
  };

  struct Variable {
    const Node* node = nullptr;
    Shape shape;  // what the plan assumes
  };

  std::vector<Slot> slots;
  int num_flags = 1;
  std::vector<Variable> variables;
  std::vector<Instruction> instructions;
  // Nodes that passes made. Each stands for part of a graph's node, and has its name and id.
  std::vector<std::shared_ptr<const Node>> nodes;
  std::vector<int> feeds;
  std::vector<Fetch> fetches;
  // For each barrier after an instruction that may wait: the instructions it needs, and itself.
  std::vector<std::vector<int>> early_runs;

  bool have_one_shape(int a, int b) const {
    const Shape& shape = slots[a].info.shape;
    if (shape.is_known()) return shape == slots[b].info.shape;
    return slots[a].shape_class != kNone && slots[a].shape_class == slots[b].shape_class;
  }

  std::string to_string() const;
};

// Variables that some plan gives another shape than the declared one.
using ReshapedVariables = std::unordered_set<const Node*>;

}  // namespace flowstone
