#pragma once

// Tensors in the data files of V2 checkpoints. Numbers are stored as they are in memory. Strings
// are their lengths, a checksum of those, and then their bytes.

#include "core/tensor.h"
#include "formats/table.h"

namespace flowstone {

struct DataRange {
  std::uint64_t offset;
  std::uint64_t size;
  std::uint32_t checksum;  // masked
};

DataRange write_tensor_data(const AtomicFile& file, std::uint64_t offset, const Tensor& tensor);

// `name` is for errors.
Tensor read_tensor_data(const InputFile& file, const DataRange& range, DType dtype,
                        const Shape& shape, std::string_view name);

}  // namespace flowstone
