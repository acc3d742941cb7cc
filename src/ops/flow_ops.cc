// The ops of branches and loops. Plans turn them into guards and jumps, and backpropagation treats
// them itself, so they have neither kernels nor gradients here.

#include "ops/common.h"

namespace flowstone {
namespace {

void switch_shape(ShapeContext& c) {
  c.with_rank(1, 0);
  c.set_output(0, c.input(0));
  c.set_output(1, c.input(0));
}

void merge_shape(ShapeContext& c) {
  require(c.num_inputs() > 0, "a merge needs an input");
  Shape shape = c.input(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = relax(shape, c.input(i));
  c.set_output(0, shape);
  c.set_output(1, {});
}

// A loop variable's shape may change from one iteration to the next.
void enter_shape(ShapeContext& c) {
  if (c.attr("is_constant").as_bool()) c.set_output(0, c.input(0));
}

// The truth of an If's or a While's condition.
void to_bool(KernelContext& k) {
  const Tensor& x = k.input(0);
  bool truth = x.size() > 0;
  if (x.rank() == 0) {
    truth = x.dtype() == DType::kString ? !x.data<std::string>()->empty() : x.double_at(0) != 0;
  }
  k.set_output(0, Tensor::scalar(truth));
}

const OpDef kOps[] = {
    {.signature = "Switch(data: T, pred: bool) -> (output_false: T, output_true: T); T: type",
     .shape = switch_shape,
     .runs_on_device = true},
    {.signature = "RefSwitch(data: Ref(T), pred: bool) -> (output_false: Ref(T), output_true: "
                  "Ref(T)); T: type",
     .shape = switch_shape,
     .runs_on_device = true},
    {.signature = "Merge(inputs: N * T) -> (output: T, value_index: int32); T: type; N: int",
     .shape = merge_shape,
     .runs_on_device = true},
    {.signature =
         "RefMerge(inputs: Ref(N * T)) -> (output: Ref(T), value_index: int32); T: type; N: int",
     .shape = merge_shape,
     .runs_on_device = true},
    {.signature = "Enter(data: T) -> (output: T); T: type; frame_name: string; is_constant: bool = "
                  "false; parallel_iterations: int = 10",
     .shape = enter_shape,
     .runs_on_device = true},
    {.signature = "RefEnter(data: Ref(T)) -> (output: Ref(T)); T: type; frame_name: string; "
                  "is_constant: bool = false; parallel_iterations: int = 10",
     .shape = enter_shape,
     .runs_on_device = true},
    {.signature = "Exit(data: T) -> (output: T); T: type",
     .shape = shape_of_input,
     .runs_on_device = true},
    {.signature = "RefExit(data: Ref(T)) -> (output: Ref(T)); T: type",
     .shape = shape_of_input,
     .runs_on_device = true},
    {.signature = "NextIteration(data: T) -> (output: T); T: type",
     .shape = shape_of_input,
     .runs_on_device = true},
    {.signature = "RefNextIteration(data: Ref(T)) -> (output: Ref(T)); T: type",
     .shape = shape_of_input,
     .runs_on_device = true},
    {.signature = "LoopCond(input: bool) -> (output: bool)",
     .shape = [](ShapeContext& c) { c.set_output(0, c.with_rank(0, 0)); },
     .gradient = no_gradient,
     .runs_on_device = true},
    {.signature = "ToBool(input: T) -> (output: bool); T: {real, bool, string}",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel = to_bool,
     .runs_on_device = true},
    {.signature = "ControlTrigger() -> ()", .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
