#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/node.h"

namespace flowstone {

class Graph;
class Trace;

// A graph of its own that a kernel calls, such as what Dataset.map applies. It reaches a variable
// or a table through a node with the same shared_name, or through a handle among its arguments.
struct Function {
  std::string name;
  std::shared_ptr<Graph> body;
  std::vector<Output> arguments;  // placeholders
  std::vector<Output> results;
  std::vector<Node*> targets;  // run in every call, although no result needs them
};

// Whoever is waiting for some work. Long work asks it now and then whether to go on.
class Caller {
 public:
  virtual ~Caller() = default;
  // Throws after a timeout, a signal or a cancellation.
  virtual void check() = 0;
  // Only the first of those. A signal in the middle of a training step would leave it half done.
  virtual void check_deadline() {}
  // Where to record what the work spends its time on, if anywhere.
  virtual Trace* trace() { return nullptr; }
};

// A function within one session. Its random ops count from the start. Threads may share it.
class Callable {
 public:
  virtual ~Callable() = default;
  // The results may share their elements with the arguments.
  virtual std::vector<Tensor> call(std::vector<Tensor> arguments, Caller& caller) = 0;
};

}  // namespace flowstone
