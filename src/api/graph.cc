#include <cctype>
#include <charconv>

#include "api/access.h"
#include "flowstone/ops.h"
#include "formats/file.h"
#include "graph/graph_def_export.h"
#include "graph/op.h"

namespace flowstone::api {
namespace {

using Kind = flowstone::Attr::Kind;

// TensorFlow refuses a graph with any other name.
void check_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || c == '.' || c == '_' || c == '-' || c == '/';
  };
  check(name.find_first_not_of("_-/") == 0 && std::all_of(name.begin(), name.end(), is_allowed),
        "'{}' is not a name: use letters, digits and '.', and after the first also '_-/'", name);
}

struct AttrConverter {
  Kind wanted;

  template <class Plain>
  flowstone::Attr operator()(const Plain& value) const {
    return value;
  }
  flowstone::Attr operator()(DType dtype) const { return to_engine(dtype); }
  flowstone::Attr operator()(const Array& array) const { return Access::tensor(array).clone(); }
  flowstone::Attr operator()(const std::vector<int64_t>& ints) const {
    if (wanted == Kind::kShape) return to_engine(ints);
    return flowstone::Attr::list(Kind::kInt, {ints.begin(), ints.end()});
  }
  template <class Item>
  flowstone::Attr operator()(const std::vector<Item>& items) const {
    std::vector<flowstone::Attr> converted;
    converted.reserve(items.size());
    for (const Item& item : items) converted.push_back((*this)(item));
    return flowstone::Attr::list(items.empty() ? wanted : converted[0].kind(), converted);
  }
};

Attrs convert_attrs(const detail::GraphState& state, const Op& op, const std::vector<Attr>& attrs) {
  Attrs converted;
  for (const Attr& attr : attrs) {
    const auto* spec = op.find_attr_spec(attr.name);
    const AttrConverter converter{spec != nullptr ? spec->kind : Kind::kInt};
    converted.push_back({attr.name, std::visit(converter, attr.value)});
  }
  const auto is_open = [&](std::string_view name) {
    return op.find_attr_spec(name) != nullptr && find_attr(converted, name) == nullptr;
  };
  if (is_open("seed") && is_open("seed2")) {
    converted.push_back({"seed", state.seed});
    converted.push_back({"seed2", state.graph.size() + 1});  // two zeros would mean no seed
  }
  return converted;
}

Node& node_of(const Operation& operation) { return Access::node(operation.graph(), operation); }

Output output_of(const Tensor& tensor) { return Access::output(tensor.graph(), tensor); }

}  // namespace

const std::shared_ptr<detail::GraphState>& Access::state(const Graph& graph) {
  check(graph.state_ != nullptr, "the handle is empty: it was never given a value, or moved from");
  return graph.state_;
}

Node& Access::node(const Graph& graph, const Operation& operation) {
  Node* node = static_cast<Node*>(operation.node_);
  if (operation.graph_ != state(graph)) {
    state(operation.graph());
    check(false, "'{}' belongs to another graph", node->name);
  }
  return *node;
}

Operation Access::operation(const Graph& graph, Node& node) {
  Operation operation;
  operation.graph_ = state(graph);
  operation.node_ = &node;
  return operation;
}

Tensor Access::tensor(const Graph& graph, Output output) {
  Tensor tensor;
  tensor.operation_ = operation(graph, *output.node);
  tensor.index_ = output.index;
  return tensor;
}

Graph Operation::graph() const { return Access::graph(graph_); }
std::string Operation::name() const { return node_of(*this).name; }
std::string Operation::type() const { return node_of(*this).type(); }
int Operation::num_outputs() const { return static_cast<int>(node_of(*this).outputs.size()); }

Tensor Operation::output(int index) const {
  Node& node = node_of(*this);
  check(index >= 0 && index < num_outputs(), "{} has no output {}", node.describe(), index);
  return Access::tensor(graph(), {&node, index});
}

Graph Tensor::graph() const { return operation_.graph(); }
std::string Tensor::name() const { return output_of(*this).name(); }
DType Tensor::dtype() const { return static_cast<DType>(output_of(*this).dtype()); }

std::optional<Shape> Tensor::shape() const {
  const flowstone::Shape& shape = output_of(*this).shape();
  if (!shape.has_rank()) return std::nullopt;
  return Shape(shape.begin(), shape.end());
}

Graph::Graph(int64_t seed) : state_(std::make_shared<detail::GraphState>()) { state_->seed = seed; }

Operation Graph::op(const std::string& type, const std::vector<Tensor>& inputs,
                    const std::vector<Attr>& attrs, const std::string& name) const {
  return guarded([&] {
    detail::GraphState& state = *Access::state(*this);
    const Op* op = find_op(type);
    if (op == nullptr) throw Error(Code::kNotFound, text("flowstone has no op named '{}'", type));
    if (!name.empty()) check_name(name);
    NodeSpec spec{type, name, {}, convert_attrs(state, *op, attrs)};
    for (const Tensor& input : inputs) spec.inputs.push_back(Access::output(*this, input));
    if (name.empty()) spec.name = state.graph.unique_name(state.site.scope + type);
    return Access::operation(*this, state.graph.add_node(std::move(spec), state.site));
  });
}

Tensor Graph::placeholder(const std::string& name, const Shape& shape, DType dtype) const {
  return op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name).output();
}

Tensor Graph::constant(const Array& value) const {
  return op("Const", {}, {{"dtype", value.dtype()}, {"value", value}}).output();
}

Variable Graph::variable(const std::string& name, const Shape& shape,
                         const Initializer& initializer, VariableOptions options) const {
  check_name(name);
  check(to_engine(shape).is_known(), "variable '{}' needs a full shape, not {}", name,
        to_engine(shape));
  // Outside any branch or loop that is being built.
  const SiteChange top_level(*this, {.scope = name + "/"});
  const Tensor first = identity(initializer(*this, shape, options.dtype));
  check(first.dtype() == options.dtype && first.shape() == shape,
        "variable '{}' is {} of shape {}, but its initializer gives {} of shape {}", name,
        to_engine(options.dtype), to_engine(shape), output_of(first).dtype(),
        output_of(first).shape());
  Variable variable(
      op("VariableV2", {}, {{"dtype", options.dtype}, {"shape", shape}}, name).output());
  state_->variables.push_back({output_of(variable).node, &node_of(op("Assign", {variable, first})),
                               options.trainable && is_floating(to_engine(options.dtype))});
  return variable;
}

Variable Graph::variable(const std::string& name, const Array& value) const {
  const auto initializer = [&](const Graph&, const Shape&, DType) { return constant(value); };
  return variable(name, value.shape(), initializer, {.dtype = value.dtype()});
}

Operation Graph::operation(const std::string& name) const {
  Node* node = Access::state(*this)->graph.find(name);
  if (node == nullptr) throw Error(Code::kNotFound, text("the graph has no node '{}'", name));
  return Access::operation(*this, *node);
}

Tensor Graph::tensor(const std::string& name) const {
  const std::size_t colon = name.rfind(':');
  int index = 0;
  if (colon != std::string::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    check(parsed.ec == std::errc() && parsed.ptr == end, "'{}' is not a tensor's name", name);
  }
  return operation(name.substr(0, colon)).output(index);
}

std::vector<Variable> Graph::variables() const {
  std::vector<Variable> all;
  for (const auto& variable : Access::state(*this)->variables) {
    all.push_back(Variable(Access::tensor(*this, {variable.node, 0})));
  }
  return all;
}

std::vector<Variable> Graph::trainable_variables() const {
  std::vector<Variable> trainable;
  for (const auto& variable : Access::state(*this)->variables) {
    if (!variable.is_trainable) continue;
    trainable.push_back(Variable(Access::tensor(*this, {variable.node, 0})));
  }
  return trainable;
}

void Graph::write(const std::filesystem::path& file) const {
  guarded([&] { write_atomically(file, serialize_graph_def(Access::state(*this)->graph)); });
}

}  // namespace flowstone::api
