#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace flowstone {

struct Function;

// A node's fixed setting: one value, or a list of values of one kind.
class Attr {
 public:
  enum class Kind { kInt, kFloat, kBool, kString, kType, kShape, kTensor, kFunction };

  Attr(int64_t value);
  Attr(int value) : Attr(int64_t{value}) {}
  Attr(double value);  // kept as float32, as in a GraphDef
  Attr(bool value);
  Attr(std::string value);
  Attr(const char* value) : Attr(std::string(value)) {}
  Attr(DType value);
  Attr(Shape value);
  Attr(Tensor value);
  Attr(std::shared_ptr<const Function> value);
  Attr(const Dims& ints);
  static Attr list(Kind kind, const std::vector<Attr>& items = {});

  Attr(const Attr& other);
  Attr(Attr&& other) noexcept;
  Attr& operator=(const Attr& other);
  Attr& operator=(Attr&& other) noexcept;
  ~Attr();

  Kind kind() const { return kind_; }
  bool is_list() const { return is_list_; }
  int size() const;

  // `i` picks from a list. The wrong kind, or an `i` past the end, is an InvalidArgument.
  int64_t as_int(int i = 0) const;
  float as_float(int i = 0) const;
  bool as_bool(int i = 0) const;
  const std::string& as_string(int i = 0) const;
  DType as_dtype(int i = 0) const;
  const Shape& as_shape(int i = 0) const;
  const Tensor& as_tensor(int i = 0) const;
  const std::shared_ptr<const Function>& as_function(int i = 0) const;
  const Dims& as_ints() const;

  bool operator==(const Attr& other) const;
  std::string to_string() const;

 private:
  explicit Attr(Kind kind);
  int checked(Kind kind, int i) const;

  Kind kind_;
  bool is_list_ = false;
  Dims numbers_;  // ints, bools, types and the bits of floats
  std::vector<std::string> strings_;
  std::vector<Shape> shapes_;
  std::vector<Tensor> tensors_;
  std::vector<std::shared_ptr<const Function>> functions_;
};

std::string_view name_of(Attr::Kind kind);

struct NamedAttr {
  std::string name;
  Attr value;
  bool operator==(const NamedAttr&) const = default;
};

using Attrs = std::vector<NamedAttr>;

const Attr* find_attr(const Attrs& attrs, std::string_view name);

}  // namespace flowstone
