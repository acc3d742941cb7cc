#include "graph/opaque.h"

#include <map>

#include "graph/op.h"

namespace flowstone {
namespace {

struct OpaqueOps {
  std::mutex mutex;
  std::map<std::string, Op> by_key;
};

// Like registered ops, these are never destroyed. There is one for each distinct signature.
OpaqueOps& opaque_ops() {
  static auto* const ops = new OpaqueOps;
  return *ops;
}

std::string key_of(const Signature& signature) {
  std::string key;
  const auto add = [&](const std::string& name) { key += text(" {}:{}", name.size(), name); };
  add(signature.name);
  for (const auto* list : {&signature.arguments, &signature.results}) {
    for (const Signature::Argument& argument : *list) {
      add(text("{} {} {}", argument.name, argument.dtype, argument.is_ref));
    }
    key += ';';
  }
  for (const Signature::AttrSpec& attr : signature.attrs) {
    add(text("{} {} {}", attr.name, name_of(attr.kind), attr.is_list));
  }
  return key;
}

}  // namespace

Node& add_opaque_node(Graph& graph, NodeSpec spec, const Site& site,
                      std::vector<Signature::Argument> results, const std::string& reason) {
  Signature signature{.name = spec.type, .results = std::move(results)};
  for (const Output input : spec.inputs) signature.arguments.push_back({"input", input.dtype()});
  for (const auto& [name, value] : spec.attrs) {
    if (!name.starts_with('_')) signature.attrs.push_back({name, value.kind(), value.is_list()});
  }
  spec.type = key_of(signature);
  spec.attrs.push_back({std::string(kRefusalAttr), reason});
  {
    const std::lock_guard lock(opaque_ops().mutex);
    opaque_ops().by_key.try_emplace(spec.type, Op{{.effect = Effect::kStateful}, signature});
  }
  return graph.add_border_node(std::move(spec), site);
}

const Op* find_opaque_op(const std::string& key) {
  const std::lock_guard lock(opaque_ops().mutex);
  const auto found = opaque_ops().by_key.find(key);
  return found == opaque_ops().by_key.end() ? nullptr : &found->second;
}

bool is_opaque(const Node& node) { return node.op->signature.empty(); }

void refuse_opaque_nodes(std::span<const Node* const> nodes) {
  std::map<std::string, const Node*> first_of_type;
  for (const Node* node : nodes) first_of_type.try_emplace(node->type(), node);
  Code code = Code::kUnimplemented;
  std::string message = "the run needs ops that flowstone cannot run:";
  for (const auto& [type, node] : first_of_type) {
    const std::string& reason = node->attr(kRefusalAttr).as_string();
    if (reason.empty()) code = Code::kNotFound;
    message += text("\n  {}, as in '{}': {}", type, node->name,
                    reason.empty() ? "Op type not registered" : reason);
  }
  Error error(code, message);
  error.blame(nodes[0]->id, "in " + nodes[0]->describe());
  throw Error(error);
}

}  // namespace flowstone
