#pragma once

#include <string>
#include <vector>

#include "graph/attr.h"

namespace flowstone {

struct FlowContext;
struct Node;
struct Op;

// What is known of a tensor before it is computed.
struct TensorInfo {
  DType dtype = DType::kInvalid;
  bool is_ref = false;
  Shape shape = Shape::unknown();
  // The value, if known. In a partial one, which is of integers, kUnknownElement marks the gaps.
  Tensor value;
  bool is_partial = false;
  // For a resource handle: the tensors behind it.
  DType held_dtype = DType::kInvalid;
  Shape held_shape = Shape::unknown();

  const Tensor* constant() const { return value && !is_partial ? &value : nullptr; }
};

inline constexpr int64_t kUnknownElement = INT32_MIN;

// One output of a node: the graph's name for a tensor.
struct Output {
  Node* node = nullptr;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Output&) const = default;
  const TensorInfo& info() const;
  DType dtype() const { return info().dtype; }
  const Shape& shape() const { return info().shape; }
  std::string name() const;  // "add:0"
  // Unique within the graph.
  int64_t key() const;
};

// Made and changed only by its Graph.
struct Node {
  int id = 0;  // the position in the order of creation
  std::string name;
  const Op* op = nullptr;
  std::vector<Output> inputs;
  std::vector<Node*> control_inputs;
  Attrs attrs;  // complete: defaults and inferred types are filled in
  std::string device;
  std::vector<TensorInfo> outputs;
  std::vector<Node*> consumers;    // of any output, once for each use
  FlowContext* context = nullptr;  // the innermost branch or loop around the node
  std::string origin;              // "train.py:12", where the user's code made it

  const std::string& type() const;
  const Attr& attr(std::string_view attr_name) const;
  // "node 'add' (Add), made at train.py:12"
  std::string describe() const;
};

inline const TensorInfo& Output::info() const { return node->outputs[index]; }
inline int64_t Output::key() const { return int64_t{node->id} << 32 | index; }

}  // namespace flowstone
