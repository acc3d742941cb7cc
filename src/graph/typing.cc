#include "graph/typing.h"

#include <algorithm>

#include "graph/op.h"

namespace flowstone {
namespace {

using Argument = Signature::Argument;

template <class... Args>
void require_type(bool condition, std::string_view format, const Args&... args) {
  if (!condition) throw TypeError(text(format, args...));
}

// Lists whose length no attr gives share the inputs that the other arguments leave.
void infer_list_lengths(Node& node) {
  const auto is_open = [&](const Argument& argument) {
    return argument.is_list() && find_attr(node.attrs, argument.number_attr) == nullptr &&
           find_attr(node.attrs, argument.type_list_attr) == nullptr;
  };
  int64_t left = std::ssize(node.inputs);
  int open = 0;
  for (const Argument& argument : node.op->arguments) {
    if (is_open(argument)) {
      ++open;
    } else {
      left -= argument.count(node.attrs);
    }
  }
  require(open == 0 ? left == 0 : left >= 0 && left % open == 0, "{} cannot take {} inputs",
          node.type(), node.inputs.size());
  int next = 0;
  for (const Argument& argument : node.op->arguments) {
    if (is_open(argument) && !argument.number_attr.empty()) {
      node.attrs.push_back({argument.number_attr, left / open});
    } else if (is_open(argument)) {
      std::vector<Attr> dtypes;
      for (int i = 0; i < left / open; ++i) dtypes.emplace_back(node.inputs[next + i].dtype());
      node.attrs.push_back({argument.type_list_attr, Attr::list(Attr::Kind::kType, dtypes)});
    }
    next += argument.count(node.attrs);
  }
}

DType declared_dtype(const Node& node, const Argument& argument, int position) {
  if (!argument.type_list_attr.empty())
    return node.attr(argument.type_list_attr).as_dtype(position);
  return argument.type_attr.empty() ? argument.dtype : node.attr(argument.type_attr).as_dtype();
}

void check_inputs(Node& node) {
  int next = 0;
  for (const Argument& argument : node.op->arguments) {
    for (int i = 0, count = argument.count(node.attrs); i < count; ++i) {
      const Output input = node.inputs[next++];
      if (!argument.type_attr.empty() && find_attr(node.attrs, argument.type_attr) == nullptr) {
        node.attrs.push_back({argument.type_attr, input.dtype()});
      }
      const DType wanted = declared_dtype(node, argument, i);
      require_type(input.dtype() == wanted, "input '{}' of {} must be {}, but '{}:{}' is {}",
                   argument.name, node.type(), wanted, input.node->name, input.index,
                   input.dtype());
      require_type(!argument.is_ref || input.info().is_ref,
                   "input '{}' of {} must be a variable, but '{}:{}' is a value", argument.name,
                   node.type(), input.node->name, input.index);
    }
  }
}

Attr checked_attr(const Node& node, const Signature::AttrSpec& spec, Attr value) {
  if (spec.is_list && value.is_list() && value.size() == 0) return Attr::list(spec.kind);
  if (spec.kind == Attr::Kind::kFloat && value.kind() == Attr::Kind::kInt && !value.is_list()) {
    value = static_cast<double>(value.as_int());
  }
  if (value.kind() != spec.kind || value.is_list() != spec.is_list) {
    throw TypeError(text("attr '{}' of {} must be {} {}, but is {}", spec.name, node.type(),
                         spec.is_list ? "a list of" : "of kind", name_of(spec.kind),
                         value.to_string()));
  }
  const bool is_type = spec.kind == Attr::Kind::kType;
  for (int i = 0; i < value.size() && !spec.choices.empty(); ++i) {
    const bool allowed = std::any_of(spec.choices.begin(), spec.choices.end(), [&](const Attr& c) {
      return is_type ? c.as_dtype() == value.as_dtype(i) : c.as_string() == value.as_string(i);
    });
    if (allowed) continue;
    const std::string message =
        text("attr '{}' of {} is {}, but must be one of {}", spec.name, node.type(),
             value.to_string(), Attr::list(spec.kind, spec.choices).to_string());
    if (is_type) throw TypeError(message);
    throw Error(Code::kInvalidArgument, message);
  }
  return value;
}

void complete_attrs(Node& node) {
  Attrs complete;
  complete.reserve(node.op->attrs.size());
  for (const Signature::AttrSpec& spec : node.op->attrs) {
    const Attr* value = find_attr(node.attrs, spec.name);
    if (value == nullptr && spec.default_value) value = &*spec.default_value;
    require_type(value != nullptr, "{} needs attr '{}'", node.type(), spec.name);
    complete.push_back({spec.name, checked_attr(node, spec, *value)});
  }
  for (NamedAttr& attr : node.attrs) {
    if (node.op->find_attr_spec(attr.name) != nullptr) continue;
    require_type(attr.name.starts_with('_'), "{} has no attr '{}'", node.type(), attr.name);
    complete.push_back(std::move(attr));
  }
  node.attrs = std::move(complete);
}

}  // namespace

void assign_types(Node& node) {
  infer_list_lengths(node);
  check_inputs(node);
  complete_attrs(node);
  for (const Argument& result : node.op->results) {
    for (int i = 0, count = result.count(node.attrs); i < count; ++i) {
      const DType dtype = declared_dtype(node, result, i);
      require_type(dtype != DType::kInvalid, "result '{}' has no valid dtype", result.name);
      node.outputs.push_back({.dtype = dtype, .is_ref = result.is_ref});
    }
  }
}

SmallVector<const Argument*, 8> arguments_of(const Node& node) {
  SmallVector<const Argument*, 8> arguments;
  for (const Argument& argument : node.op->arguments) {
    arguments.resize(arguments.size() + argument.count(node.attrs), &argument);
  }
  return arguments;
}

}  // namespace flowstone
