#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "runtime/node_states.h"
#include "runtime/run_control.h"
#include "runtime/runner.h"

namespace flowstone {

struct SessionOptions {
  PlanOptions plans;
  int threads = 0;         // all that the process may use
  int64_t timeout_ms = 0;  // for runs that set none
};

// Runs a graph, and owns the state that outlives a run. Threads may share it.
class Session : private Storage {
 public:
  Session(std::shared_ptr<Graph> graph, const SessionOptions& options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override;

  Graph& graph() const { return *graph_; }

  // Takes one tensor for each feed, and gives one for each fetch; that of a target stays empty.
  // A result may share its elements with a feed, a constant or a variable.
  void run(const Request& request, std::span<Tensor> feeds, std::span<Tensor> results,
           RunOptions options = {});

  // The plan for these feeds, as text.
  std::string explain(const Request& request, std::span<const Tensor> feeds);

  // Frees all state, and cancels the loops and waits of other threads.
  void close();
  bool is_closed() const { return is_closed_; }

 private:
  std::shared_ptr<Variable> variable_of(const Node& node) override;
  Handle state_of(const Node& node, FunctionRef<Handle()> make) override;
  std::shared_ptr<Callable> instantiate(std::shared_ptr<const Function> function) override;
  void free_state();

  std::shared_ptr<Graph> graph_;
  SessionOptions options_;
  std::atomic<bool> is_closed_ = false;
  std::mutex variables_mutex_;
  // Gone once closed, so that a run that overlaps the closing finds no empty ones.
  std::optional<std::unordered_map<std::string, std::shared_ptr<Variable>>> variables_{
      std::in_place};
  NodeStates states_;
  Runner runner_;
};

}  // namespace flowstone
