#pragma once

#include <span>
#include <string>

#include "graph/graph.h"
#include "graph/signature.h"

// An opaque node stands for one from a file that flowstone cannot run. It keeps its type and attrs
// for export, and is an error only in a run that needs it.

namespace flowstone {

// Why the node cannot run. Empty for an unknown op.
inline constexpr std::string_view kRefusalAttr = "_refusal";
// A serialised NodeDef with the attrs that could not be read.
inline constexpr std::string_view kUnreadAttr = "_unread";

// Each result has a fixed dtype. Neighbours with one name form a list.
Node& add_opaque_node(Graph& graph, NodeSpec spec, const Site& site,
                      std::vector<Signature::Argument> results, const std::string& reason);

// For Graph: the op behind a type that add_opaque_node made up.
const Op* find_opaque_op(const std::string& key);

bool is_opaque(const Node& node);

// Throws one error for all of these opaque nodes.
[[noreturn]] void refuse_opaque_nodes(std::span<const Node* const> nodes);

}  // namespace flowstone
