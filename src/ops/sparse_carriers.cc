// A sparse tensor as three variants, the form in which a dataset carries and batches it.

#include <algorithm>

#include "ops/sparse.h"

namespace flowstone::sparse {
namespace {

constexpr int kParts = 3;  // indices, values and shape

struct Part : Resource {
  explicit Part(const Tensor& value) : tensor(value.retained()) {}
  Tensor tensor;
};

void store(Handle* parts, const Tensor& indices, const Tensor& values, const Tensor& shape) {
  parts[0] = std::make_shared<Part>(indices);
  parts[1] = std::make_shared<Part>(values);
  parts[2] = std::make_shared<Part>(shape);
}

const Tensor& load(const Handle& handle, DType dtype, int rank) {
  const auto* part = dynamic_cast<const Part*>(handle.get());
  require(part != nullptr && part->tensor.dtype() == dtype && part->tensor.rank() == rank,
          "the variants are not those of a sparse tensor of this type");
  return part->tensor;
}

void require_variant(DType dtype) {
  require(dtype == DType::kVariant, "sparse tensors are serialised only as variants, not as {}",
          name_of(dtype));
}

void serialize_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, {kParts});
}

void serialize_kernel(KernelContext& k) {
  require_variant(k.output_dtype());
  store(k.allocate().data<Handle>(), k.input(0), k.input(1), k.input(2));
}

void serialize_rows_shape(ShapeContext& c) {
  check_parts(c, 0);
  c.set_output(0, {kUnknown, kParts});
}

void serialize_rows_kernel(KernelContext& k) {
  require_variant(k.output_dtype());
  const Sparse x(k, 0);
  require(x.shape.rank() > 0, "a sparse scalar has no rows");
  const Tensor row_shape = k.input(2).rows(1, x.shape.rank());
  auto* parts = k.allocate(0, {x.shape.dim(0), kParts}).data<Handle>();
  std::vector<Ints> entries(x.shape.dim(0));
  for (int64_t i = 0; i < x.indices.size(); ++i) entries[x.indices[i][0]].push_back(i);
  for (const Ints& row : entries) {
    Indices indices(x.shape.rank() - 1);
    for (const int64_t i : row) indices.add(x.indices[i].subspan(1));
    store(parts, indices.tensor(), take(k, x.values, row), row_shape);
    parts += kParts;
  }
}

void deserialize_shape(ShapeContext& c) { set_parts(c, kUnknown); }

// The dimensions before the last are batches, and become the first axes of the result.
void deserialize_kernel(KernelContext& k) {
  const Tensor& carrier = k.input(0);
  require_variant(carrier.dtype());
  require(carrier.rank() > 0 && carrier.dim(carrier.rank() - 1) == kParts && carrier.size() > 0,
          "serialized_sparse must have elements and a last dimension of 3, not the shape {}",
          carrier.shape());
  const int outer = carrier.rank() - 1;
  const auto* parts = carrier.data<Handle>();
  const int64_t rank = load(parts[2], DType::kInt64, 1).size();
  Ints shape(outer + rank);
  for (int axis = 0; axis < outer; ++axis) shape[axis] = carrier.dim(axis);
  Ints index(outer + rank);
  Indices indices(outer + rank);
  std::vector<Tensor> values;
  for (int64_t item = 0; item < carrier.size() / kParts; ++item, parts += kParts) {
    const Indices inner(load(parts[0], DType::kInt64, 2));
    values.push_back(load(parts[1], k.output_dtype(1), 1));
    const Tensor& sizes = load(parts[2], DType::kInt64, 1);
    require(sizes.size() == rank, "sparse tensors of ranks {} and {} cannot be batched", rank,
            sizes.size());
    require(inner.rank() == rank && inner.size() == values.back().size(),
            "the variants are not those of one sparse tensor");
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape[outer + axis] = std::max(shape[outer + axis], sizes.int_at(axis));
    }
    for (int64_t axis = outer - 1, rest = item; axis >= 0; rest /= shape[axis--]) {
      index[axis] = rest % shape[axis];
    }
    for (int64_t i = 0; i < inner.size(); ++i) {
      std::copy(inner[i].begin(), inner[i].end(), index.begin() + outer);
      indices.add(index);
    }
  }
  k.set_output(0, indices.tensor());
  k.set_output(1, join(values));
  k.set_output(2, to_tensor(shape));
}

const OpDef kOps[] = {
    {.signature = "SerializeSparse(sparse_indices: int64, sparse_values: T, sparse_shape: int64) "
                  "-> (serialized_sparse: out_type); T: type; out_type: {string, variant} = string",
     .shape = serialize_shape,
     .kernel = serialize_kernel},
    {.signature = "SerializeManySparse(sparse_indices: int64, sparse_values: T, sparse_shape: "
                  "int64) -> (serialized_sparse: out_type); T: type; "
                  "out_type: {string, variant} = string",
     .shape = serialize_rows_shape,
     .kernel = serialize_rows_kernel},
    {.signature = "DeserializeSparse(serialized_sparse: Tserialized) -> (sparse_indices: int64, "
                  "sparse_values: dtype, sparse_shape: int64); dtype: type; "
                  "Tserialized: {string, variant} = string",
     .shape = deserialize_shape,
     .kernel = deserialize_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::sparse
