#include "formats/tensor_proto.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "formats/messages.h"

namespace flowstone {
namespace {

using proto::TensorProto;

// Where a message lists the elements of one dtype, which tensors hold as `width` Parts each.
template <class Part, class List>
struct Field {
  using Stored = Part;
  const List& (TensorProto::*get)() const;
  List* (TensorProto::*edit)();
  int width;
};

template <class Part, class List>
Field<Part, List> field(const List& (TensorProto::*get)() const, List* (TensorProto::*edit)(),
                        int width = 1) {
  return {get, edit, width};
}

template <class Visitor>
void visit_field(DType dtype, Visitor visit) {
  using T = TensorProto;
  switch (dtype) {
    case DType::kFloat32:
      return visit(field<float>(&T::float_val, &T::mutable_float_val));
    case DType::kFloat64:
      return visit(field<double>(&T::double_val, &T::mutable_double_val));
    case DType::kFloat16:
    case DType::kBFloat16:
      return visit(field<std::uint16_t>(&T::half_val, &T::mutable_half_val));
    case DType::kInt8:
    case DType::kQInt8:
      return visit(field<std::int8_t>(&T::int_val, &T::mutable_int_val));
    case DType::kUInt8:
    case DType::kQUInt8:
      return visit(field<std::uint8_t>(&T::int_val, &T::mutable_int_val));
    case DType::kInt16:
    case DType::kQInt16:
      return visit(field<std::int16_t>(&T::int_val, &T::mutable_int_val));
    case DType::kUInt16:
    case DType::kQUInt16:
      return visit(field<std::uint16_t>(&T::int_val, &T::mutable_int_val));
    case DType::kInt32:
    case DType::kQInt32:
      return visit(field<int32_t>(&T::int_val, &T::mutable_int_val));
    case DType::kUInt32:
      return visit(field<std::uint32_t>(&T::uint32_val, &T::mutable_uint32_val));
    case DType::kInt64:
      return visit(field<int64_t>(&T::int64_val, &T::mutable_int64_val));
    case DType::kUInt64:
      return visit(field<std::uint64_t>(&T::uint64_val, &T::mutable_uint64_val));
    case DType::kBool:
      return visit(field<bool>(&T::bool_val, &T::mutable_bool_val));
    case DType::kComplex64:
      return visit(field<float>(&T::scomplex_val, &T::mutable_scomplex_val, 2));
    case DType::kComplex128:
      return visit(field<double>(&T::dcomplex_val, &T::mutable_dcomplex_val, 2));
    case DType::kString:
      return visit(field<std::string>(&T::string_val, &T::mutable_string_val));
    default:
      fail(Code::kUnimplemented, "a TensorProto of type {} is not supported", dtype);
  }
}

// TensorFlow always lists these, and programs that read a graph's constants count on it.
bool is_always_listed(DType dtype) {
  return !is_plain(dtype) || is_complex(dtype) || dtype == DType::kBool ||
         dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kUInt16;
}

bool is_large_and_uniform(const Tensor& tensor) {
  if (tensor.size() <= 1024 || !is_plain(tensor.dtype())) return false;
  const std::size_t step = size_of(tensor.dtype());
  return std::memcmp(tensor.data(), tensor.data() + step, tensor.bytes() - step) == 0;
}

void copy_content(const std::string& content, Tensor& tensor) {
  require(is_plain(tensor.dtype()), "tensor_content cannot hold {}", tensor.dtype());
  if (tensor.dtype() == DType::kBool) {
    std::transform(content.begin(), content.end(), tensor.data<bool>(),
                   [](char byte) { return byte != 0; });
  } else {
    std::memcpy(tensor.data(), content.data(), content.size());
  }
}

}  // namespace

void to_proto(const Shape& shape, proto::TensorShapeProto& message) {
  message.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape) message.add_dim()->set_size(size);
}

Shape from_proto(const proto::TensorShapeProto& message) {
  if (message.unknown_rank()) return Shape::unknown();
  Dims dims;
  for (const auto& dim : message.dim()) {
    require(dim.size() >= kUnknown, "a shape cannot have the size {}", dim.size());
    dims.push_back(dim.size());
  }
  return dims;
}

void to_proto(const Tensor& tensor, const Shape& shape, TensorProto& message) {
  require(shape.is_known() && tensor.size() <= shape.size(), "{} elements do not fit the shape {}",
          tensor.size(), shape);
  require(tensor.bytes() <= INT_MAX, "a TensorProto cannot be larger than 2 GB, as {} {} is",
          tensor.dtype(), shape);
  message.set_dtype(static_cast<proto::DataType>(tensor.dtype()));
  to_proto(shape, *message.mutable_tensor_shape());
  if (tensor.size() > 1 && tensor.size() == shape.size() && !is_always_listed(tensor.dtype())) {
    message.set_tensor_content(tensor.data(), tensor.bytes());
    return;
  }
  list_elements(tensor, message);
}

int64_t count_listed(const TensorProto& message) {
  int64_t count = 0;
  visit_field(dtype_numbered(message.dtype()),
              [&](auto field) { count = (message.*field.get)().size() / field.width; });
  return count;
}

void list_elements(const Tensor& tensor, TensorProto& message) {
  visit_field(tensor.dtype(), [&](auto field) {
    const auto* parts = tensor.data<typename decltype(field)::Stored>();
    (message.*field.edit)()->Add(parts, parts + tensor.size() * field.width);
  });
}

void to_proto(const Tensor& tensor, TensorProto& message) {
  to_proto(is_large_and_uniform(tensor) ? tensor.reshaped({tensor.size()}).rows(0, 1) : tensor,
           tensor.shape(), message);
}

Tensor from_proto(const TensorProto& message) {
  const DType dtype = dtype_numbered(message.dtype());
  const Shape shape = from_proto(message.tensor_shape());
  require(dtype != DType::kInvalid, "a TensorProto has the unknown type {}",
          static_cast<int>(message.dtype()));
  require(shape.is_known(), "a TensorProto has the incomplete shape {}", shape);

  if (const std::string& content = message.tensor_content(); !content.empty()) {
    const auto count = static_cast<int64_t>(content.size() / size_of(dtype));
    require(count == shape.size() && content.size() % size_of(dtype) == 0,
            "a TensorProto of {} {} cannot have {} bytes", dtype, shape, content.size());
    Tensor tensor(dtype, shape);
    copy_content(content, tensor);
    return tensor;
  }

  Tensor tensor(dtype, shape);
  visit_field(dtype, [&](auto field) {
    using Part = typename decltype(field)::Stored;
    const auto& listed = (message.*field.get)();
    const int64_t count = tensor.size() * field.width;
    require(listed.size() <= count && listed.size() % field.width == 0,
            "a TensorProto of {} {} cannot list {} values", dtype, shape, listed.size());
    Part* parts = tensor.data<Part>();
    std::copy(listed.begin(), listed.end(), parts);
    for (int64_t i = listed.size(); i < count; ++i) {
      parts[i] = listed.empty() ? Part() : parts[i - field.width];
    }
  });
  return tensor;
}

}  // namespace flowstone
