#pragma once

// What the ops that only move elements share.

#include "ops/common.h"

namespace flowstone {

// The elements of `window`, a view on `x`, under `shape`. They are shared if they lie in one run.
Tensor extract(KernelContext& k, const Tensor& x, const View& window, const Shape& shape);

// Copies `x`, which has as many elements as `window` in any shape, into it.
void insert(KernelContext& k, const Tensor& x, const View& window);

// Copies `x` into `window`, repeating it as NumPy broadcasts.
void spread(KernelContext& k, const Tensor& x, const View& window);

// Zeros, or empty strings, where the back end's outputs belong.
Tensor zeros(KernelContext& k, DType dtype, const Shape& shape);

// Allocates output 0 and fills it with zeros, or empty strings.
Tensor& allocate_zeros(KernelContext& k, const Shape& shape);

// A vector of int64 positions, for Backend::gather and Backend::scatter.
Tensor positions_tensor(std::span<const int64_t> positions);

// 0, step, 2 * step, ... as int64 on the host.
Tensor multiples_of(int64_t step, const Shape& shape);

// `x` where the back end can read it. A container's elements stay where they were made, which may
// be a device even if this kernel runs on the host.
Tensor within_reach(const KernelContext& k, const Tensor& x);

// The elements of an integer tensor as int64. For index bookkeeping on the host.
Tensor as_int64(KernelContext& k, const Tensor& indices);

// Calls `check`, which throws if one of the integers is outside [low, limit), on a host tensor. For
// values on a device that happens later, if at all, so the kernel must be safe with any.
using RangeCheck = void (*)(const Tensor& values, int64_t limit);
void require_range(KernelContext& k, const Tensor& values, int64_t low, int64_t limit,
                   RangeCheck check);

// vector[begin:] and vector[:end], for a scalar of any sign.
Term elements_from(Term vector, Term begin);
Term elements_before(Term vector, Term end);

}  // namespace flowstone
