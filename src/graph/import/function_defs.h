#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "core/error.h"
#include "formats/messages.h"

// What a FunctionDef's messages say, once its attr placeholders have values.

namespace flowstone::importing {

using proto::AttrValue;
using proto::FunctionDef;
using AttrMap = google::protobuf::Map<std::string, AttrValue>;
using NodeDefs = google::protobuf::RepeatedPtrField<proto::NodeDef>;
// The values of a function's attr placeholders.
using Bindings = std::map<std::string, const AttrValue*>;

inline const AttrValue& resolve(const AttrValue& value, const Bindings& bindings) {
  if (value.value_case() != AttrValue::kPlaceholder) return value;
  const auto found = bindings.find(value.placeholder());
  require(found != bindings.end(), "the function's attr '{}' has no value", value.placeholder());
  return *found->second;
}

inline Bindings bind_attrs(const AttrMap& attrs, const Bindings& outer) {
  Bindings bindings;
  for (const auto& entry : attrs) bindings[entry.first] = &resolve(entry.second, outer);
  return bindings;
}

inline DType to_dtype(int number) {
  constexpr int kRefOffset = 100;  // from a DataType to its _REF form
  const DType dtype = dtype_numbered(number > kRefOffset ? number - kRefOffset : number);
  require(dtype != DType::kInvalid || number == 0, "the dtype {} is not supported", number);
  return dtype;
}

inline DType dtype_of(const proto::OpDef::ArgDef& argument, const Bindings& bindings) {
  const auto found = bindings.find(argument.type_attr());
  const DType dtype = to_dtype(found == bindings.end() ? argument.type() : found->second->type());
  require(dtype != DType::kInvalid && argument.number_attr().empty(),
          "the function's argument '{}' is not one tensor of a known type", argument.name());
  return dtype;
}

// The name in the function's signature that a result comes from, through plain Identity nodes.
inline std::string origin_of(const FunctionDef& function, const std::string& result) {
  const auto found = function.ret().find(result);
  if (found == function.ret().end()) return {};
  const std::string name = found->second.substr(0, found->second.find(':'));
  for (const proto::NodeDef& node : function.node_def()) {
    if (node.name() == name && node.op() == "Identity" && node.input_size() == 1) {
      return node.input(0);
    }
  }
  return found->second;
}

inline bool has_switches(const NodeDefs& nodes) {
  return std::any_of(nodes.begin(), nodes.end(),
                     [](const proto::NodeDef& node) { return node.op().ends_with("Switch"); });
}

}  // namespace flowstone::importing
