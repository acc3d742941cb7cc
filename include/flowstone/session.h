#pragma once

#include <array>
#include <chrono>

#include "flowstone/graph.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

namespace detail {
struct SessionState;
}  // namespace detail

// A tensor, an operation, or the name of either. A node's name means its first output, if it has
// one.
class Endpoint {
 public:
  Endpoint(const Tensor& tensor) : target_(tensor) {}
  Endpoint(const Operation& operation) : target_(operation) {}
  Endpoint(const std::string& name) : target_(name) {}
  Endpoint(const char* name) : target_(std::string(name)) {}

 private:
  friend detail::Access;

  std::variant<Tensor, Operation, std::string> target_;
};

// A tensor's value for a run. It shares the array's elements and copies nothing.
class Feed {
 public:
  Feed(Endpoint target, const Array& value);

 private:
  friend detail::Access;

  Endpoint target_;
  std::shared_ptr<const detail::Elements> value_;
};

using Feeds = std::vector<Feed>;

struct SessionOptions {
  int threads = 0;                       // all that the process may use
  std::chrono::milliseconds timeout{0};  // for each run's loops and waits; none
};

// Runs a graph and holds the values of its variables. Copies are the same session, and threads may
// run it at once.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});

  const Graph& graph() const { return graph_; }

  // Gives every variable its first value.
  void initialize() const;

  Array run(const Endpoint& fetch, const Feeds& feeds = {}) const;
  // auto [loss_value, _] = session.run({loss, step}, {{x, batch}});
  template <std::size_t N>
  std::array<Array, N> run(const Endpoint (&fetches)[N], const Feeds& feeds = {}) const {
    std::array<Array, N> results;
    run_into(fetches, feeds, results);
    return results;
  }
  std::vector<Array> run_all(const std::vector<Endpoint>& fetches, const Feeds& feeds = {}) const;

  // Writes graph().variables() as a TensorFlow checkpoint, and makes it its folder's latest. A save
  // that fails or is killed leaves what was there.
  void save(const std::filesystem::path& prefix) const;
  // From a prefix, or from a folder's latest checkpoint. A refused restore changes nothing.
  void restore(const std::filesystem::path& checkpoint) const;

 private:
  void run_into(std::span<const Endpoint> fetches, const Feeds& feeds,
                std::span<Array> results) const;

  Graph graph_;
  std::shared_ptr<detail::SessionState> state_;
};

// The prefix of the checkpoint last saved in a folder.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& directory);

}  // namespace flowstone::api
#pragma GCC visibility pop
