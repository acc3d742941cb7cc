#pragma once

#include "backend/cpu/products/tile.h"
#include "core/function_ref.h"
#include "core/small_vector.h"

namespace flowstone::products {

// Multiply-adds that are worth a task of their own: a few microseconds.
inline constexpr int64_t kTaskWork = int64_t{1} << 18;

// From this many on, a row of an untransposed A gives the same bits however many others there are.
inline constexpr int64_t kManyRows = 16;

using Segments = SmallVector<Segment, 32>;

// Appends the stretches of A that make up `depth` steps of the inner axis from `first` on. Each
// one's `b` counts steps from `first`.
using InnerAxis = FunctionRef<void(int64_t first, int64_t depth, Segments& segments)>;

// The dense matrix c[i][j] = the sum over k of a[i][k*a_step] * b[k*b_step + j*b_column_step].
// No size is zero, and one of B's steps is 1.
template <class T>
struct Gemm {
  Rows<const T> a;
  int64_t a_step;
  const T* b;
  int64_t b_step;
  int64_t b_column_step;
  T* c;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const InnerAxis* inner_axis = nullptr;  // if A's elements are not evenly spaced along it
  Finish<T> finish = {};
  // Gives each row the bits that it would have among kManyRows or more.
  bool as_many_rows = false;
  const Tensor* weights = nullptr;  // that B is all of, and that may keep it packed

  int64_t rows_for_method() const { return as_many_rows ? std::max(rows, kManyRows) : rows; }
  Gemm some_rows(int64_t first, int64_t last) const {
    Gemm some = *this;
    some.a = a.from(first);
    some.c += first * columns;
    some.rows = last - first;
    some.finish = finish.at(first * columns, 0);
    return some;
  }
};

template <class T>
void gemm(const Gemm<T>& g);

// The sum of `parts` consecutive arrays of `count` elements.
template <class T>
void sum_parts(const T* from, int64_t parts, int64_t count, T* sum);

// How many tasks to make of `work` multiply-adds: one, or a few for each thread.
int64_t tasks_for(double work);

}  // namespace flowstone::products
