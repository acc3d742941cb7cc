// TensorFlow 2's lists of tensors. A list is a value: an op that changes one gives a new list.

#include "ops/tensor_list.h"

#include <algorithm>
#include <mutex>

#include "graph/call_kernel.h"
#include "ops/container_limit.h"
#include "ops/views.h"

namespace flowstone {
namespace {

// Lists that derive from each other share one log of writes, and each sees those up to its own. So
// a write to the newest list, as loops make, copies nothing.
struct Log {
  struct Write {
    int64_t time;
    Tensor value;
  };
  using Positions = std::vector<std::vector<Write>>;

  // A loop can put lists in lists to any depth, so the outermost frees them one after another.
  ~Log() {
    thread_local std::vector<Positions>* waiting = nullptr;
    if (waiting != nullptr) {
      waiting->push_back(std::move(positions));
      return;
    }
    std::vector<Positions> inner;
    waiting = &inner;
    positions.clear();
    while (!inner.empty()) {
      const Positions last = std::move(inner.back());
      inner.pop_back();
    }
    waiting = nullptr;
  }

  std::mutex mutex;
  Positions positions;
  int64_t time = 0;
};

struct List : Resource {
  DType dtype = DType::kInvalid;
  Shape element = Shape::unknown();
  int64_t size = 0;
  int64_t capacity = -1;  // negative: no limit
  int64_t time = 0;
  std::shared_ptr<Log> log = std::make_shared<Log>();

  // Without a value if the element was never set.
  Tensor at(int64_t index) const {
    require(index >= 0 && index < size, "a list of {} elements has no element {}", size, index);
    const std::lock_guard lock(log->mutex);
    return visible(index);
  }

  void set(int64_t index, const Tensor& value) {
    require(index >= 0 && index < size, "a list of {} elements has no element {}", size, index);
    require(!value || (value.dtype() == dtype && element.is_compatible_with(value.shape())),
            "the list holds {} {}, but is given {} {}", dtype, element, value.dtype(),
            value.shape());
    const std::shared_ptr<Log> old = log;
    const std::lock_guard lock(old->mutex);
    // Starting afresh now and then frees overwritten values.
    if (time != log->time || time > 2 * size + 8) {
      auto fresh = std::make_shared<Log>();
      for (int64_t i = 0; i < size; ++i) fresh->positions.push_back({{0, visible(i)}});
      log = std::move(fresh);
    }
    if (index >= std::ssize(log->positions)) log->positions.resize(index + 1);
    time = ++log->time;
    log->positions[index].push_back({time, value.retained()});
  }

  void resize(int64_t new_size) {
    require(new_size >= 0, "a list cannot have {} elements", new_size);
    require(capacity < 0 || new_size <= capacity, "the list is full at {} elements", capacity);
    check_container_size(new_size);
    const int64_t old_size = std::exchange(size, new_size);
    // Elements that were cut off earlier must not come back.
    for (int64_t i = old_size; i < new_size && i < written_size(); ++i) set(i, Tensor());
  }

 private:
  int64_t written_size() const {
    const std::lock_guard lock(log->mutex);
    return std::ssize(log->positions);
  }

  Tensor visible(int64_t index) const {
    if (index >= std::ssize(log->positions)) return {};
    const auto& writes = log->positions[index];
    const auto found = std::find_if(writes.rbegin(), writes.rend(),
                                    [&](const Log::Write& write) { return write.time <= time; });
    return found == writes.rend() ? Tensor() : found->value;
  }
};

// A scalar -1 is an unknown shape.
Shape shape_in(const Tensor& sizes) {
  const Dims dims = sizes.to_ints();
  require(sizes.rank() == 1 || (sizes.rank() == 0 && dims[0] == kUnknown),
          "an element shape must be a vector or -1");
  for (const int64_t dim : dims) require(dim >= kUnknown, "a shape cannot have the size {}", dim);
  return sizes.rank() == 0 ? Shape::unknown() : Shape(dims);
}

int64_t scalar_in(KernelContext& k, int i) {
  require(k.input(i).size() == 1, "input {} must be a scalar", i);
  return k.input(i).int_at(0);
}

List list_in(KernelContext& k, int i = 0) {
  const Tensor& handle = k.input(i);
  const auto* list =
      handle.size() == 1 ? dynamic_cast<const List*>(handle.data<Handle>()->get()) : nullptr;
  require(list != nullptr, "the input is not a list");
  const Attr* dtype = find_attr(k.node().attrs, "element_dtype");
  require(dtype == nullptr || dtype->as_dtype() == list->dtype,
          "the list holds {}, which is not the op's element_dtype", list->dtype);
  return *list;
}

List new_list(KernelContext& k, int shape_input, int64_t size) {
  List list;
  list.dtype = k.attr("element_dtype").as_dtype();
  list.element = shape_in(k.input(shape_input));
  list.resize(size);
  return list;
}

void give(KernelContext& k, const List& list) {
  *k.allocate(0, {}).data<Handle>() = std::make_shared<List>(list);
}

// Of the zeros that stand for elements never set.
Shape unset_shape(const List& list, const Shape& hint) {
  Shape shape = merge(list.element, hint);
  for (int64_t i = 0; i < list.size && !shape.is_known(); ++i) {
    if (const Tensor value = list.at(i)) shape = merge(shape, value.shape());
  }
  require(shape.is_known(), "the shape of the list's elements is not fully known: {}", shape);
  return shape;
}

Tensor element_at(KernelContext& k, const List& list, int64_t index, const Tensor& hint) {
  Tensor value = list.at(index);
  if (!value) return zeros(k, list.dtype, unset_shape(list, shape_in(hint)));
  require(value.shape().is_compatible_with(shape_in(hint)), "the element has shape {}, not {}",
          value.shape(), shape_in(hint));
  return value;
}

void stack(KernelContext& k, const List& list, const Dims& indices, const Tensor& hint) {
  Shape shape = merge(list.element, shape_in(hint));
  std::vector<Tensor> values;
  for (const int64_t index : indices) {
    if (values.emplace_back(list.at(index))) shape = merge(shape, values.back().shape());
  }
  shape = unset_shape(list, shape);
  Tensor stacked = zeros(k, list.dtype, Shape{std::ssize(values)} + shape);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i]) insert(k, within_reach(k, values[i]), stacked.rows(i, i + 1));
  }
  k.set_output(0, std::move(stacked));
}

Dims first_indices(int64_t count) {
  Dims indices;
  for (int64_t i = 0; i < count; ++i) indices.push_back(i);
  return indices;
}

void stack_all(KernelContext& k) {
  const List list = list_in(k);
  const int64_t wanted = k.attr("num_elements").as_int();
  require(wanted < 0 || wanted == list.size, "the list has {} elements, not {}", list.size, wanted);
  stack(k, list, first_indices(list.size), k.input(1));
}

void scatter(KernelContext& k, List list, const Tensor& tensor, const Dims& indices) {
  require(tensor.rank() > 0 && tensor.dim(0) == std::ssize(indices),
          "a tensor of shape {} does not have {} rows", tensor.shape(), indices.size());
  const Tensor kept = tensor.retained();
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] >= list.size) list.resize(indices[i] + 1);
    list.set(indices[i], kept.rows(i, i + 1).reshaped(kept.shape().slice(1)));
  }
  give(k, list);
}

void set_item(KernelContext& k) {
  List list = list_in(k);
  const int64_t index = scalar_in(k, 1);
  if (index >= list.size && k.attr("resize_if_index_out_of_bounds").as_bool()) {
    list.resize(index + 1);
  }
  list.set(index, k.input(2));
  give(k, list);
}

void push_back(KernelContext& k) {
  List list = list_in(k);
  list.resize(list.size + 1);
  list.set(list.size - 1, k.input(1));
  give(k, list);
}

void pop_back(KernelContext& k) {
  List list = list_in(k);
  require(list.size > 0, "the list is empty");
  k.set_output(1, element_at(k, list, list.size - 1, k.input(1)));
  list.resize(list.size - 1);
  give(k, list);
}

void element_shape(KernelContext& k) {
  const Shape shape = list_in(k).element;
  k.set_output(0, shape.has_rank() ? Tensor::of_ints(k.output_dtype(), {shape.rank()}, shape.dims())
                                   : Tensor::scalar(k.output_dtype(), -1));
}

// An element is as the op's last input says, if that is known.
Shape declared_element(const ShapeContext& c) {
  const Tensor* sizes = c.value(c.num_inputs() - 1);
  return sizes == nullptr ? Shape::unknown() : shape_in(*sizes);
}

void item_shape(ShapeContext& c) {
  if (c.num_outputs() > 1) c.set_output(0, {});
  c.set_output(c.num_outputs() - 1, declared_element(c));
}

void stacked_shape(ShapeContext& c) { c.set_output(0, Shape{kUnknown} + declared_element(c)); }

// The gradient of a list is a list of the same length, in which unset elements are zeros.

Term read_like(GradientContext& g, std::string_view type, std::vector<Term> inputs, Term shape) {
  inputs.push_back(shape);
  return g.op(type, inputs, g.attrs({"element_dtype"}));
}

Term with_input_length(GradientContext& g, Term list) {
  return g.op("TensorListResize", {list, g.op("TensorListLength", {g.input(0)})});
}

void from_tensor_gradient(GradientContext& g) {
  const Term row = g.op("Slice", {shape_of(g.input(0)), g.ints({1}), g.ints({-1})});
  g.set(0, read_like(g, "TensorListStack", {g.grad()}, row));
}

void stack_gradient(GradientContext& g) {
  g.set(0, g.op("TensorListFromTensor", {g.grad(), g.integer(kUnknown)}));
}

void get_item_gradient(GradientContext& g) {
  g.set(0, g.op("TensorListSetItem", {zeros_like(g.input(0)), g.input(1), g.grad()}));
}

void set_item_gradient(GradientContext& g) {
  const Term item = g.input(2);
  g.set(2, read_like(g, "TensorListGetItem", {g.grad(), g.input(1)}, shape_of(item)));
  if (!g.needs(0)) return;
  const Term rest = g.op("TensorListSetItem", {g.grad(), g.input(1), zeros_like(item)});
  g.set(0, g.attr("resize_if_index_out_of_bounds").as_bool() ? with_input_length(g, rest) : rest);
}

void push_back_gradient(GradientContext& g) {
  const Term rest = read_like(g, "TensorListPopBack", {g.grad()}, shape_of(g.input(1)));
  g.set(0, rest);
  g.set(1, g.term({rest.node, 1}));
}

// Stateful, so that no plan keeps a list, and with it a log of later writes, as a constant.
constexpr OpDef maker(std::string_view signature, void (*kernel)(KernelContext&),
                      void (*gradient)(GradientContext&) = nullptr) {
  return {.signature = signature,
          .shape = scalar_outputs,
          .gradient = gradient,
          .kernel = kernel,
          .effect = Effect::kStateful,
          .runs_on_device = true};
}

const OpDef kOps[] = {
    maker("EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: "
          "variant); element_dtype: type; shape_type: index",
          [](KernelContext& k) {
            List list = new_list(k, 0, 0);
            list.capacity = scalar_in(k, 1);
            give(k, list);
          }),
    maker("TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant); "
          "element_dtype: type; shape_type: index",
          [](KernelContext& k) { give(k, new_list(k, 0, scalar_in(k, 1))); }),
    maker(
        "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> "
        "(output_handle: variant); element_dtype: type; shape_type: index",
        [](KernelContext& k) {
          check_rows(k.input(0).shape());
          scatter(k, new_list(k, 1, 0), k.input(0), first_indices(k.input(0).dim(0)));
        },
        from_tensor_gradient),
    maker(
        "TensorListScatter(tensor: element_dtype, indices: int32, element_shape: shape_type) -> "
        "(output_handle: variant); element_dtype: type; shape_type: index",
        [](KernelContext& k) { scatter(k, new_list(k, 2, 0), k.input(0), k.input(1).to_ints()); }),
    maker(
        "TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type, "
        "num_elements: int32) -> (output_handle: variant); element_dtype: type; shape_type: index",
        [](KernelContext& k) {
          scatter(k, new_list(k, 2, std::max<int64_t>(scalar_in(k, 3), 0)), k.input(0),
                  k.input(1).to_ints());
        }),
    {.signature = "TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype, "
                  "indices: int32) -> (output_handle: variant); element_dtype: type",
     .shape = scalar_outputs,
     .kernel = [](KernelContext& k) { scatter(k, list_in(k), k.input(1), k.input(2).to_ints()); },
     .runs_on_device = true},
    {.signature = "TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
                  "(output_handle: variant); element_dtype: type; resize_if_index_out_of_bounds: "
                  "bool = false",
     .shape = scalar_outputs,
     .gradient = set_item_gradient,
     .kernel = set_item,
     .runs_on_device = true},
    {.signature = "TensorListPushBack(input_handle: variant, tensor: element_dtype) -> "
                  "(output_handle: variant); element_dtype: type",
     .shape = scalar_outputs,
     .gradient = push_back_gradient,
     .kernel = push_back,
     .runs_on_device = true},
    {.signature =
         "TensorListResize(input_handle: variant, size: int32) -> (output_handle: variant)",
     .shape = scalar_outputs,
     .gradient = [](GradientContext& g) { g.set(0, with_input_length(g, g.grad())); },
     .kernel =
         [](KernelContext& k) {
           List list = list_in(k);
           list.resize(scalar_in(k, 1));
           give(k, list);
         },
     .runs_on_device = true},
    {.signature = "TensorListPopBack(input_handle: variant, element_shape: int32) -> "
                  "(output_handle: variant, tensor: element_dtype); element_dtype: type",
     .shape = item_shape,
     .gradient =
         [](GradientContext& g) {
           g.set(0, g.op("TensorListPushBack", {g.grad(0), g.grad(1)}));
         },
     .kernel = pop_back,
     .runs_on_device = true},
    {.signature = "TensorListGetItem(input_handle: variant, index: int32, element_shape: int32) -> "
                  "(item: element_dtype); element_dtype: type",
     .shape = item_shape,
     .gradient = get_item_gradient,
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, element_at(k, list_in(k), scalar_in(k, 1), k.input(2)));
         },
     .runs_on_device = true},
    {.signature = "TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: "
                  "element_dtype); element_dtype: type; num_elements: int = -1",
     .shape = stacked_shape,
     .gradient = stack_gradient,
     .kernel = stack_all,
     .runs_on_device = true},
    {.signature = "TensorListGather(input_handle: variant, indices: int32, element_shape: int32) "
                  "-> (values: element_dtype); element_dtype: type",
     .shape = stacked_shape,
     .kernel = [](KernelContext& k) { stack(k, list_in(k), k.input(1).to_ints(), k.input(2)); },
     .runs_on_device = true},
    {.signature = "TensorListLength(input_handle: variant) -> (length: int32)",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, Tensor::scalar(static_cast<int32_t>(list_in(k).size)));
         },
     .runs_on_device = true},
    {.signature = "TensorListElementShape(input_handle: variant) -> (element_shape: shape_type); "
                  "shape_type: index",
     .gradient = no_gradient,
     .kernel = element_shape,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace

void zeros_like_list(KernelContext& k) {
  List list = list_in(k);
  list.log = std::make_shared<Log>();
  list.time = 0;
  give(k, list);
}

void add_lists(KernelContext& k) {
  List sum = list_in(k);
  for (int input = 1; input < k.num_inputs(); ++input) {
    const List term = list_in(k, input);
    require(term.size == sum.size && term.dtype == sum.dtype && is_floating(sum.dtype),
            "only lists of one length and one floating dtype can be added");
    for (int64_t i = 0; i < sum.size; ++i) {
      const Tensor b = term.at(i);
      if (!b) continue;
      const Tensor a = sum.at(i);
      require(!a || a.shape() == b.shape(), "the lists differ in the shape of element {}", i);
      sum.set(
          i, a ? k.map([](Expr x, Expr y) { return x + y; }, within_reach(k, a), within_reach(k, b))
               : b);
    }
  }
  give(k, sum);
}

}  // namespace flowstone
