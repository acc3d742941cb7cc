#include "runtime/session.h"

#include "api/access.h"
#include "backend/cuda/cuda.h"
#include "core/contains.h"
#include "formats/checkpoint.h"
#include "formats/checkpoint_state.h"

namespace flowstone::api {

struct detail::SessionState : flowstone::Session {
  using flowstone::Session::Session;
};

namespace {

namespace fs = std::filesystem;

Output resolve(const Graph& graph, const Endpoint& endpoint) {
  const auto& target = Access::target(endpoint);
  if (const auto* tensor = std::get_if<Tensor>(&target)) return Access::output(graph, *tensor);
  if (const auto* operation = std::get_if<Operation>(&target)) {
    return {&Access::node(graph, *operation), Request::kTarget};
  }
  const auto& name = std::get<std::string>(target);
  Node* node = Access::state(graph)->graph.find(name);
  if (node != nullptr) return {node, node->outputs.empty() ? Request::kTarget : 0};
  return Access::output(graph, graph.tensor(name));
}

// The caller may write to the array later, so the session must not keep its elements.
flowstone::Tensor lent(const flowstone::Tensor& value) {
  if (!is_plain(value.dtype())) return value.clone();
  return flowstone::Tensor::borrow(value.dtype(), value.shape(), value.data());
}

std::vector<flowstone::Tensor> run_request(const std::shared_ptr<detail::SessionState>& session,
                                           const Request& request,
                                           std::span<flowstone::Tensor> feeds = {}) {
  std::vector<flowstone::Tensor> results(request.fetches.size());
  session->run(request, feeds, results);
  return results;
}

const std::vector<detail::GraphState::Variable>& saved_variables(const Graph& graph) {
  const auto& variables = Access::state(graph)->variables;
  check(!variables.empty(), "the graph has no variables that Graph::variable made");
  return variables;
}

fs::path folder_of(const fs::path& prefix) {
  return prefix.has_parent_path() ? prefix.parent_path() : ".";
}

// Neighbours are listed by their base names, so that the folder can move.
void record_as_latest(const fs::path& prefix) {
  const fs::path folder = folder_of(prefix);
  CheckpointState state{.latest = prefix.filename()};
  for (const fs::path earlier : read_checkpoint_state(folder).value_or(CheckpointState()).all) {
    if (!checkpoint_exists(earlier)) continue;
    const bool is_beside = fs::equivalent(folder_of(earlier), folder);
    const std::string listed = is_beside ? earlier.filename() : fs::absolute(earlier);
    if (listed != state.latest) state.all.push_back(listed);
  }
  state.all.push_back(state.latest);
  write_checkpoint_state(folder / "checkpoint", state);
}

}  // namespace

Feed::Feed(Endpoint target, const Array& value)
    : target_(std::move(target)), value_(Access::elements(value)) {
  check(value.has_value(), "the array to feed has no value");
}

Session::Session(const Graph& graph, const SessionOptions& options) : graph_(graph) {
  check(options.threads >= 0, "a session cannot have {} threads", options.threads);
  const auto& owner = Access::state(graph);
  Devices devices;
  for (int gpu = 0; gpu < cuda::gpu_count(); ++gpu) devices.gpus.push_back(gpu);
  state_ = std::make_shared<detail::SessionState>(
      std::shared_ptr<flowstone::Graph>(owner, &owner->graph),
      flowstone::SessionOptions{
          .plans = {devices}, .threads = options.threads, .timeout_ms = options.timeout.count()});
}

void Session::initialize() const {
  Request request;
  for (const auto& variable : Access::state(graph_)->variables) {
    request.fetches.push_back({variable.initializer, Request::kTarget});
  }
  guarded([&] { run_request(state_, request); });
}

void Session::run_into(std::span<const Endpoint> fetches, const Feeds& feeds,
                       std::span<Array> results) const {
  Access::state(graph_);
  guarded([&] {
    Request request;
    for (const Endpoint& fetch : fetches) request.fetches.push_back(resolve(graph_, fetch));
    std::vector<flowstone::Tensor> values;
    values.reserve(feeds.size());
    for (const Feed& feed : feeds) {
      const Output fed = resolve(graph_, Access::target(feed));
      check(fed.index != Request::kTarget, "'{}' is no tensor, so cannot be fed", fed.node->name);
      check(!contains(request.feeds, fed), "'{}' is fed twice", fed.node->name);
      request.feeds.push_back(fed);
      values.push_back(lent(Access::value(feed)));
    }
    std::vector<flowstone::Tensor> fetched = run_request(state_, request, values);
    for (std::size_t i = 0; i < fetched.size(); ++i) {
      results[i] = Access::array(std::move(fetched[i]));
    }
  });
}

Array Session::run(const Endpoint& fetch, const Feeds& feeds) const {
  Array result;
  run_into({&fetch, 1}, feeds, {&result, 1});
  return result;
}

std::vector<Array> Session::run_all(const std::vector<Endpoint>& fetches,
                                    const Feeds& feeds) const {
  std::vector<Array> results(fetches.size());
  run_into(fetches, feeds, results);
  return results;
}

void Session::save(const fs::path& prefix) const {
  check(prefix.has_filename(), "the prefix '{}' needs a name after its folder", prefix.string());
  Request request;
  for (const auto& variable : saved_variables(graph_))
    request.fetches.push_back({variable.node, 0});
  guarded([&] {
    std::vector<SavedTensor> saved;
    for (flowstone::Tensor& value : run_request(state_, request)) {
      saved.push_back({request.fetches[saved.size()].node->name, std::move(value)});
    }
    write_checkpoint(prefix, saved);
    record_as_latest(prefix);
  });
}

void Session::restore(const fs::path& checkpoint) const {
  guarded([&] {
    const bool is_folder = fs::is_directory(checkpoint) && !checkpoint_exists(checkpoint);
    const fs::path prefix =
        is_folder ? latest_checkpoint(checkpoint).value_or(checkpoint) : checkpoint;
    const CheckpointReader reader(prefix);
    Request request;
    std::vector<flowstone::Tensor> values;
    for (const auto& variable : saved_variables(graph_)) {
      const Output first = variable.initializer->inputs[1];
      const CheckpointEntry& entry = reader.entry(variable.node->name);
      check(entry.dtype == first.dtype() && entry.shape == first.shape(),
            "variable '{}' is {} of shape {}, but {} holds {} of shape {}", variable.node->name,
            first.dtype(), first.shape(), prefix.string(), entry.dtype, entry.shape);
      values.push_back(reader.read(variable.node->name));
      request.feeds.push_back(first);
      request.fetches.push_back({variable.initializer, Request::kTarget});
    }
    run_request(state_, request, values);
  });
}

std::optional<fs::path> latest_checkpoint(const fs::path& directory) {
  return guarded([&] { return flowstone::latest_checkpoint(directory); });
}

}  // namespace flowstone::api
