// Imports graphs and runs them.

#include <algorithm>
#include <fstream>
#include <sstream>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "fuzz.h"
#include "graph/graph_def_import.h"
#include "graph/op.h"
#include "runtime/session.h"

namespace flowstone::fuzz {
namespace {

constexpr int kTimeoutMs = 50;
constexpr std::size_t kMostRuns = 6;

// Parts of the names of all ops that write or list files, print, or leave the engine.
constexpr std::string_view kBarred[] = {"Checkpoint", "MatchingFiles", "Mpi",      "Print",
                                        "PyFunc",     "Save",          "WriteFile"};

bool is_barred(const proto::NodeDef& node) {
  return std::any_of(std::begin(kBarred), std::end(kBarred), [&](std::string_view part) {
    return node.op().find(part) != std::string::npos;
  });
}

bool has_barred_op(const proto::GraphDef& message) {
  for (const auto& function : message.library().function()) {
    if (std::any_of(function.node_def().begin(), function.node_def().end(), is_barred)) return true;
  }
  return std::any_of(message.node().begin(), message.node().end(), is_barred);
}

// The nodes that nothing else waits for, in the order in which they were made.
std::vector<Node*> ends_of(Graph& graph) {
  std::vector<bool> is_awaited(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    for (const Node* input : graph.node(id).control_inputs) is_awaited[input->id] = true;
  }
  std::vector<Node*> ends;
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.node(id);
    const bool is_source = node.inputs.empty() && node.control_inputs.empty();
    if (node.consumers.empty() && !is_awaited[id] && !is_source) ends.push_back(&node);
  }
  return ends;
}

void fetch(Session& session, std::span<Node* const> nodes, Request request,
           std::vector<Tensor> feeds) {
  for (Node* node : nodes) {
    if (node->outputs.empty()) request.fetches.push_back({node, Request::kTarget});
    for (int i = 0; i < std::ssize(node->outputs); ++i) request.fetches.push_back({node, i});
  }
  std::vector<Tensor> results(request.fetches.size());
  succeeds([&] {
    session.run(request, feeds, results);
    // A copy reads every element that the shape promises.
    for (const Tensor& result : results) {
      if (result) result.clone();
    }
  });
}

// Takes the attr "value" off the placeholders, which are then fed with it.
std::map<std::string, Tensor> take_feeds(proto::GraphDef& message) {
  std::map<std::string, Tensor> feeds;
  for (proto::NodeDef& node : *message.mutable_node()) {
    if (node.op() != "Placeholder" || node.attr().count("value") == 0) continue;
    feeds[node.name()] = from_proto(node.attr().at("value").tensor());
    node.mutable_attr()->erase("value");
  }
  return feeds;
}

}  // namespace

void run_parsers(std::string_view input) {
  static Session session = [] {
    std::ostringstream bytes;
    bytes << std::ifstream("parsers.pb", std::ios::binary).rdbuf();
    auto graph = std::make_shared<Graph>();
    if (!succeeds([&] { import_graph_def(*graph, bytes.str(), {.required = {"input"}}); })) {
      throw std::runtime_error("the working folder has no parsers.pb from seeds.py");
    }
    return Session(graph, {.threads = 1});
  }();
  static const std::vector<Node*> parsers = ends_of(session.graph());
  for (Node* parser : parsers) {
    fetch(session, {&parser, 1}, {.feeds = {{session.graph().find("input")}}},
          {Tensor::scalar(std::string(input))});
  }
}

void run_graph(std::string_view input) {
  proto::GraphDef message;
  if (!parse(input, message) || has_barred_op(message)) return;
  const std::map<std::string, Tensor> values = take_feeds(message);
  const auto graph = std::make_shared<Graph>();
  const ImportedNodes nodes = import_graph_def(*graph, message);

  Request request;
  std::vector<Tensor> feeds;
  for (const auto& [name, value] : values) {
    const auto found = nodes.find(name);
    if (found == nodes.end() || found->second->outputs.empty()) return;
    const Output fed{found->second};
    if (fed.dtype() != value.dtype() || !fed.shape().is_compatible_with(value.shape())) return;
    request.feeds.push_back(fed);
    feeds.push_back(value);
  }

  Session session(
      graph,
      {.plans = {.optimize = input.size() % 4 != 0}, .threads = 1, .timeout_ms = kTimeoutMs});
  // One at a time, so that initializers come before what needs them, and then all together.
  const std::vector<Node*> ends = ends_of(*graph);
  for (std::size_t i = 0; i < std::min(ends.size(), kMostRuns); ++i) {
    fetch(session, {&ends[i], 1}, request, feeds);
  }
  if (ends.size() > 1) fetch(session, ends, request, feeds);
}

}  // namespace flowstone::fuzz
