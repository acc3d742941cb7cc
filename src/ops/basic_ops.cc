// Where values come from, and ops that pass them on unchanged.

#include "ops/common.h"

namespace flowstone {
namespace {

void forward_input(KernelContext& k) { k.set_output(0, k.input(0)); }

void constant_shape(ShapeContext& c) {
  const Tensor& value = c.attr("value").as_tensor();
  require(value.dtype() == c.attr("dtype").as_dtype(), "the value is {}, but the dtype is {}",
          value.dtype(), c.attr("dtype").as_dtype());
  c.set_output(0, value.shape());
}

void missing_feed(KernelContext& k) {
  fail(Code::kInvalidArgument,
       "You must feed a value for placeholder tensor '{}' with dtype {} and shape {}",
       k.node().name, k.output_dtype(), k.output_shape());
}

void default_shape(ShapeContext& c) {
  merge(c.input(0), c.attr("shape").as_shape());
  c.set_output(0, c.attr("shape").as_shape());
}

void check_assertion(KernelContext& k) {
  if (*k.input(0).on_host().data<bool>()) return;
  std::string message = "assertion failed:";
  for (int i = 1; i < k.num_inputs(); ++i) {
    message += " [" + k.input(i).summarize(k.attr("summarize").as_int()) + "]";
  }
  throw Error(Code::kInvalidArgument, message);
}

constexpr OpDef identity(std::string_view signature, void (*gradient)(GradientContext&)) {
  return {.signature = signature,
          .shape = shape_of_input,
          .gradient = gradient,
          .kernel = forward_input,
          .is_identity = always,
          .runs_on_device = true,
          .rearranges = true};
}

const OpDef kOps[] = {
    {.signature = "Const() -> (output: dtype); value: tensor; dtype: type",
     .shape = constant_shape,
     .kernel = [](KernelContext& k) { k.set_output(0, k.attr("value").as_tensor()); },
     .runs_on_device = true},
    // Placeholders count as stateful so that nothing takes their values for known.
    {.signature = "Placeholder() -> (output: dtype); dtype: type; shape: shape = ?",
     .shape = [](ShapeContext& c) { c.set_output(0, c.attr("shape").as_shape()); },
     .kernel = missing_feed,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature =
         "PlaceholderWithDefault(input: dtype) -> (output: dtype); dtype: type; shape: shape",
     .shape = default_shape,
     .gradient = pass_gradient,
     .kernel = forward_input,
     .is_identity = [](const ShapeContext& c) { return c.output(0).covers(c.input(0)); },
     .effect = Effect::kStateful,
     .runs_on_device = true},
    identity("Identity(input: T) -> (output: T); T: type", pass_gradient),
    identity("RefIdentity(input: Ref(T)) -> (output: Ref(T)); T: type", pass_gradient),
    identity("Snapshot(input: T) -> (output: T); T: type", pass_gradient),
    identity("StopGradient(input: T) -> (output: T); T: type", no_gradient),
    identity("PreventGradient(input: T) -> (output: T); T: type; message: string = ''",
             [](GradientContext& g) {
               fail(Code::kNotFound, "this gradient is disabled: {}",
                    g.attr("message").as_string());
             }),
    {.signature = "IdentityN(input: T) -> (output: T); T: list(type)",
     .shape =
         [](ShapeContext& c) {
           for (int i = 0; i < c.num_inputs(); ++i) c.set_output(i, c.input(i));
         },
     .gradient =
         [](GradientContext& g) {
           for (int i = 0; i < g.num_inputs(); ++i) g.set(i, g.incoming(i));
         },
     .kernel =
         [](KernelContext& k) {
           for (int i = 0; i < k.num_inputs(); ++i) k.set_output(i, k.input(i));
         },
     .runs_on_device = true},
    {.signature = "NoOp() -> ()", .runs_on_device = true},
    {.signature = "Assert(condition: bool, data: T) -> (); T: list(type); summarize: int = 3",
     .shape =
         [](ShapeContext& c) {
           require(!c.input(0).is_known() || c.input(0).size() == 1,
                   "the condition must be a scalar");
         },
     .kernel = check_assertion,
     .effect = Effect::kStateful,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
