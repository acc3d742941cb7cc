#pragma once

#include <functional>
#include <unordered_map>

#include "graph/graph.h"

namespace flowstone {

// A loop that runs once for each iteration of a forward loop, the last one first. While it lives,
// nodes in it can use the forward loop's tensors, which reach them on stacks.
//
// Control edges keep the pushes, and the pops, in the order of their iterations. Flowstone would
// not need them, but TensorFlow runs iterations in parallel.
class BackwardLoop {
 public:
  using Mirror = std::function<FlowContext*(FlowContext*)>;

  // `outside` is where the new loop goes; `outer` is the backward loop around it, if any.
  // `mirror` gives the backward twin of a branch of the forward loop.
  BackwardLoop(Graph& graph, FlowContext& forward, const Site& outside, BackwardLoop* outer,
               Mirror mirror);
  BackwardLoop(const BackwardLoop&) = delete;
  BackwardLoop& operator=(const BackwardLoop&) = delete;
  ~BackwardLoop() { context_->recall = nullptr; }

  FlowContext* context() const { return context_; }
  const Site& inside() const { return backward_.site; }

  struct Variable {
    Output head;
    Output in_body;
  };
  Variable add_variable(Output initial, const Shape& shape);
  // Returns the value after the loop.
  Output close(const Variable& variable, Output next);

 private:
  // The iteration count of one of the two loops, which also orders its stack ops.
  struct Counter {
    Site site;
    Variable variable;
    Node* all_done = nullptr;  // the next iteration waits for this
    Output result;
  };

  void start_counter(Counter& counter, Output initial, Node* after);
  void close_counter(Counter& counter, int step);
  Output recall(Output value, const Site& user);
  Output save(Output value);

  Graph& graph_;
  Mirror mirror_;
  Site outside_;
  FlowContext* stack_home_;
  // Whether the gradient is asked for in a loop, and so retraces one forward run many times.
  bool is_repeated_;
  FlowContext* context_;
  Counter forward_;
  Counter backward_;
  std::unordered_map<int64_t, Output> saved_;
};

}  // namespace flowstone
