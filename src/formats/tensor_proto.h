#pragma once

#include "core/tensor.h"

namespace flowstone {

namespace proto {
class TensorProto;
class TensorShapeProto;
}  // namespace proto

void to_proto(const Shape& shape, proto::TensorShapeProto& message);
Shape from_proto(const proto::TensorShapeProto& message);

// Readers repeat the last of the listed elements to fill the message's shape, so `shape` may have
// more elements than `tensor`.
void to_proto(const Tensor& tensor, const Shape& shape, proto::TensorProto& message);
void to_proto(const Tensor& tensor, proto::TensorProto& message);
Tensor from_proto(const proto::TensorProto& message);

// The elements alone, in the list for their type. Counting them needs the message's dtype.
void list_elements(const Tensor& tensor, proto::TensorProto& message);
int64_t count_listed(const proto::TensorProto& message);

}  // namespace flowstone
