#pragma once

#include "graph/node.h"

namespace flowstone {

class KernelContext;
class ShapeContext;

// What OpDef::expand sees. The shape rule has accepted what is known of the inputs. A rule sets
// every output, or else none and the node runs as it is.
class Expansion {
 public:
  using Value = int;
  using Values = SmallVector<Value, 4>;

  virtual ~Expansion() = default;

  virtual const Node& node() const = 0;
  virtual bool is_on_host() const = 0;
  virtual Value input(int i) const = 0;
  virtual Shape shape(Value value) const = 0;

  virtual Value constant(const Tensor& value) = 0;
  // A registered op with one output of type T, and no attrs but those that its inputs settle.
  virtual Value op(std::string_view type, const Values& inputs) = 0;
  // The node, with its inputs, attrs and types of outputs, but another rule and kernel.
  virtual Values stage(void (*shape)(ShapeContext&), void (*kernel)(KernelContext&)) = 0;

  virtual void set_outputs(const Values& outputs) = 0;
};

}  // namespace flowstone
