#pragma once

// What the API's handles hold. In namespace api a bare Tensor or Graph is the public one, and the
// engine's is spelt flowstone::Tensor, so flowstone/flowstone.h is never included here.

#include "core/out_of_memory.h"
#include "flowstone/error.h"
#include "flowstone/session.h"
#include "graph/graph.h"

namespace flowstone::api {

// Runs `body`, and turns what the engine throws into the API's one exception.
template <class Body>
decltype(auto) guarded(Body body) {
  try {
    return reporting_lack_of_memory(body);
  } catch (const flowstone::Error& error) {
    throw Error(static_cast<Code>(error.code()), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(Code::kFailedPrecondition, error.what());
  }
}

template <class... Args>
void check(bool condition, std::string_view format, const Args&... args) {
  if (!condition) throw Error(Code::kInvalidArgument, text(format, args...));
}

flowstone::DType to_engine(DType dtype);
flowstone::Shape to_engine(const Shape& shape);  // may hold kAny

namespace detail {

struct Elements {
  flowstone::Tensor tensor;  // which nothing else refers to
};

struct GraphState {
  struct Variable {
    Node* node;
    Node* initializer;  // an Assign, whose value no other node uses
    bool is_trainable;
  };

  flowstone::Graph graph;
  int64_t seed = 0;
  Site site;  // for the nodes being built
  std::vector<Variable> variables;
};

struct Access {
  static const flowstone::Tensor& tensor(const Array& array);
  static Array array(flowstone::Tensor tensor);  // copies the elements if they are shared
  static const std::shared_ptr<Elements>& elements(const Array& array) { return array.elements_; }

  static const std::shared_ptr<GraphState>& state(const Graph& graph);
  static Graph graph(std::shared_ptr<GraphState> state) { return Graph(std::move(state)); }

  // These two refuse an empty handle, and one of another graph.
  static Node& node(const Graph& graph, const Operation& operation);
  static Output output(const Graph& graph, const Tensor& tensor) {
    return {&node(graph, tensor.operation_), tensor.index_};
  }
  static Operation operation(const Graph& graph, Node& node);
  static Tensor tensor(const Graph& graph, Output output);

  static const auto& target(const Endpoint& endpoint) { return endpoint.target_; }
  static const Endpoint& target(const Feed& feed) { return feed.target_; }
  static const flowstone::Tensor& value(const Feed& feed) { return feed.value_->tensor; }
  static Feed redirected(Feed feed, Endpoint target) {
    feed.target_ = std::move(target);
    return feed;
  }
};

}  // namespace detail

using detail::Access;

// Sends a graph's new nodes elsewhere for as long as it lives.
class SiteChange {
 public:
  SiteChange(const Graph& graph, Site site)
      : current_(Access::state(graph)->site), previous_(std::exchange(current_, std::move(site))) {}
  SiteChange(const SiteChange&) = delete;
  SiteChange& operator=(const SiteChange&) = delete;
  ~SiteChange() { current_ = std::move(previous_); }

 private:
  Site& current_;
  Site previous_;
};

// Output 0 of a new node in the graph of the first input.
Tensor add_op(const std::string& type, const std::vector<Tensor>& inputs,
              const std::vector<Attr>& attrs = {});

Tensor int_vector(const Graph& graph, const std::vector<int64_t>& values);  // int32

}  // namespace flowstone::api
