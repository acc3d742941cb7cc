// Ops whose output is a serialised Summary message.

#include "formats/summaries.h"
#include "ops/common.h"

namespace flowstone {
namespace {

// Like TensorFlow, these two check shapes only when they run: programs make summaries that they
// never fetch.
void scalar_summary_kernel(KernelContext& k) {
  const Tensor& tags = k.input(0);
  const Shape& shape = k.input(1).shape();
  if (tags.shape() != shape) {
    fail(Code::kInvalidArgument, "tags and values not the same shape: {} != {}{}", tags.shape(),
         shape, tags.size() == 1 ? text(" (tag '{}')", *tags.data<std::string>()) : "");
  }
  const Tensor values = k.cast(k.input(1), DType::kFloat32);
  k.set_output(
      0, Tensor::scalar(scalar_summary(tags.elements<std::string>(), values.elements<float>())));
}

void histogram_summary_kernel(KernelContext& k) {
  require(k.input(0).rank() == 0, "the tag must be a scalar, not of shape {}", k.input(0).shape());
  const std::string& tag = *k.input(0).data<std::string>();
  if (k.input(1).dtype() == DType::kFloat32) {
    k.set_output(0, Tensor::scalar(histogram_summary(tag, k.input(1).elements<float>())));
  } else {
    const Tensor values = k.cast(k.input(1), DType::kFloat64);
    k.set_output(0, Tensor::scalar(histogram_summary(tag, values.elements<double>())));
  }
}

void merge_summary_shape(ShapeContext& c) {
  require(c.num_inputs() > 0, "there must be at least one summary to merge");
  scalar_outputs(c);
}

void merge_summary_kernel(KernelContext& k) {
  std::vector<std::string> summaries;
  for (int i = 0; i < k.num_inputs(); ++i) {
    const auto elements = k.input(i).elements<std::string>();
    summaries.insert(summaries.end(), elements.begin(), elements.end());
  }
  k.set_output(0, Tensor::scalar(merge_summaries(summaries)));
}

const OpDef kOps[] = {
    {.signature = "ScalarSummary(tags: string, values: T) -> (summary: string); T: real",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = scalar_summary_kernel},
    {.signature =
         "HistogramSummary(tag: string, values: T) -> (summary: string); T: real = float32",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = histogram_summary_kernel},
    {.signature = "MergeSummary(inputs: N * string) -> (summary: string); N: int",
     .shape = merge_summary_shape,
     .gradient = no_gradient,
     .kernel = merge_summary_kernel},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
