#pragma once

#include <cstdint>

#include "backend/backend.h"

namespace flowstone::products {

// An Epilogue as addresses, each that of what belongs to one element of the result. The addend and
// the gate are laid out as the result is.
template <class T>
struct Finish {
  static Finish of(const Epilogue& e) {
    const auto data = [](const Tensor* t) { return t != nullptr ? t->data<T>() : nullptr; };
    return {data(e.shift), data(e.scale), data(e.bias), data(e.addend), data(e.gate), e.rectifies};
  }

  // For the element that lies `offset` elements further on in memory, `column` columns further on.
  Finish at(int64_t offset, int64_t column) const {
    const auto move = [](const T* p, int64_t by) { return p != nullptr ? p + by : nullptr; };
    return {move(shift, column),  move(scale, column), move(bias, column),
            move(addend, offset), move(gate, offset),  rectifies};
  }

  bool is_empty() const {
    return shift == nullptr && scale == nullptr && bias == nullptr && addend == nullptr &&
           gate == nullptr && !rectifies;
  }
  // If so, unfinished sums must be kept somewhere else.
  bool reads(const T* result) const { return addend == result || gate == result; }

  const T* shift = nullptr;
  const T* scale = nullptr;
  const T* bias = nullptr;
  const T* addend = nullptr;
  const T* gate = nullptr;
  bool rectifies = false;
};

// Finishes the dense rows `from` into `to`, which may be the same, on the calling thread.
template <class T>
void finish_rows(const Finish<T>& finish, const T* from, int64_t rows, int64_t columns, T* to);

// The same for whole tensors, with columns along the last axis of `to`, on all threads.
void finish_all(const Epilogue& epilogue, const Tensor& from, Tensor& to);

// Where to compute the sums that finish_all turns into `out`: there, unless the epilogue reads it.
Tensor room_for_sums(const Epilogue& epilogue, const Tensor& out);

// Throws unless the epilogue's tensors fit `out`.
void check_epilogue(const Epilogue& epilogue, const Tensor& out);

}  // namespace flowstone::products
