// Python's x[a:b:c, i, ..., None], to read, to differentiate and to assign to.

#include <algorithm>

#include "ops/views.h"

namespace flowstone {
namespace {

// The positions that a slice takes from one axis.
struct Range {
  int64_t start;
  int64_t count;  // may be kUnknown
  int64_t step;
};

struct Selection {
  SmallVector<Range, 6> ranges;  // one for each axis of the input
  Shape shape;                   // with new axes, without indexed ones
};

// The items between the brackets. While a graph is built, `begin` and `end` may be null.
class Subscript {
 public:
  Subscript(const Node& node, const Tensor* begin, const Tensor* end, const Tensor& strides)
      : begin_(begin),
        end_(end),
        strides_(strides),
        open_begin_(node.attr("begin_mask").as_int()),
        open_end_(node.attr("end_mask").as_int()),
        ellipsis_(node.attr("ellipsis_mask").as_int()),
        new_axis_(node.attr("new_axis_mask").as_int()),
        index_(node.attr("shrink_axis_mask").as_int()) {}

  Selection select(const Shape& input) const {
    const int64_t items = strides_.size();
    int64_t named = 0;
    int64_t ellipses = 0;
    for (int64_t i = 0; i < items; ++i) {
      ellipses += has(ellipsis_, i) ? 1 : 0;
      named += has(ellipsis_ | new_axis_, i) ? 0 : 1;
    }
    require(ellipses <= 1, "a slice may have only one ellipsis");
    require(named <= input.rank(), "{} indices are too many for shape {}", named, input);

    Selection selection;
    const auto next_axis = [&] { return static_cast<int>(selection.ranges.size()); };
    const auto keep = [&](int64_t axes) {
      for (; axes > 0; --axes) {
        selection.shape.dims().push_back(input[next_axis()]);
        selection.ranges.push_back({0, input[next_axis()], 1});
      }
    };
    for (int64_t i = 0; i < items; ++i) {
      if (has(ellipsis_, i)) {
        keep(input.rank() - named);
      } else if (has(new_axis_, i)) {
        selection.shape.dims().push_back(1);
      } else if (has(index_, i)) {
        selection.ranges.push_back(single(i, input, next_axis()));
      } else {
        selection.ranges.push_back(range(i, input[next_axis()]));
        selection.shape.dims().push_back(selection.ranges.back().count);
      }
    }
    keep(input.rank() - next_axis());
    return selection;
  }

 private:
  static bool has(int64_t mask, int64_t item) { return item < 63 && ((mask >> item) & 1) != 0; }

  Range single(int64_t item, const Shape& input, int axis) const {
    require(strides_.int_at(item) > 0, "a single index needs a positive stride, not {}",
            strides_.int_at(item));
    const int64_t size = input[axis];
    if (begin_ == nullptr || size == kUnknown) return {0, 1, 1};
    const int64_t index = begin_->int_at(item);
    require(index >= -size && index < size, "index {} is out of bounds for axis {} of shape {}",
            index, axis, input);
    return {index < 0 ? index + size : index, 1, 1};
  }

  Range range(int64_t item, int64_t size) const {
    const int64_t step = strides_.int_at(item);
    require(step != 0, "strides[{}] must not be zero", item);
    const bool is_open = has(open_begin_ & open_end_, item);
    if (size == kUnknown || (!is_open && (begin_ == nullptr || end_ == nullptr))) {
      return {0, kUnknown, step};
    }
    // Going backwards, -1 stands for the place before the first element.
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + size;
    const auto bound = [&](const Tensor* given, int64_t open_mask, int64_t if_open) {
      if (given == nullptr || has(open_mask, item)) return if_open;
      const int64_t position = given->int_at(item);
      return std::clamp(position < 0 ? position + size : position, low, high);
    };
    const int64_t start = bound(begin_, open_begin_, step > 0 ? low : high);
    const int64_t stop = bound(end_, open_end_, step > 0 ? high : low);
    if (step > 0) return {start, stop > start ? (stop - start - 1) / step + 1 : 0, step};
    return {start, stop < start ? (stop - start + 1) / step + 1 : 0, step};
  }

  const Tensor* begin_;
  const Tensor* end_;
  const Tensor& strides_;
  int64_t open_begin_;
  int64_t open_end_;
  int64_t ellipsis_;
  int64_t new_axis_;
  int64_t index_;
};

// All of these ops take begin, end and strides as inputs 1 to 3.
Shape sliced_shape(const ShapeContext& c, const Shape& input) {
  merge(merge(c.with_rank(1, 1), c.input(2)), c.input(3));
  const Tensor* strides = c.value(3);
  if (!input.has_rank() || strides == nullptr) return Shape::unknown();
  return Subscript(c.node(), c.value(1), c.value(2), *strides).select(input).shape;
}

Selection select_from(const KernelContext& k, const Shape& input) {
  return Subscript(k.node(), &k.input(1), &k.input(2), k.input(3)).select(input);
}

View window_of(const Tensor& x, const Selection& selection) {
  View window(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Range& range = selection.ranges[axis];
    window.narrow(axis, range.start, range.count, range.step);
  }
  return window;
}

void slice_kernel(KernelContext& k) {
  const Tensor& x = k.input(0);
  k.set_output(0, extract(k, x, window_of(x, select_from(k, x.shape())), k.output_shape()));
}

bool takes_everything(const ShapeContext& c) {
  const std::optional<Dims> strides = c.ints(3);
  return strides && c.value(1) != nullptr && c.value(2) != nullptr && when_shape_is_kept(c) &&
         std::all_of(strides->begin(), strides->end(), [](int64_t step) { return step > 0; });
}

Attrs masks_of(const GradientContext& g) {
  return g.attrs({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"});
}

void slice_gradient(GradientContext& g) {
  const Term shape = shape_of(g.input(0), g.input(1).dtype());
  g.set(0, g.op("StridedSliceGrad", {shape, g.input(1), g.input(2), g.input(3), g.grad()},
                masks_of(g)));
}

void unslice_rule(ShapeContext& c) {
  c.with_rank(0, 1);
  const Shape whole = c.as_shape(0);
  const Shape slice = sliced_shape(c, whole);
  require(slice.is_compatible_with(c.input(4)), "dy has shape {}, but the slice has shape {}",
          c.input(4), slice);
  c.set_output(0, whole);
}

void unslice_kernel(KernelContext& k) {
  const Tensor& out = allocate_zeros(k, k.output_shape());
  insert(k, k.input(4), window_of(out, select_from(k, out.shape())));
}

void unslice_gradient(GradientContext& g) {
  g.set(4, g.op("StridedSlice", {g.grad(), g.input(1), g.input(2), g.input(3)}, masks_of(g)));
}

void assign_rule(ShapeContext& c) {
  sliced_shape(c, c.input(0));
  if (c.num_outputs() > 0) c.set_output(0, c.input(0));
}

void assign_kernel(KernelContext& k) {
  // A reference of its own keeps the old elements if the value is the variable itself.
  const Tensor value = k.input(4);  // NOLINT(performance-unnecessary-copy-initialization)
  require(value.dtype() == k.input(0).dtype(), "cannot assign {} to a variable of {}",
          value.dtype(), k.input(0).dtype());
  const Selection selection = select_from(k, k.input(0).shape());
  if (selection.shape != value.shape()) {
    fail(Code::kUnimplemented,
         "the slice has shape {} and the value shape {}; assignment does not broadcast",
         selection.shape, value.shape());
  }
  insert(k, value, window_of(k.variable(0), selection));
}

#define FLOWSTONE_SLICE_ATTRS                                                                 \
  "; T: type; Index: index; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; " \
  "new_axis_mask: int = 0; shrink_axis_mask: int = 0"

const OpDef kOps[] = {
    {.signature = "StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> "
                  "(output: T)" FLOWSTONE_SLICE_ATTRS,
     .shape = [](ShapeContext& c) { c.set_output(0, sliced_shape(c, c.input(0))); },
     .gradient = slice_gradient,
     .kernel = slice_kernel,
     .is_identity = takes_everything,
     .runs_on_device = true,
     .rearranges = true},
    {.signature = "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, "
                  "dy: T) -> (output: T)" FLOWSTONE_SLICE_ATTRS,
     .shape = unslice_rule,
     .gradient = unslice_gradient,
     .kernel = unslice_kernel,
     .runs_on_device = true},
    {.signature = "StridedSliceAssign(ref: Ref(T), begin: Index, end: Index, strides: Index, "
                  "value: T) -> (output_ref: Ref(T))" FLOWSTONE_SLICE_ATTRS,
     .shape = assign_rule,
     .kernel = assign_kernel,
     .effect = Effect::kOverwrite,
     .runs_on_device = true},
    {.signature = "ResourceStridedSliceAssign(ref: Var, begin: Index, end: Index, strides: Index, "
                  "value: T) -> ()" FLOWSTONE_SLICE_ATTRS,
     .shape = assign_rule,
     .kernel = assign_kernel,
     .effect = Effect::kOverwrite,
     .runs_on_device = true},
};
#undef FLOWSTONE_SLICE_ATTRS
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
