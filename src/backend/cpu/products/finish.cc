#include "backend/cpu/products/finish.h"

#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/finish.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

template <class T>
void finish_each(const Finish<T> f, const T* from, int64_t rows, int64_t columns, T* to) {
  for (int64_t start = 0; start < rows * columns; start += columns) {
    int64_t j = 0;
    const auto finish = [&](int64_t lanes) HWY_ATTR {
      const int64_t at = start + j;
      store_up_to(lanes, finished(f, at, j, lanes, load_up_to(lanes, from + at)), to + at);
    };
    for (; j + kLanes<T> <= columns; j += kLanes<T>) finish(kLanes<T>);
    if (j < columns) finish(columns - j);
  }
}

void finish_floats(const Finish<float>& f, const float* from, int64_t rows, int64_t columns,
                   float* to) {
  finish_each(f, from, rows, columns, to);
}

void finish_doubles(const Finish<double>& f, const double* from, int64_t rows, int64_t columns,
                    double* to) {
  finish_each(f, from, rows, columns, to);
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(finish_floats);
HWY_EXPORT(finish_doubles);

template <>
void finish_rows(const Finish<float>& finish, const float* from, int64_t rows, int64_t columns,
                 float* to) {
  HWY_DYNAMIC_DISPATCH(finish_floats)(finish, from, rows, columns, to);
}

template <>
void finish_rows(const Finish<double>& finish, const double* from, int64_t rows, int64_t columns,
                 double* to) {
  HWY_DYNAMIC_DISPATCH(finish_doubles)(finish, from, rows, columns, to);
}

namespace {

constexpr int64_t kTaskElements = int64_t{1} << 15;

template <class T>
void finish_all_as(const Epilogue& epilogue, const Tensor& from, Tensor& to) {
  const int64_t columns = to.dim(-1);
  parallel_ranges(to.size() / columns, kTaskElements / columns, [&](int64_t first, int64_t last) {
    const int64_t start = first * columns;
    finish_rows(Finish<T>::of(epilogue).at(start, 0), from.data<T>() + start, last - first, columns,
                to.data<T>() + start);
  });
}

}  // namespace

void finish_all(const Epilogue& epilogue, const Tensor& from, Tensor& to) {
  if (to.size() == 0 || (epilogue == Epilogue() && from.data() == to.data())) return;
  if (to.dtype() == DType::kFloat32) return finish_all_as<float>(epilogue, from, to);
  finish_all_as<double>(epilogue, from, to);
}

Tensor room_for_sums(const Epilogue& epilogue, const Tensor& out) {
  for (const Tensor* read : {epilogue.addend, epilogue.gate}) {
    if (read != nullptr && read->data() == out.data() && out.size() > 0)
      return {out.dtype(), out.shape()};
  }
  return out;
}

void check_epilogue(const Epilogue& epilogue, const Tensor& out) {
  if (epilogue == Epilogue()) return;
  require(out.dtype() == DType::kFloat32 || out.dtype() == DType::kFloat64,
          "a product of {} cannot have an epilogue", out.dtype());
  const auto check = [&](const Tensor* operand, int64_t size) {
    if (operand == nullptr) return;
    require(operand->dtype() == out.dtype() && operand->size() == size,
            "{} {} does not fit in the epilogue of {} {}", operand->dtype(), operand->shape(),
            out.dtype(), out.shape());
  };
  for (const Tensor* row : {epilogue.shift, epilogue.scale, epilogue.bias}) check(row, out.dim(-1));
  for (const Tensor* whole : {epilogue.addend, epilogue.gate}) check(whole, out.size());
}

}  // namespace flowstone::products
#endif
