#include <algorithm>

#include "graph/call_kernel.h"
#include "ops/queues/handles.h"
#include "ops/random_stream.h"
#include "runtime/queue.h"

namespace flowstone {
namespace {

Queue::Layout layout_of(const Node& node) {
  const std::string& shared_name = node.attr("shared_name").as_string();
  Queue::Layout layout = {.kind = node.type().substr(0, node.type().find("V2")),
                          .name = shared_name.empty() ? node.name : shared_name,
                          .capacity = node.attr("capacity").as_int()};
  const Attr& dtypes = node.attr("component_types");
  const Attr& shapes = node.attr("shapes");
  const bool pads = layout.kind == "PaddingFIFOQueue";
  require(dtypes.size() > 0, "a queue needs at least one component");
  require(shapes.size() == dtypes.size() || (shapes.size() == 0 && !pads),
          "there are {} shapes for {} components", shapes.size(), dtypes.size());
  for (int i = 0; i < dtypes.size(); ++i) layout.dtypes.push_back(dtypes.as_dtype(i));
  for (int i = 0; i < shapes.size(); ++i) {
    const Shape& shape = layout.shapes.emplace_back(shapes.as_shape(i));
    require(pads ? shape.has_rank() : shape.is_known(), "too little is known of the shape {}",
            shape);
  }
  if (const Attr* minimum = find_attr(node.attrs, "min_after_dequeue")) {
    layout.min_after_dequeue = minimum->as_int();
    require(minimum->as_int() >= 0 && (layout.capacity < 0 || minimum->as_int() < layout.capacity),
            "min_after_dequeue is {}, but must be at least 0 and less than the capacity, {}",
            minimum->as_int(), layout.capacity);
  }
  return layout;
}

std::function<std::uint32_t()> random_words_of(const Node& node) {
  if (find_attr(node.attrs, "seed") == nullptr) return nullptr;
  return [words = WordReader(Generator(&node).reserve(0))]() mutable { return words.word(); };
}

// A node's hold on its queue, which other nodes may share by name.
struct QueueOfNode : Resource {
  explicit QueueOfNode(const Node* node)
      : maker(node), queue(std::make_shared<Queue>(layout_of(*node), random_words_of(*node))) {}

  const Node* maker;
  std::shared_ptr<Queue> queue;
};

void make_queue(KernelContext& k) {
  const auto& state = k.state<QueueOfNode>(&k.node());
  require(state.maker == &k.node() || state.queue->layout() == layout_of(k.node()),
          "the shared queue '{}' exists with another capacity, or other types or shapes",
          state.queue->layout().name);
  k.set_output(0, Tensor::scalar<Handle>(state.queue));
}

Queue& queue_of(const KernelContext& k) { return state_behind<Queue>(k.input(0), "queue"); }

void check_types(const Queue::Layout& layout, int count, FunctionRef<DType(int)> dtype_at) {
  require(count == std::ssize(layout.dtypes), "the queue '{}' has {} components, not {}",
          layout.name, layout.dtypes.size(), count);
  for (int i = 0; i < count; ++i) {
    require(dtype_at(i) == layout.dtypes[i], "component {} of the queue '{}' is {}, not {}", i,
            layout.name, layout.dtypes[i], dtype_at(i));
  }
}

template <bool kIsBatch>
void enqueue(KernelContext& k) {
  Queue& queue = queue_of(k);
  const Queue::Layout& layout = queue.layout();
  check_types(layout, k.num_inputs() - 1, [&](int i) { return k.input(i + 1).dtype(); });
  for (int i = 0; i < std::ssize(layout.dtypes); ++i) {
    const Shape& given = k.input(i + 1).shape();
    require(!kIsBatch || (given.rank() > 0 && given[0] == k.input(1).dim(0)),
            "all components need one first size, but component {} has shape {}", i, given);
    if (layout.shapes.empty()) continue;
    const Shape shape = given.slice(kIsBatch ? 1 : 0);
    require(layout.shapes[i].covers(shape), "component {} of the queue '{}' has shape {}, not {}",
            i, layout.name, layout.shapes[i], shape);
  }
  if (kIsBatch) check_rows(k.input(1).shape());
  queue.enqueue(k, kIsBatch);
}

Queue& source_of(const KernelContext& k) {
  Queue& queue = queue_of(k);
  check_types(queue.layout(), k.num_outputs(), [&](int i) { return k.output_dtype(i); });
  return queue;
}

void dequeue(KernelContext& k) {
  auto elements = source_of(k).dequeue(k, 1, false);
  for (int i = 0; elements && i < k.num_outputs(); ++i) k.set_output(i, elements->front()[i]);
}

// Copies `from` into the corner of `to`, which has the same rank and is at least as large.
void copy_to_corner(const Tensor& from, Tensor to) {
  if (from.size() == 0) return;
  if (from.shape().slice(1) == to.shape().slice(1))
    return copy_elements(from.dtype(), from.data(), to.data(), from.size());
  for (int64_t i = 0; i < from.dim(0); ++i) {
    copy_to_corner(from.rows(i, i + 1).reshaped(from.shape().slice(1)),
                   to.rows(i, i + 1).reshaped(to.shape().slice(1)));
  }
}

Tensor stacked(std::span<const Queue::Element> elements, int part, DType dtype, Shape shape) {
  const bool is_uniform = shape.is_known();
  for (int axis = 0; !is_uniform && axis < shape.rank(); ++axis) {
    shape[axis] = std::max<int64_t>(shape[axis], 0);
    for (const Queue::Element& element : elements)
      shape[axis] = std::max(shape[axis], element[part].dim(axis));
  }
  const Shape whole = Shape{std::ssize(elements)} + shape;
  Tensor batch = is_uniform ? Tensor(dtype, whole) : Tensor::zeros(dtype, whole);
  const int64_t size = shape.size();
  for (int64_t i = 0; size > 0 && i < std::ssize(elements); ++i) {
    if (is_uniform) {
      copy_elements(dtype, elements[i][part].data(), batch.data() + i * size * size_of(dtype),
                    size);
    } else {
      copy_to_corner(elements[i][part], batch.rows(i, i + 1).reshaped(shape));
    }
  }
  return batch;
}

template <bool kAllowFewer>
void dequeue_batch(KernelContext& k) {
  Queue& queue = source_of(k);
  const Queue::Layout& layout = queue.layout();
  const int64_t count = k.input(1).int_at(0);
  require(count >= 0, "cannot dequeue {} elements", count);
  require(!layout.shapes.empty(), "the queue '{}' needs shapes to give batches", layout.name);
  const auto elements = queue.dequeue(k, count, kAllowFewer);
  for (int i = 0; elements && i < k.num_outputs(); ++i)
    k.set_output(i, stacked(*elements, i, layout.dtypes[i], layout.shapes[i]));
}

// The shapes are known where the handle comes straight from its queue.
void set_dequeued_shapes(ShapeContext& c, const Shape& batch) {
  const Attr* shapes = find_attr(c.node().inputs[0].node->attrs, "shapes");
  if (shapes == nullptr || shapes->size() != c.num_outputs()) return;
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, batch + shapes->as_shape(i));
}

template <bool kAllowFewer>
void batch_shapes(ShapeContext& c) {
  c.with_rank(1, 0);
  const int64_t count = kAllowFewer ? kUnknown : c.integer(1).value_or(kUnknown);
  set_dequeued_shapes(c, {std::max(count, kUnknown)});
}

OpDef queue_maker(std::string_view signature) {
  return {.signature = signature,
          .shape = scalar_outputs,
          .kernel = make_queue,
          .effect = Effect::kStateful};
}

template <void (*kKernel)(KernelContext&)>
OpDef transfer(std::string_view signature, void (*shape)(ShapeContext&) = nullptr) {
  return {.signature = signature,
          .shape = shape,
          .gradient = no_gradient,
          .kernel =
              [](KernelContext& k) {
                if (k.attr("timeout_ms").as_int() != -1)
                  fail(Code::kUnimplemented, "use RunOptions.timeout_in_ms, not timeout_ms");
                kKernel(k);
              },
          .effect = Effect::kBarrier,
          .may_wait = true};
}

const OpDef kOps[] = {
    queue_maker("FIFOQueueV2() -> (handle: resource); component_types: list(type); "
                "shapes: list(shape) = []; capacity: int = -1; container: string = ''; "
                "shared_name: string = ''"),
    queue_maker("PaddingFIFOQueueV2() -> (handle: resource); component_types: list(type); "
                "shapes: list(shape) = []; capacity: int = -1; container: string = ''; "
                "shared_name: string = ''"),
    queue_maker("RandomShuffleQueueV2() -> (handle: resource); component_types: list(type); "
                "shapes: list(shape) = []; capacity: int = -1; min_after_dequeue: int = 0; "
                "seed: int = 0; seed2: int = 0; container: string = ''; shared_name: string = ''"),
    transfer<enqueue<false>>("QueueEnqueueV2(handle: resource, components: Tcomponents) -> (); "
                             "Tcomponents: list(type); timeout_ms: int = -1"),
    transfer<enqueue<true>>("QueueEnqueueManyV2(handle: resource, components: Tcomponents) -> (); "
                            "Tcomponents: list(type); timeout_ms: int = -1"),
    transfer<dequeue>("QueueDequeueV2(handle: resource) -> (components: component_types); "
                      "component_types: list(type); timeout_ms: int = -1",
                      [](ShapeContext& c) { set_dequeued_shapes(c, {}); }),
    transfer<dequeue_batch<false>>(
        "QueueDequeueManyV2(handle: resource, n: int32) -> (components: component_types); "
        "component_types: list(type); timeout_ms: int = -1",
        batch_shapes<false>),
    transfer<dequeue_batch<true>>(
        "QueueDequeueUpToV2(handle: resource, n: int32) -> (components: component_types); "
        "component_types: list(type); timeout_ms: int = -1",
        batch_shapes<true>),
    // A barrier, so that it can end a wait in its own run.
    {.signature = "QueueCloseV2(handle: resource) -> (); cancel_pending_enqueues: bool = false",
     .kernel =
         [](KernelContext& k) { queue_of(k).close(k.attr("cancel_pending_enqueues").as_bool()); },
     .effect = Effect::kBarrier},
    {.signature = "QueueIsClosedV2(handle: resource) -> (is_closed: bool)",
     .shape = scalar_outputs,
     .kernel = [](KernelContext& k) { k.set_output(0, Tensor::scalar(queue_of(k).is_closed())); },
     .effect = Effect::kStateful},
    {.signature = "QueueSizeV2(handle: resource) -> (size: int32)",
     .shape = scalar_outputs,
     .gradient = no_gradient,
     .kernel =
         [](KernelContext& k) {
           k.set_output(0, Tensor::scalar(static_cast<int32_t>(queue_of(k).size())));
         },
     .effect = Effect::kStateful},
};
const RegistrationWithOldNames kRegistration(kOps);

}  // namespace
}  // namespace flowstone
