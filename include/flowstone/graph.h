#pragma once

// Graphs, operations and tensors are handles: cheap to copy, and each keeps its graph alive. One
// thread builds a graph at a time.

#include <filesystem>
#include <functional>
#include <optional>
#include <variant>

#include "flowstone/array.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

namespace detail {
struct GraphState;
}  // namespace detail

class Graph;
class Tensor;

// A node of a graph.
class Operation {
 public:
  Operation() = default;

  Graph graph() const;
  std::string name() const;
  std::string type() const;
  int num_outputs() const;
  Tensor output(int index = 0) const;

 private:
  friend detail::Access;

  std::shared_ptr<detail::GraphState> graph_;
  void* node_ = nullptr;
};

// An output of an operation. It has a value only in a run.
class Tensor {
 public:
  Tensor() = default;

  Graph graph() const;
  const Operation& operation() const { return operation_; }
  std::string name() const;  // "add:0"
  DType dtype() const;
  std::optional<Shape> shape() const;  // nothing if even the rank is unknown

 private:
  friend detail::Access;

  Operation operation_;
  int index_ = 0;
};

// A tensor whose value a session keeps from run to run.
class Variable : public Tensor {
 public:
  Variable() = default;

 private:
  friend Graph;

  explicit Variable(Tensor tensor) : Tensor(std::move(tensor)) {}
};

// A fixed setting of an op: {"transpose_a", true}, {"strides", {1, 2, 2, 1}}. Lists of integers
// also serve as shapes.
struct Attr {
  using Value = std::variant<std::int64_t, double, bool, std::string, DType, Array,
                             std::vector<std::int64_t>, std::vector<double>,
                             std::vector<std::string>, std::vector<DType>, std::vector<Shape>>;

  template <class T>
  Attr(std::string key, T setting) : name(std::move(key)), value(std::move(setting)) {}
  Attr(std::string key, const char* text) : Attr(std::move(key), std::string(text)) {}
  Attr(std::string key, std::initializer_list<std::int64_t> ints)
      : Attr(std::move(key), std::vector(ints)) {}

  std::string name;
  Value value;
};

// Builds a variable's first value. See training.h for the usual ones.
using Initializer = std::function<Tensor(const Graph&, const Shape&, DType)>;

struct VariableOptions {
  DType dtype = DType::kFloat32;
  bool trainable = true;
};

class Graph {
 public:
  // The seed decides the numbers of all random ops, so a program repeats.
  explicit Graph(std::int64_t seed = 0);

  // Names are used exactly as given, and one that is taken is an error.
  Tensor placeholder(const std::string& name, const Shape& shape,
                     DType dtype = DType::kFloat32) const;
  Tensor constant(const Array& value) const;
  Variable variable(const std::string& name, const Shape& shape, const Initializer& initializer,
                    VariableOptions options = {}) const;
  // Trainable, if the value is of a floating type.
  Variable variable(const std::string& name, const Array& value) const;

  // Any op, by TensorFlow's name for it. Inputs are listed flat; type attrs and the lengths of
  // lists follow from them.
  Operation op(const std::string& type, const std::vector<Tensor>& inputs,
               const std::vector<Attr>& attrs = {}, const std::string& name = "") const;

  Tensor tensor(const std::string& name) const;  // "add:0", or "add" for the same
  Operation operation(const std::string& name) const;

  // Those made by variable(), optimizers' included, in order.
  std::vector<Variable> variables() const;
  std::vector<Variable> trainable_variables() const;

  void write(const std::filesystem::path& file) const;  // as a binary GraphDef

 private:
  friend detail::Access;

  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::GraphState> state_;
};

}  // namespace flowstone::api
#pragma GCC visibility pop
