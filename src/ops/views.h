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

// Allocates output 0 and fills it with zeros, or empty strings.
Tensor& allocate_zeros(KernelContext& k, const Shape& shape);

// A vector of int64 positions, for Backend::gather and Backend::scatter.
Tensor positions_tensor(std::span<const int64_t> positions);

// The elements of an integer tensor as int64. For index bookkeeping on the host.
Tensor as_int64(KernelContext& k, const Tensor& indices);

// vector[begin:] and vector[:end], for a scalar of any sign.
Term elements_from(Term vector, Term begin);
Term elements_before(Term vector, Term end);

}  // namespace flowstone
