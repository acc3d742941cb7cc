#pragma once

#include <string>
#include <string_view>

#include "backend/cpu/combine.h"
#include "backend/cpu/widen.h"
#include "backend/cuda/cuda_backend.h"

// The host's side of kernels/fold_common.cuh.
namespace flowstone::cuda {

using cpu::around_axis, cpu::AroundAxis, cpu::combining_type;

inline constexpr int kFoldBlock = 256;

// The leading lines that make T `dtype`.
std::string definitions(DType dtype);
// The same for an arithmetic type, with the combine() and identity() of `how`.
std::string definitions(DType dtype, Combine how);

// Runs kernels/<file>.cuh on at least `threads` threads, in whole blocks.
void launch_threads(Gpu& gpu, const std::string& definitions, std::string_view file,
                    int64_t threads, Arguments& arguments, int block = kFoldBlock);

// How many threads share a line of `length` elements: a power of two, at most `most`.
int team_depth(int64_t length, int most);

// `x` itself, wherever it is, if it has that type.
Tensor cast_to(const Backend& backend, DType dtype, const Tensor& x);
// Where to compute `out` as `dtype`: itself if it has that type.
Tensor stand_in(DType dtype, const Tensor& out);
// Does nothing if `from` is a stand-in that is `to` itself.
void cast_into(const Backend& backend, const Tensor& from, Tensor& to);

}  // namespace flowstone::cuda
