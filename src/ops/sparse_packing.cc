// Sparse tensors packed as three strings or variants, the form in which they can be batched.

#include <google/protobuf/io/coded_stream.h>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr int64_t kParts = 3;

struct Boxed : Resource {
  explicit Boxed(const Tensor& value) : tensor(value.retained()) {}
  Tensor tensor;
};

// A TensorProto whose content, for strings, is all the lengths and then all the bytes.
std::string encode(const Tensor& tensor) {
  require(tensor.dtype() == DType::kString || is_plain(tensor.dtype()), "cannot serialize {}",
          tensor.dtype());
  proto::TensorProto message;
  message.set_dtype(static_cast<proto::DataType>(tensor.dtype()));
  to_proto(tensor.shape(), *message.mutable_tensor_shape());
  std::string& content = *message.mutable_tensor_content();
  if (is_plain(tensor.dtype())) {
    content.assign(tensor.data<char>(), tensor.bytes());
    return serialize(message);
  }
  for (const std::string& item : tensor.elements<std::string>()) {
    std::array<std::uint8_t, 10> length = {};
    content.append(length.data(),
                   CodedOutputStream::WriteVarint64ToArray(item.size(), length.data()));
  }
  for (const std::string& item : tensor.elements<std::string>()) content += item;
  return serialize(message);
}

Tensor decode(const std::string& bytes) {
  proto::TensorProto message;
  require(parse(bytes, message), "a part of a serialized sparse tensor is not a TensorProto");
  const std::string& content = message.tensor_content();
  if (dtype_numbered(message.dtype()) != DType::kString || content.empty())
    return from_proto(message);
  const Shape shape = from_proto(message.tensor_shape());
  constexpr std::string_view kDamaged = "the strings of a serialized sparse tensor are cut short";
  require(shape.is_known() && shape.size() <= std::ssize(content), kDamaged);
  CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(content.data()),
                          static_cast<int>(content.size()));
  std::vector<int> lengths(shape.size());
  for (int& length : lengths) require(stream.ReadVarintSizeAsInt(&length), kDamaged);
  Tensor tensor(DType::kString, shape);
  for (std::size_t i = 0; i < lengths.size(); ++i)
    require(stream.ReadString(tensor.data<std::string>() + i, lengths[i]), kDamaged);
  return tensor;
}

void pack(const std::array<Tensor, kParts>& parts, Tensor& into, int64_t row) {
  for (int64_t i = 0; i < kParts; ++i) {
    if (into.dtype() == DType::kString) {
      into.data<std::string>()[row * kParts + i] = encode(parts[i]);
    } else {
      into.data<Handle>()[row * kParts + i] = std::make_shared<Boxed>(parts[i]);
    }
  }
}

Tensor unpack_part(const Tensor& packed, int64_t at) {
  if (packed.dtype() == DType::kString) return decode(packed.data<std::string>()[at]);
  const auto* boxed = dynamic_cast<const Boxed*>(packed.data<Handle>()[at].get());
  require(boxed != nullptr, "the variant is not part of a serialized sparse tensor");
  return boxed->tensor;
}

std::array<Tensor, kParts> unpack(const Tensor& packed, int64_t row, DType dtype) {
  std::array<Tensor, kParts> parts;
  for (int64_t i = 0; i < kParts; ++i) parts[i] = unpack_part(packed, row * kParts + i);
  const auto& [indices, values, shape] = parts;
  require(values.dtype() == dtype, "sparse tensor {} holds {}, not {}", row, values.dtype(), dtype);
  require(indices.dtype() == DType::kInt64 && shape.dtype() == DType::kInt64 &&
              values.rank() == 1 && shape.rank() == 1 &&
              indices.shape() == Shape{values.size(), shape.size()},
          "parts of shapes {}, {} and {} do not make sparse tensor {}", indices.shape(),
          values.shape(), shape.shape(), row);
  return parts;
}

void serialize_one(KernelContext& k) {
  pack({k.input(0), k.input(1), k.input(2)}, k.allocate(), 0);
}

void serialize_many(KernelContext& k) {
  const Sparse whole(k, 0);
  require(whole.shape.rank() > 1, "the sparse tensor needs two axes or more, but has shape {}",
          whole.shape);
  whole.indices.check_order();
  const Tensor row_shape = k.input(2).rows(1, whole.shape.rank());
  Tensor& packed = k.allocate(0, {whole.shape[0], kParts});
  for (int64_t row = 0, entry = 0; row < whole.shape[0]; ++row) {
    const int64_t first = entry;
    Indices indices(row_shape.size());
    for (; entry < whole.indices.size() && whole.indices[entry][0] == row; ++entry)
      indices.add(whole.indices[entry].subspan(1));
    pack({indices.tensor(), whole.values.rows(first, entry), row_shape}, packed, row);
  }
}

// The leading axes of the input become those of the result, which fits the largest tensor.
void deserialize(KernelContext& k) {
  const Tensor& packed = k.input(0);
  require(packed.size() > 0, "there is no sparse tensor in an input of shape {}", packed.shape());
  const Shape outer = packed.shape().slice(0, -1);
  const Dims strides = strides_of(outer);
  std::vector<std::array<Tensor, kParts>> rows(outer.size());
  for (int64_t row = 0; row < outer.size(); ++row)
    rows[row] = unpack(packed, row, k.output_dtype(1));

  Shape inner = to_shape(rows[0][2]);
  Indices all(outer.rank() + inner.rank());
  Ints index(all.rank());
  std::vector<Tensor> values;
  for (int64_t row = 0; row < outer.size(); ++row) {
    const Shape shape = to_shape(rows[row][2]);
    require(shape.rank() == inner.rank(), "sparse tensor {} has rank {}, but the first has {}", row,
            shape.rank(), inner.rank());
    for (int axis = 0; axis < inner.rank(); ++axis)
      inner[axis] = std::max(inner[axis], shape[axis]);
    for (int axis = 0; axis < outer.rank(); ++axis) index[axis] = row / strides[axis] % outer[axis];
    values.push_back(rows[row][1]);
    for (int64_t entry = 0; entry < values.back().size(); ++entry) {
      std::copy_n(rows[row][0].data<int64_t>() + entry * inner.rank(), inner.rank(),
                  index.begin() + outer.rank());
      all.add(index);
    }
  }
  set_parts(k, all, join(values), outer + inner);
}

void unpacked_shapes(ShapeContext& c) {
  merge_dim(c.with_rank_at_least(0, 1).dim(-1), kParts);
  set_parts(c, kUnknown);
}

const OpDef kOps[] = {
    {.signature =
         "SerializeSparse(sparse_indices: int64, sparse_values: T, sparse_shape: int64) -> "
         "(serialized_sparse: out_type); T: type; out_type: {string, variant} = string",
     .shape =
         [](ShapeContext& c) {
           check_parts(c, 0);
           c.set_output(0, {kParts});
         },
     .kernel = serialize_one},
    {.signature =
         "SerializeManySparse(sparse_indices: int64, sparse_values: T, sparse_shape: int64) "
         "-> (serialized_sparse: out_type); T: type; out_type: {string, variant} = string",
     .shape =
         [](ShapeContext& c) {
           check_parts(c, 0);
           c.set_output(0, {kUnknown, kParts});
         },
     .kernel = serialize_many},
    {.signature = "DeserializeSparse(serialized_sparse: Tserialized) -> (sparse_indices: int64, "
                  "sparse_values: dtype, sparse_shape: int64); dtype: type; Tserialized: {string, "
                  "variant} = string",
     .shape = unpacked_shapes,
     .kernel = deserialize},
    {.signature = "DeserializeManySparse(serialized_sparse: string) -> (sparse_indices: int64, "
                  "sparse_values: dtype, sparse_shape: int64); dtype: type",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 2);
           unpacked_shapes(c);
         },
     .kernel = deserialize},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
