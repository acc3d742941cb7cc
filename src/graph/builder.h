#pragma once

#include <string>
#include <vector>

#include "graph/node.h"

namespace flowstone {

class Builder;
class Graph;

// A tensor of a graph under construction. Operators add nodes through its builder.
struct Term : Output {
  Builder* builder = nullptr;

  // A scalar constant of this tensor's dtype.
  Term like(double value) const;
};

// Where new nodes go.
struct Site {
  std::string scope;  // "" or "a/b/"
  std::string device;
  std::string origin;
  FlowContext* context = nullptr;
  std::vector<Node*> control_inputs;
};

// Adds nodes to a graph, each named after its type.
class Builder {
 public:
  Builder(Graph& graph, Site site) : graph_(graph), site_(std::move(site)) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Graph& graph() const { return graph_; }
  Site& site() { return site_; }
  Term term(Output output) { return {output, this}; }

  // Inputs are listed flat. Type attrs and list lengths are inferred from them.
  Node& node(std::string_view type, const std::vector<Term>& inputs, Attrs attrs = {});
  Term op(std::string_view type, const std::vector<Term>& inputs, Attrs attrs = {});  // output 0
  std::vector<Term> outputs(std::string_view type, const std::vector<Term>& inputs,
                            Attrs attrs = {});

  Term constant(Tensor value);
  Term integer(int64_t value, DType dtype = DType::kInt32);    // a scalar
  Term ints(const Dims& values, DType dtype = DType::kInt32);  // a vector

 private:
  Graph& graph_;
  Site site_;
};

#define FLOWSTONE_BINARY(symbol, type)                                                \
  inline Term operator symbol(Term a, Term b) { return a.builder->op(type, {a, b}); } \
  inline Term operator symbol(Term a, double b) { return a symbol a.like(b); }        \
  inline Term operator symbol(double a, Term b) { return b.like(a) symbol b; }
FLOWSTONE_BINARY(+, "Add")
FLOWSTONE_BINARY(-, "Sub")
FLOWSTONE_BINARY(*, "Mul")
FLOWSTONE_BINARY(/, "RealDiv")
#undef FLOWSTONE_BINARY

inline Term operator-(Term x) { return x.builder->op("Neg", {x}); }

Term shape_of(Term x, DType dtype = DType::kInt32);
Term rank_of(Term x);
Term reshape(Term x, Term shape);
Term flat(Term x);  // as a vector
Term zeros_like(Term x);
Term cast(Term x, DType dtype);  // x itself if it has that dtype
Term reduce_sum(Term x, Term axes, bool keep_dims = false);
Term select(Term condition, Term a, Term b);

}  // namespace flowstone
