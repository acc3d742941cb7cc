// A sparse tensor waits in a map while a number that stands for it goes through a queue.

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "ops/common.h"

namespace flowstone {
namespace {

struct Stored {
  Tensor indices;
  Tensor values;
  Dims shape;
};

class SparseMap : public Resource {
 public:
  int64_t add(Stored stored) {
    const std::lock_guard lock(mutex_);
    stored_.emplace(next_, std::move(stored));
    return next_++;
  }

  Stored take(int64_t handle) {
    const std::lock_guard lock(mutex_);
    auto entry = stored_.extract(handle);
    require(!entry.empty(), "no sparse tensor is stored under the handle {}", handle);
    return std::move(entry.mapped());
  }

 private:
  std::mutex mutex_;
  std::unordered_map<int64_t, Stored> stored_;
  int64_t next_ = 0;
};

// States are shared only within one type of op, so all three ask as the same type.
std::shared_ptr<SparseMap> map_of(const KernelContext& k) {
  const std::string& shared_name = k.attr("shared_name").as_string();
  Node key;
  key.op = find_op("AddSparseToTensorsMap");
  key.attrs = {{"container", k.attr("container")},
               {"shared_name", shared_name.empty() ? k.node().name : shared_name}};
  return std::static_pointer_cast<SparseMap>(
      k.store().state_of(key, []() -> Handle { return std::make_shared<SparseMap>(); }));
}

template <int kRank>
void handles_shape(ShapeContext& c) {
  merge(c.with_rank(0, 2), c.with_rank(1, 1) + c.with_rank(2, 1));
  c.set_output(0, Shape::of_rank(kRank));
}

void add_one(KernelContext& k) {
  Stored stored = {k.input(0).retained(), k.input(1).retained(), k.input(2).to_ints()};
  k.set_output(0, Tensor::scalar(map_of(k)->add(std::move(stored))));
}

void add_rows(KernelContext& k) {
  const Shape shape = k.input(2).to_ints();
  require(shape.rank() > 1 && shape[0] >= 0, "a sparse tensor of shape {} has no rows", shape);
  const int64_t rank = shape.rank();
  const Tensor& values = k.input(1);
  const auto* indices = k.input(0).data<int64_t>();
  Tensor& handles = k.allocate(0, {shape[0]});
  std::vector<std::vector<int64_t>> entries(shape[0]);
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t row = indices[i * rank];
    require(row >= 0 && row < shape[0], "row {} is outside the shape {}", row, shape);
    entries[row].push_back(i);
  }
  const std::shared_ptr<SparseMap> map = map_of(k);
  const std::size_t width = size_of(values.dtype());
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t count = std::ssize(entries[row]);
    Stored stored = {Tensor(DType::kInt64, {count, rank - 1}), Tensor(values.dtype(), {count}),
                     shape.slice(1).dims()};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t from = entries[row][i];
      std::copy_n(indices + from * rank + 1, rank - 1,
                  stored.indices.data<int64_t>() + i * (rank - 1));
      copy_elements(values.dtype(), values.data() + from * width, stored.values.data() + i * width,
                    1);
    }
    handles.data<int64_t>()[row] = map->add(std::move(stored));
  }
}

void take_rows(KernelContext& k) {
  const std::shared_ptr<SparseMap> map = map_of(k);
  const DType dtype = k.output_dtype(1);
  std::vector<Stored> rows;
  for (const int64_t handle : k.input(0).elements<int64_t>()) rows.push_back(map->take(handle));
  require(!rows.empty(), "there must be at least one handle");
  Shape shape = Shape{std::ssize(rows)} + rows[0].shape;
  const int64_t rank = shape.rank();
  int64_t total = 0;
  for (const Stored& row : rows) {
    require(row.values.dtype() == dtype && std::ssize(row.shape) == rank - 1,
            "expected sparse tensors of {} and rank {}, but one is of {} and shape {}", dtype,
            rank - 1, row.values.dtype(), row.shape);
    for (int axis = 1; axis < rank; ++axis)
      shape[axis] = std::max(shape[axis], row.shape[axis - 1]);
    total += row.values.size();
  }
  auto* indices = k.allocate(0, {total, rank}).data<int64_t>();
  std::byte* values = k.allocate(1, {total}).data();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Stored& row = rows[i];
    for (int64_t entry = 0; entry < row.values.size(); ++entry) {
      *indices++ = i;
      indices = std::copy_n(row.indices.data<int64_t>() + entry * (rank - 1), rank - 1, indices);
    }
    copy_elements(dtype, row.values.data(), values, row.values.size());
    values += row.values.bytes();
  }
  std::copy(shape.begin(), shape.end(), k.allocate(2, {rank}).data<int64_t>());
}

const OpDef kOps[] = {
    {.signature = "AddSparseToTensorsMap(sparse_indices: int64, sparse_values: T, "
                  "sparse_shape: int64) -> (sparse_handle: int64); T: type; "
                  "container: string = ''; shared_name: string = ''",
     .shape = handles_shape<0>,
     .kernel = add_one,
     .effect = Effect::kStateful},
    {.signature = "AddManySparseToTensorsMap(sparse_indices: int64, sparse_values: T, "
                  "sparse_shape: int64) -> (sparse_handles: int64); T: type; "
                  "container: string = ''; shared_name: string = ''",
     .shape = handles_shape<1>,
     .kernel = add_rows,
     .effect = Effect::kStateful},
    {.signature = "TakeManySparseFromTensorsMap(sparse_handles: int64) -> (sparse_indices: int64, "
                  "sparse_values: dtype, sparse_shape: int64); dtype: type; "
                  "container: string = ''; shared_name: string = ''",
     .shape =
         [](ShapeContext& c) {
           c.with_rank(0, 1);
           for (int i = 0; i < 3; ++i) c.set_output(i, Shape::of_rank(i == 0 ? 2 : 1));
         },
     .kernel = take_rows,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
