#include "graph/node.h"

#include "graph/op.h"

namespace flowstone {

std::string Output::name() const { return text("{}:{}", node->name, index); }

const std::string& Node::type() const { return op->name; }

const Attr& Node::attr(std::string_view attr_name) const {
  const Attr* found = find_attr(attrs, attr_name);
  require(found != nullptr, "node '{}' has no attr '{}'", name, attr_name);
  return *found;
}

std::string Node::describe() const {
  return text("node '{}' ({}){}{}", name, type(), origin.empty() ? "" : ", made at ", origin);
}

}  // namespace flowstone
