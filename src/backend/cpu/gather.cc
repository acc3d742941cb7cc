// The primitives that follow indices: gather and scatter.

#include <algorithm>
#include <cstring>

#include "backend/cpu/broadcast_reader.h"
#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/map_kernel.h"
#include "backend/cpu/widen.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

constexpr int64_t kThreadBytes = 128 << 10;

// Indices of either width, all within [0, limit).
class Indices {
 public:
  Indices(const Tensor& indices, int64_t limit)
      : data_(indices.data()), size_(indices.size()), narrow_(indices.dtype() == DType::kInt32) {
    require(narrow_ || indices.dtype() == DType::kInt64, "indices must be int32 or int64, not {}",
            indices.dtype());
    for (int64_t i = 0; i < size_; ++i) {
      const int64_t index = (*this)[i];
      if (index < 0 || index >= limit) {
        fail(Code::kInvalidArgument, "indices{} = {} is not in [0, {})",
             subscript(indices.shape(), i), index, limit);
      }
    }
  }

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const {
    return narrow_ ? static_cast<const int32_t*>(data_)[i] : static_cast<const int64_t*>(data_)[i];
  }

 private:
  static std::string subscript(const Shape& shape, int64_t position) {
    Shape place = shape;
    for (int axis = shape.rank() - 1; axis >= 0; position /= shape[axis--])
      place[axis] = position % shape[axis];
    return shape.rank() == 0 ? "" : place.to_string();
  }

  const void* data_;
  int64_t size_;
  bool narrow_;
};

// Copies rows of `width` elements.
class RowCopier {
 public:
  RowCopier(DType dtype, int64_t width)
      : dtype_(dtype), width_(width), bytes_(width * static_cast<int64_t>(size_of(dtype))) {}

  int64_t bytes() const { return bytes_; }

  void operator()(const std::byte* from, std::byte* to) const {
    if (!is_plain(dtype_)) {
      copy_elements(dtype_, from, to, width_);
    } else if (bytes_ == 4) {
      std::memcpy(to, from, 4);
    } else if (bytes_ == 8) {
      std::memcpy(to, from, 8);
    } else if (bytes_ == 12) {  // a colour or a point in space
      std::memcpy(to, from, 12);
    } else {
      std::memmove(to, from, bytes_);
    }
  }

 private:
  DType dtype_;
  int64_t width_;
  int64_t bytes_;
};

// Calls update(i, row) in the order of i for each row. Threads own rows, so they never meet.
template <class Update>
void for_each_update(const Indices& indices, Tensor& target, int64_t row_bytes, Update update) {
  const int64_t rows = target.shape()[0];
  std::byte* data = target.data();
  const auto walk = [&](int64_t first, int64_t last) {
    for (int64_t i = 0; i < indices.size(); ++i) {
      const int64_t row = indices[i];
      if (row >= first && row < last) update(i, data + row * row_bytes);
    }
  };
  // Every thread reads all the indices, which pays only for long rows.
  const int64_t pieces = row_bytes < 256 ? 1 : indices.size() * row_bytes / kThreadBytes;
  if (pieces < 2) return walk(0, rows);
  const int64_t share = divide_up(rows, std::min<int64_t>(pieces, thread_count()));
  parallel_for(divide_up(rows, share), [&](int64_t i) { walk(i * share, (i + 1) * share); });
}

void replace_rows(const Indices& indices, const Tensor& updates, int64_t width, Tensor& target) {
  const RowCopier copy(target.dtype(), width);
  Tensor rows = updates;
  if (updates.rank() == 0 && width > 1) {
    rows = Tensor(target.dtype(), {width});
    View repeated(updates);
    repeated.dims = {width};
    repeated.strides = {0};
    cpu_backend().copy(repeated, rows);
  }
  const int64_t step = updates.rank() == 0 ? 0 : copy.bytes();
  for_each_update(indices, target, copy.bytes(),
                  [&](int64_t i, std::byte* row) { copy(rows.data() + i * step, row); });
}

void combine_rows(Combine how, const Indices& indices, const Tensor& updates, int64_t width,
                  Tensor& target) {
  const DType dtype = target.dtype();
  if (how == Combine::kDiv && is_integer(dtype)) {
    for (int64_t i = 0, count = updates.size(); i < count; ++i) {
      require(updates.int_at(i) != 0, "Integer division by zero");
    }
  }
  const MapKernel kernel = map_kernel(scalar_op(how, dtype), dtype, dtype);
  const int64_t row_bytes = width * static_cast<int64_t>(size_of(dtype));
  alignas(kVectorBytes) std::byte repeated[kVectorBytes];
  repeat_element(updates.data(), size_of(dtype), repeated);
  const bool shared = updates.rank() == 0;
  for_each_update(indices, target, row_bytes, [&](int64_t i, std::byte* row) {
    const Operand update = shared ? Operand{repeated, Operand::kRepeated}
                                  : Operand{updates.data() + i * row_bytes, Operand::kVarying};
    kernel.run({row, Operand::kVarying}, update, update, row, width);
  });
}

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

void CpuBackend::gather(const Tensor& x, int axis, const Tensor& indices, Tensor& out) const {
  const cpu::AroundAxis shape = cpu::around_axis(x.shape(), axis);
  const cpu::Indices chosen(indices, shape.length);
  const int64_t rows = multiply_dims(shape.outer, chosen.size());
  require(out.dtype() == x.dtype() && out.size() == multiply_dims(rows, shape.inner),
          "cannot gather {} indices along axis {} of {} {} into {} {}", chosen.size(), axis,
          x.dtype(), x.shape(), out.dtype(), out.shape());
  if (out.size() == 0) return;
  const cpu::RowCopier copy(x.dtype(), shape.inner);
  const int64_t bytes = copy.bytes();
  parallel_ranges(rows, cpu::kThreadBytes / (bytes + 16), [&](int64_t first, int64_t last) {
    const std::byte* from = x.data() + first / chosen.size() * shape.length * bytes;
    std::byte* to = out.data();
    int64_t i = first % chosen.size();
    for (int64_t row = first; row < last; ++row) {
      copy(from + chosen[i] * bytes, to + row * bytes);
      if (++i < chosen.size()) continue;
      i = 0;
      from += shape.length * bytes;
    }
  });
}

void CpuBackend::scatter(Combine how, const Tensor& indices, const Tensor& updates,
                         Tensor& target) const {
  const cpu::AroundAxis shape = cpu::around_axis(target.shape(), 0);
  const cpu::Indices chosen(indices, shape.length);
  const int64_t count = multiply_dims(chosen.size(), shape.inner);
  require(updates.dtype() == target.dtype() && (updates.rank() == 0 || updates.size() == count),
          "cannot scatter {} {} at {} indices into {} {}", updates.dtype(), updates.shape(),
          chosen.size(), target.dtype(), target.shape());
  if (count == 0) return;
  if (how == Combine::kReplace) return cpu::replace_rows(chosen, updates, shape.inner, target);
  const DType dtype = cpu::combining_type(how, target.dtype());
  if (dtype == target.dtype()) return cpu::combine_rows(how, chosen, updates, shape.inner, target);
  Tensor wide = cpu::cast_to(dtype, target);
  cpu::combine_rows(how, chosen, cpu::cast_to(dtype, updates), shape.inner, wide);
  cpu::cast_into(wide, target);
}

}  // namespace flowstone
