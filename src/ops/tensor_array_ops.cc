// The ops of tf.TensorArray. Their float "flow" only orders them. Its gradient does the same for
// the ops on the array of gradients.

#include <algorithm>

#include "core/thread_pool.h"
#include "ops/tensor_array.h"
#include "ops/views.h"

namespace flowstone {
namespace {

constexpr int64_t kElementsPerThread = 1 << 15;

TensorArray& array_of(KernelContext& k) {
  auto* array = k.input(0).size() > 0 ? dynamic_cast<TensorArray*>(k.input(0).data<Handle>()->get())
                                      : nullptr;
  require(array != nullptr, "the handle is not that of a TensorArray");
  require(!array->is_closed(), "the TensorArray has already been closed");
  return *array;
}

TensorArray& array_of(KernelContext& k, DType dtype) {
  TensorArray& array = array_of(k);
  array.require_dtype(dtype);
  return array;
}

void pass_flow(KernelContext& k) { k.set_output(k.num_outputs() - 1, k.input(k.num_inputs() - 1)); }

void make_rule(ShapeContext& c) {
  c.with_rank(0, 0);
  c.set_output(0, {2});
  c.set_output(1, {});
  c.set_held(0, DType::kInvalid, c.attr("element_shape").as_shape());
}

void make_kernel(KernelContext& k) {
  *k.allocate(0).data<Handle>() = std::make_shared<TensorArray>(k.node(), k.input(0).int_at(0));
  k.set_output(1, Tensor::scalar(0.0F));
}

void gradients_rule(ShapeContext& c) {
  c.set_output(0, {2});
  c.set_output(1, c.with_rank(1, 0));
}

void gradients_kernel(KernelContext& k) {
  *k.allocate(0).data<Handle>() = array_of(k).gradients(k.attr("source").as_string());
  pass_flow(k);
}

// The handle and the flow of the array for this differentiation, once `flow` exists. It waits for
// the incoming gradient too, because in TensorFlow an array stops growing at this point.
std::vector<Term> gradient_array(GradientContext& g, Term flow) {
  const std::string& scope = g.site().scope;
  const std::string source = scope.substr(0, scope.rfind(g.forward().name + "_grad/"));
  Builder waiting(g.graph(), g.site());
  waiting.site().control_inputs.push_back(g.op("Identity", {g.grad()}).node);
  Node& array = waiting.node("TensorArrayGradV3", {g.input(0), flow}, {{"source", source}});
  return {g.term({&array, 0}), g.term({&array, 1})};
}

// For Read, Gather and Concat. `inputs` lie between the handle and the flow.
void write_gradient_with(GradientContext& g, std::string_view type, std::vector<Term> inputs) {
  const int flow = g.num_inputs() - 1;
  const std::vector<Term> array = gradient_array(g, g.input(flow));
  inputs.insert(inputs.begin(), array[0]);
  inputs.push_back(array[1]);
  g.set(flow, g.op(type, inputs));
}

// For Write, Scatter and Split. It waits for the write, which tells the shape of a zero gradient.
void read_gradient_with(GradientContext& g, int value, std::string_view type,
                        std::vector<Term> inputs, Attrs attrs = {}) {
  g.set(3, g.grad());
  if (!g.needs(value)) return;
  inputs.insert(inputs.begin(), gradient_array(g, g.output())[0]);
  inputs.push_back(g.grad());
  attrs.push_back({"dtype", g.forward().inputs[value].dtype()});
  g.set(value, g.op(type, inputs, std::move(attrs)));
}

void write_rule(ShapeContext& c) {
  c.with_rank(1, 0);
  c.set_output(0, c.with_rank(3, 0));
}

void write_kernel(KernelContext& k) {
  array_of(k, k.input(2).dtype()).write(k, k.input(1).int_at(0), k.input(2));
  pass_flow(k);
}

void read_rule(ShapeContext& c) {
  c.with_rank(1, 0);
  c.with_rank(2, 0);
  c.set_output(0, c.held_shape(0));
}

void require_fit(const Shape& element, const Shape& expected) {
  require(expected.covers(element), "an element has shape {}, where {} is needed", element,
          expected);
}

Tensor read_like(KernelContext& k, TensorArray& array, int64_t index, const Shape& expected) {
  Tensor value = within_reach(k, array.read(k, index, expected));
  require_fit(value.shape(), expected);
  return value;
}

void read_kernel(KernelContext& k) {
  Tensor value = array_of(k, k.output_dtype()).read(k, k.input(1).int_at(0), Shape::unknown());
  require_fit(value.shape(), k.output_shape());
  k.set_output(0, std::move(value));
}

void scatter_rule(ShapeContext& c) {
  const int64_t count = c.with_rank(1, 1)[0];
  const int64_t rows = c.with_rank_at_least(2, 1).dim(0);
  require(count == kUnknown || rows == kUnknown || count == rows,
          "there are {} indices for {} rows", count, rows);
  c.set_output(0, c.with_rank(3, 0));
}

void scatter_kernel(KernelContext& k) {
  const Tensor& rows = k.input(2);
  TensorArray& array = array_of(k, rows.dtype());
  const Shape row_shape = rows.shape().slice(1);
  array.require_shape(row_shape);
  const Tensor indices = k.input(1).on_host();
  for (int64_t i = 0; i < rows.dim(0); ++i) {
    array.write(k, indices.int_at(i), rows.rows(i, i + 1).reshaped(row_shape));
  }
  pass_flow(k);
}

// Plans fill in the number of rows. Graphs leave it open as TensorFlow does, or a loop that starts
// from the result would insist on it.
void gather_rule(ShapeContext& c) {
  c.with_rank(1, 1);
  c.with_rank(2, 0);
  c.set_output(0, Shape{kUnknown} + merge(c.held_shape(0), c.attr("element_shape").as_shape()));
}

// With no elements to go by, the shape must have been declared.
void set_empty_output(KernelContext& k, const Shape& row_shape) {
  if (!row_shape.is_known()) {
    fail(Code::kUnimplemented,
         "there are no elements, and their shape {} is not fully known; give the TensorArray an "
         "element_shape",
         row_shape);
  }
  k.allocate(0, Shape{0} + row_shape);
}

void copy_to_rows(KernelContext& k, const Tensor& part, const Tensor& whole, int64_t first,
                  int64_t count) {
  const Tensor rows = whole.rows(first, first + count);
  k.backend().copy(View(part.reshaped(rows.shape())), View(rows));
}

void gather_kernel(KernelContext& k) {
  TensorArray& array = array_of(k, k.output_dtype());
  const Tensor indices = k.input(1).on_host();
  Shape row_shape = merge(k.attr("element_shape").as_shape(), array.element_shape());
  if (indices.size() == 0) set_empty_output(k, row_shape);
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < indices.size(); ++i)
    row_shape = rows.emplace_back(read_like(k, array, indices.int_at(i), row_shape)).shape();
  if (!rows.empty()) {
    const Tensor& whole = k.allocate(0, indices.shape() + row_shape);
    // A device's queue should be the same in every run, so one thread fills it.
    const int64_t grain = whole.device() != nullptr
                              ? indices.size()
                              : kElementsPerThread / std::max<int64_t>(row_shape.size(), 1);
    parallel_ranges(indices.size(), grain + 1, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) copy_to_rows(k, rows[i], whole, i, 1);
    });
  }
  require_fit(row_shape, k.output_shape().slice(1));
}

void split_rule(ShapeContext& c) {
  c.with_rank_at_least(1, 1);
  c.with_rank(2, 1);
  c.set_output(0, c.with_rank(3, 0));
}

void split_kernel(KernelContext& k) {
  const Tensor& rows = k.input(1);
  const Dims lengths = k.input(2).to_ints();
  TensorArray& array = array_of(k, rows.dtype());
  array.make_room(std::ssize(lengths));
  require(array.size() == std::ssize(lengths), "there are {} lengths for a TensorArray of size {}",
          lengths.size(), array.size());
  int64_t first = 0;
  for (int64_t i = 0; i < array.size(); ++i) {
    require(lengths[i] >= 0 && lengths[i] <= rows.dim(0) - first, "cannot split {} rows into {}",
            rows.dim(0), lengths);
    array.write(k, i, rows.rows(first, first + lengths[i]));
    first += lengths[i];
  }
  require(first == rows.dim(0), "cannot split {} rows into {}", rows.dim(0), lengths);
  pass_flow(k);
}

void concat_rule(ShapeContext& c) {
  c.with_rank(1, 0);
  c.set_output(0, Shape{kUnknown} + c.attr("element_shape_except0").as_shape());
  c.set_output(1, {kUnknown});
}

void concat_kernel(KernelContext& k) {
  TensorArray& array = array_of(k, k.output_dtype());
  Shape part_shape = k.output_shape();
  std::vector<Tensor> parts;
  Dims lengths;
  int64_t total = 0;
  for (int64_t i = 0; i < array.size(); ++i) {
    const Tensor& part = parts.emplace_back(read_like(k, array, i, part_shape));
    require(part.rank() > 0, "scalars cannot be concatenated; stack() joins them");
    part_shape = Shape{kUnknown} + part.shape().slice(1);
    lengths.push_back(part.dim(0));
    total = add_dims(total, part.dim(0));
  }
  k.set_output(1, Tensor::of_ints(DType::kInt64, {array.size()}, lengths));
  if (parts.empty()) {
    set_empty_output(k, part_shape.slice(1));
    return;
  }
  part_shape[0] = total;
  const Tensor& whole = k.allocate(0, part_shape);
  int64_t first = 0;
  for (const Tensor& part : parts) {
    copy_to_rows(k, part, whole, first, part.dim(0));
    first += part.dim(0);
  }
}

Shape row_shape_of(const GradientContext& g, int input) {
  return g.forward().inputs[input].shape().slice(1);
}

const OpDef kOps[] = {
    {.signature = "TensorArrayV3(size: int32) -> (handle: resource, flow: float32); dtype: type; "
                  "element_shape: shape = ?; dynamic_size: bool = false; clear_after_read: bool = "
                  "true; identical_element_shapes: bool = false; tensor_array_name: string = ''",
     .shape = make_rule,
     .gradient = no_gradient,
     .kernel = make_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayGradV3(handle: resource, flow_in: float32) -> (grad_handle: "
                  "resource, flow_out: float32); source: string",
     .shape = gradients_rule,
     .gradient = no_gradient,
     .kernel = gradients_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32) "
                  "-> (flow_out: float32); T: type",
     .shape = write_rule,
     .gradient =
         [](GradientContext& g) { read_gradient_with(g, 2, "TensorArrayReadV3", {g.input(1)}); },
     .kernel = write_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> (value: "
                  "dtype); dtype: type",
     .shape = read_rule,
     .gradient =
         [](GradientContext& g) {
           write_gradient_with(g, "TensorArrayWriteV3", {g.input(1), g.grad()});
         },
     .kernel = read_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: "
                  "float32) -> (flow_out: float32); T: type",
     .shape = scatter_rule,
     .gradient =
         [](GradientContext& g) {
           read_gradient_with(g, 2, "TensorArrayGatherV3", {g.input(1)},
                              {{"element_shape", row_shape_of(g, 2)}});
         },
     .kernel = scatter_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32) -> "
                  "(value: dtype); dtype: type; element_shape: shape = ?",
     .shape = gather_rule,
     .gradient =
         [](GradientContext& g) {
           write_gradient_with(g, "TensorArrayScatterV3", {g.input(1), g.grad()});
         },
     .kernel = gather_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: "
                  "float32) -> (flow_out: float32); T: type",
     .shape = split_rule,
     .gradient =
         [](GradientContext& g) {
           read_gradient_with(g, 1, "TensorArrayConcatV3", {},
                              {{"element_shape_except0", row_shape_of(g, 1)}});
         },
     .kernel = split_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayConcatV3(handle: resource, flow_in: float32) -> (value: dtype, "
                  "lengths: int64); dtype: type; element_shape_except0: shape = ?",
     .shape = concat_rule,
     .gradient =
         [](GradientContext& g) {
           write_gradient_with(g, "TensorArraySplitV3", {g.grad(), g.output(1)});
         },
     .kernel = concat_kernel,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArraySizeV3(handle: resource, flow_in: float32) -> (size: int32)",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, Tensor::of_ints(DType::kInt32, {}, Dims{array_of(k).size()}));
         },
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TensorArrayCloseV3(handle: resource) -> ()",
     .kernel = [](KernelContext& k) { array_of(k).close(); },
     .effect = Effect::kStateful,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
