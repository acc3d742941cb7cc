// Variables, and the ops that only look at them. Plans do the reading, so a variable has no kernel.

#include "ops/common.h"

namespace flowstone {
namespace {

void report_initialized(KernelContext& k) {
  k.set_output(0, Tensor::scalar(static_cast<bool>(k.input(0))));
}

void read_shape(ShapeContext& c) {
  require(c.dtype(0) == DType::kInvalid || c.dtype(0) == c.attr("dtype").as_dtype(),
          "the variable is {}, but is read as {}", c.dtype(0), c.attr("dtype").as_dtype());
  c.set_output(0, c.input(0));
}

const OpDef kOps[] = {
    {.signature = "VariableV2() -> (ref: Ref(dtype)); shape: shape; dtype: type; container: string "
                  "= ''; shared_name: string = ''",
     .shape = [](ShapeContext& c) { c.set_output(0, c.attr("shape").as_shape()); },
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "Variable() -> (ref: Ref(dtype)); shape: shape; dtype: type; container: string "
                  "= ''; shared_name: string = ''",
     .shape = [](ShapeContext& c) { c.set_output(0, c.attr("shape").as_shape()); },
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "VarHandleOp() -> (resource: resource); container: string = ''; shared_name: "
                  "string = ''; dtype: type; shape: shape",
     .shape =
         [](ShapeContext& c) {
           c.set_output(0, {});
           c.set_held(0, c.attr("dtype").as_dtype(), c.attr("shape").as_shape());
         },
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "ReadVariableOp(resource: Var) -> (value: dtype); dtype: type",
     .shape = read_shape,
     .gradient = pass_gradient,
     .kernel = [](KernelContext& k) { k.set_output(0, k.input(0)); },
     .is_identity = always,
     .runs_on_device = true},
    {.signature = "VariableShape(input: Var) -> (output: out_type); out_type: index = int32",
     .shape = [](ShapeContext& c) { c.set_output(0, {c.input(0).rank()}); },
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           k.set_output(
               0, Tensor::of_ints(k.output_dtype(), k.output_shape(), k.input(0).shape().dims()));
         },
     .runs_on_device = true},
    {.signature = "IsVariableInitialized(ref: Ref(dtype)) -> (is_initialized: bool); dtype: type",
     .shape = scalar_outputs,
     .kernel = report_initialized,
     .runs_on_device = true,
     .allows_uninitialized = true},
    {.signature = "VarIsInitializedOp(resource: Var) -> (is_initialized: bool)",
     .shape = scalar_outputs,
     .kernel = report_initialized,
     .runs_on_device = true,
     .allows_uninitialized = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
