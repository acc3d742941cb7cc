#pragma once

#include <optional>
#include <span>

#include "graph/node.h"

namespace flowstone {

// What a shape rule sees. Inputs are counted flat, through list arguments. A rule reports a
// mismatch with require(); the caller adds the node and its inputs' shapes.
class ShapeContext {
 public:
  // A Var argument's entry describes the variable, not the handle. The outputs' dtypes are set.
  ShapeContext(const Node& node, std::span<const TensorInfo* const> inputs,
               std::span<TensorInfo> outputs)
      : node_(node), inputs_(inputs), outputs_(outputs) {}

  const Node& node() const { return node_; }
  const Attr& attr(std::string_view name) const { return node_.attr(name); }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }

  const Shape& input(int i) const { return inputs_[i]->shape; }
  DType dtype(int i) const { return inputs_[i]->dtype; }
  // For a resource handle that is not a Var: the shape of the tensors behind it.
  const Shape& held_shape(int i) const { return inputs_[i]->held_shape; }
  // input(i), which must have this rank and is given it if its own is unknown.
  Shape with_rank(int i, int rank) const;
  // input(i), which must have at least this rank if its own is known.
  const Shape& with_rank_at_least(int i, int rank) const;

  // An input's value if it is known, as it always is at run time. The rule runs again whenever a
  // value it asked for changes, so ask only for small ones that decide shapes.
  const Tensor* value(int i) const;
  std::optional<Dims> ints(int i) const;
  std::optional<int64_t> integer(int i) const;  // the input must have one element
  // A vector of sizes as a shape, with whatever is known of it. A negative size is an error.
  Shape as_shape(int i) const;
  // A vector of integers with kUnknownElement in its gaps; nothing if its length is unknown.
  std::optional<Dims> partial_ints(int i) const;

  // An output that is not set, or stays partial at run time, is left to the kernel.
  const Shape& output(int i) const { return outputs_[i].shape; }
  void set_output(int i, Shape shape) { outputs_[i].shape = std::move(shape); }
  // For ops whose value follows from shapes alone. `values` may hold kUnknownElement.
  void set_output_ints(int i, Shape shape, const Dims& values);
  void set_held(int i, DType dtype, Shape shape);

  // The inputs whose values the rule asked for.
  const SmallVector<int, 4>& values_read() const { return values_read_; }

 private:
  const Node& node_;
  std::span<const TensorInfo* const> inputs_;
  std::span<TensorInfo> outputs_;
  mutable SmallVector<int, 4> values_read_;
};

// Common rules.
void shape_of_input(ShapeContext& c);  // output 0 is shaped like input 0
void same_shapes(ShapeContext& c);     // all inputs and output 0 have one shape
void broadcast_shapes(ShapeContext& c);
void scalar_outputs(ShapeContext& c);

// Common answers for OpDef::is_identity.
bool always(const ShapeContext& c);
bool when_shape_is_kept(const ShapeContext& c);  // input 0 and output 0 are known and equal

}  // namespace flowstone
