#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/attr.h"

namespace flowstone {

// An op's arguments, results and attrs, under TensorFlow's names and in its order:
//
//   "ConcatV2(values: N * T, axis: Tidx) -> (output: T); N: int; T: type; Tidx: index = int32"
//
// An argument's type is one of
//   int32, T      a dtype, or the name of a type attr or of a list(type) attr
//   N * T         N tensors of that type
//   Ref(T)        a variable
//   Var           a resource variable's handle
// Shape rules and kernels see a Ref or a Var as the variable's value.
//
// An attr's kind is int, float, bool, string, type, shape, tensor, func or list(kind), or a choice:
//   {'SAME', 'VALID'}         of strings
//   {float32, integer, bool}  of dtypes and of the sets floating, integer, complex, real (floating
//                             and integer), number (real and complex) and index (int32 and int64);
//                             a single set needs no braces
// Defaults look like 1, 0.5, true, 'NHWC', int32, [1, 1], and ? for an unknown shape.
struct Signature {
  struct Argument {
    std::string name;
    DType dtype = DType::kInvalid;  // if fixed
    std::string type_attr;
    std::string number_attr;
    std::string type_list_attr;
    bool is_ref = false;
    bool is_var = false;

    bool is_list() const { return !number_attr.empty() || !type_list_attr.empty(); }
    // How many tensors it stands for.
    int count(const Attrs& attrs) const;
  };

  struct AttrSpec {
    std::string name;
    Attr::Kind kind = Attr::Kind::kInt;
    bool is_list = false;
    std::vector<Attr> choices;  // empty if anything goes
    std::optional<Attr> default_value;
  };

  std::string name;
  std::vector<Argument> arguments;
  std::vector<Argument> results;
  std::vector<AttrSpec> attrs;

  const AttrSpec* find_attr_spec(std::string_view attr_name) const;
};

Signature parse_signature(std::string_view source);

}  // namespace flowstone
