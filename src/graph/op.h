#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/signature.h"

namespace flowstone {

class Expansion;
class GradientContext;
class KernelContext;
class MapContext;
class RowContext;
class ShapeContext;

enum class Effect {
  kNone,       // may be folded, merged with its like, or dropped when unused
  kStateful,   // runs once for each time the graph asks for it
  kBarrier,    // stateful, and variables may change meanwhile: it waits, or calls the user's code
  kOverwrite,  // replaces values in the variables behind its Ref or Var arguments
  kUpdate,     // changes them by an amount
};

// All that defines an op. It runs as its `map` if it has one that applies, otherwise as its
// `kernel`.
struct OpDef {
  // See signature.h.
  std::string_view signature;

  // Checks the inputs and gives the outputs' shapes. It runs on partial shapes when a node is
  // made, and again on the real ones before the op runs, so a kernel repeats none of its checks.
  void (*shape)(ShapeContext&) = nullptr;

  // Null makes differentiating through the op an error. See also no_gradient.
  void (*gradient)(GradientContext&) = nullptr;

  // The op as an expression over inputs that broadcast as in NumPy. Plans fuse these.
  void (*map)(MapContext&) = nullptr;
  // Null means whenever all inputs are numbers or bools. Asked with partial shapes.
  bool (*map_applies)(const ShapeContext&) = nullptr;

  void (*kernel)(KernelContext&) = nullptr;

  // Whether, from what is known before the run, output 0 is certain to equal input 0.
  bool (*is_identity)(const ShapeContext&) = nullptr;

  // Spells the op out in simpler ones that plans can fuse, with the kernel's very results.
  void (*expand)(Expansion&) = nullptr;

  // Says whether the op can work on a block of rows at a time. See row_context.h.
  void (*rows)(RowContext&) = nullptr;

  // Multiplications and additions, for profiles. The shapes of inputs and outputs are known.
  double (*flops)(const ShapeContext&) = nullptr;

  // Whether the kernel passes KernelContext::epilogue on, with output 0's last axis as the last.
  bool (*takes_epilogue)(const ShapeContext&) = nullptr;

  Effect effect = Effect::kNone;

  // The kernel reaches its tensors' elements only through the back end or on_host(), so a device
  // can run it. A map always can.
  bool runs_on_device = false;

  // The outputs only rearrange the elements of the first argument, so partly known shape vectors
  // pass through (Pack, StridedSlice).
  bool rearranges = false;

  // The first argument may be a variable without a value (Assign, IsVariableInitialized).
  bool allows_uninitialized = false;

  // A barrier whose kernel may call KernelContext::wait_for.
  bool may_wait = false;
};

// The gradient of an op whose outputs do not vary smoothly with its inputs (Shape, Less, Floor).
void no_gradient(GradientContext& g);

// A registered op.
struct Op : OpDef, Signature {
  bool writes() const { return effect == Effect::kOverwrite || effect == Effect::kUpdate; }
};

// A static one of these in each file of ops adds them to the registry.
class OpRegistration {
 public:
  explicit OpRegistration(std::span<const OpDef> definitions);
};

const Op* find_op(std::string_view name);
std::vector<std::string> op_names();

}  // namespace flowstone
