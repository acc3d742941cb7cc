// The primitives that follow indices: gather, scatter, sparse_product and resize_bilinear.

#include <algorithm>
#include <limits>
#include <numeric>

#include "backend/cuda/folding.h"

namespace flowstone::cuda {
namespace {

// Beyond this, a table on the host is not uploaded for the sake of some of its rows.
constexpr std::size_t kMostUnusedBytes = 1 << 20;

bool is_index_type(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// A gather of empty rows on the CPU, which gives its very message.
void check_indices(const Tensor& indices, int64_t limit) {
  Tensor nothing(DType::kUInt8, {0});
  cpu_backend().gather(Tensor(DType::kUInt8, {limit, 0}), 0, indices.on_host(), nothing);
}

// Adds an IndexList of `listed`, which holds `indices` in any order, and sees to their check.
void add_indices(Arguments& arguments, const Tensor& listed, const Tensor& indices, int64_t limit) {
  const auto bytes = static_cast<int64_t>(size_of(listed.dtype()));
  arguments.input(listed).value(listed.size()).value(bytes).value(limit);
  if (indices.device() == nullptr) {
    check_indices(indices, limit);
    arguments.pointer(nullptr);
  } else {
    arguments.check([indices, limit](std::uint64_t) { check_indices(indices, limit); });
  }
}

template <class T>
bool ascends(const Tensor& indices) {
  const std::span<const T> elements = indices.elements<T>();
  return std::is_sorted(elements.begin(), elements.end());
}

bool is_known_to_be_sorted(const Tensor& indices) {
  if (indices.device() != nullptr) return indices.size() == 1;
  return indices.dtype() == DType::kInt32 ? ascends<int32_t>(indices) : ascends<int64_t>(indices);
}

// kInvalid if there is no unsigned type of that size.
DType word_type(DType dtype) {
  for (const DType word : {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64}) {
    if (is_plain(dtype) && size_of(word) == size_of(dtype)) return word;
  }
  return DType::kInvalid;
}

template <class T>
void add_vector(Arguments& arguments, const std::vector<T>& values) {
  arguments.staged(values.data(), values.size() * sizeof(T));
}

}  // namespace

void CudaBackend::gather(const Tensor& x, int axis, const Tensor& indices, Tensor& out) const {
  const AroundAxis shape = around_axis(x.shape(), axis);
  const int64_t rows = multiply_dims(shape.outer, indices.size());
  if (out.device() != device() || out.dtype() != x.dtype() || !is_index_type(indices.dtype()) ||
      out.size() != multiply_dims(rows, shape.inner) ||
      (x.device() == nullptr && x.bytes() > out.bytes() + kMostUnusedBytes)) {
    Detour detour(gpu_);
    cpu_backend().gather(detour.input(x), axis, detour.input(indices), detour.output(out));
    return detour.finish();
  }
  if (out.size() == 0) return check_indices(indices, shape.length);

  const std::size_t row_bytes = shape.inner * size_of(x.dtype());
  std::size_t offsets = 16 | row_bytes | reinterpret_cast<std::uintptr_t>(out.address());
  if (x.device() == device()) offsets |= reinterpret_cast<std::uintptr_t>(x.address());
  const auto word = static_cast<int64_t>(offsets & -offsets);  // the widest that divides them all
  const int64_t width = static_cast<int64_t>(row_bytes) / word;
  Arguments arguments(gpu_);
  add_indices(arguments.input(x).output(out), indices, indices, shape.length);
  arguments.value(shape.outer).value(width).value(word);
  launch_threads(gpu_, definitions(DType::kUInt8), "gather", rows * width, arguments);
}

void CudaBackend::scatter(Combine how, const Tensor& indices, const Tensor& updates,
                          Tensor& target) const {
  const AroundAxis shape = around_axis(target.shape(), 0);
  const int64_t count = multiply_dims(indices.size(), shape.inner);
  const bool replaces = how == Combine::kReplace;
  // An integer division must look at every divisor before it writes.
  if (target.device() != device() || updates.dtype() != target.dtype() ||
      !is_index_type(indices.dtype()) || (updates.rank() > 0 && updates.size() != count) ||
      indices.size() > std::numeric_limits<int32_t>::max() ||
      (replaces && word_type(target.dtype()) == DType::kInvalid) ||
      (how == Combine::kDiv && is_integer(target.dtype()))) {
    Detour detour(gpu_);
    cpu_backend().scatter(how, detour.input(indices), detour.input(updates),
                          detour.in_place(target));
    return detour.finish();
  }
  if (count == 0) return check_indices(indices, shape.length);

  // A stable sort brings equal indices together.
  Tensor sorted = indices;
  Tensor positions;
  if (!is_known_to_be_sorted(indices)) {
    sorted = Tensor(indices.dtype(), {indices.size()}, device());
    positions = Tensor(DType::kInt32, sorted.shape(), device());
    top_k(indices.reshaped(sorted.shape()), sorted, positions);
  }
  const DType dtype = replaces ? target.dtype() : combining_type(how, target.dtype());
  const Tensor from = cast_to(*this, dtype, updates);
  const Tensor to = cast_to(*this, dtype, target);
  Arguments arguments(gpu_);
  add_indices(arguments.input(from).output(to), sorted, indices, shape.length);
  arguments.input(positions).value(shape.inner).value(int64_t{updates.rank() > 0});
  launch_threads(gpu_, replaces ? definitions(word_type(dtype)) : definitions(dtype, how),
                 "scatter", count, arguments);
  cast_into(*this, to, target);
}

void CudaBackend::sparse_product(std::span<const int64_t> rows, std::span<const int64_t> columns,
                                 const Tensor& weights, const Tensor& x, Tensor& out) const {
  if (out.size() == 0) return;
  if (out.device() != device()) {
    Detour detour(gpu_);
    cpu_backend().sparse_product(rows, columns, weights ? detour.input(weights) : weights,
                                 detour.input(x), detour.output(out));
    return detour.finish();
  }
  // A counting sort, after which row r has the entries from starts[r] to starts[r + 1].
  const int64_t height = out.dim(0);
  std::vector<int64_t> starts(height + 2);
  for (const int64_t row : rows) ++starts[row + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> entries(rows.size());
  std::vector<int64_t> sources(rows.size());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const int64_t place = starts[rows[i] + 1]++;
    entries[place] = i;
    sources[place] = columns[i];
  }
  Arguments arguments(gpu_);
  for (const auto* list : {&starts, &entries, &sources}) add_vector(arguments, *list);
  arguments.input(weights).input(x).output(out).value(height).value(out.size() / height);
  launch_threads(gpu_, definitions(is_floating(x.dtype()) ? x.dtype() : DType::kUInt64),
                 "sparse_product", out.size(), arguments);
}

void CudaBackend::resize_bilinear(const Tensor& images, std::span<const Between> rows,
                                  std::span<const Between> columns, Tensor& out) const {
  if (out.size() == 0) return;
  if (out.device() != device()) {
    Detour detour(gpu_);
    cpu_backend().resize_bilinear(detour.input(images), rows, columns, detour.output(out));
    return detour.finish();
  }
  std::vector<int64_t> neighbours;
  std::vector<float> ways;
  for (const std::span<const Between> axis : {rows, columns}) {
    for (const Between& between : axis) {
      neighbours.insert(neighbours.end(), {between.first, between.second});
      ways.push_back(between.way);
    }
  }
  const Tensor from = cast_to(*this, DType::kFloat32, images);
  Arguments arguments(gpu_);
  add_vector(arguments.input(from), neighbours);
  add_vector(arguments, ways);
  arguments.output(out).value(
      std::array{out.dim(0), images.dim(1), images.dim(2), out.dim(1), out.dim(2), out.dim(3)});
  launch_threads(gpu_, definitions(DType::kFloat32), "bilinear", out.size(), arguments);
}

}  // namespace flowstone::cuda
