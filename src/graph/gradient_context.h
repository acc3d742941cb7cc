#pragma once

#include <vector>

#include "graph/builder.h"

namespace flowstone {

// Nothing, a dense tensor, or some rows of one (IndexedSlices) if `indices` is set. Rows may
// repeat, and then add up.
struct Gradient {
  Output values;
  Output indices;
  Output dense_shape;

  explicit operator bool() const { return static_cast<bool>(values); }
  bool is_sparse() const { return static_cast<bool>(indices); }
};

// What OpDef::gradient sees. A gradient is made of ordinary ops that have gradients themselves.
// It may rely on static shapes, but not on static values, since a constant can be fed; plans fold
// the shape arithmetic away.
class GradientContext : public Builder {
 public:
  GradientContext(Graph& graph, Site site, Node& forward, std::vector<Gradient> of_outputs,
                  std::vector<bool> needed);

  const Node& forward() const { return forward_; }
  const Attr& attr(std::string_view name) const { return forward_.attr(name); }
  // The forward node's attrs of these names, to pass on.
  Attrs attrs(std::initializer_list<std::string_view> names) const;
  int num_inputs() const { return static_cast<int>(forward_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(forward_.outputs.size()); }
  Term input(int i) { return term(forward_.inputs[i]); }
  Term output(int i = 0) { return term({&forward_, i}); }

  // The gradient of output i: dense, and zeros if none arrived.
  Term grad(int i = 0);
  // The same as it arrived.
  const Gradient& incoming(int i = 0) const { return of_outputs_[i]; }

  // Whether anybody wants the gradient of input i. One that is not set is no gradient.
  bool needs(int i) const { return needed_[i]; }
  void set(int i, Term dense) { of_inputs_[i] = {dense, {}, {}}; }
  void set(int i, Gradient gradient) { of_inputs_[i] = gradient; }
  // For inputs 0 and 1 of an op that broadcasts them: sums `dense` down to the shape of input i.
  void set_unbroadcast(int i, Term dense);

  const std::vector<Gradient>& of_inputs() const { return of_inputs_; }

 private:
  Node& forward_;
  std::vector<Gradient> of_outputs_;
  std::vector<bool> needed_;
  std::vector<Gradient> of_inputs_;
};

Term to_dense(Builder& builder, const Gradient& gradient);

// Output 0's gradient goes to input 0 as it is.
void pass_gradient(GradientContext& g);

}  // namespace flowstone
