#include "runtime/data/batches.h"

#include <algorithm>
#include <deque>

#include "runtime/data/mapping.h"
#include "runtime/data/sources.h"

namespace flowstone::data {
namespace {

// Copies `from`, from this axis on, into the start of a larger block. Returns where it stopped.
const std::byte* copy_corner(const Tensor& part, const std::byte* from, std::byte* to,
                             const Dims& strides, int axis) {
  const std::size_t width = size_of(part.dtype());
  if (axis + 1 >= part.rank()) {
    const int64_t count = part.rank() == 0 ? 1 : part.shape()[axis];
    copy_elements(part.dtype(), from, to, count);
    return from + count * width;
  }
  for (int64_t i = 0; i < part.shape()[axis]; ++i)
    from = copy_corner(part, from, to + i * strides[axis] * width, strides, axis + 1);
  return from;
}

Tensor stacked(std::vector<Tensor>& parts) {
  const Shape& shape = parts[0].shape();
  const DType dtype = parts[0].dtype();
  const int64_t size = shape.size();
  const std::size_t bytes = parts[0].bytes();
  Tensor result(dtype, Shape{std::ssize(parts)} + shape);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Tensor& part = parts[i];
    require(part.shape() == shape,
            "cannot batch elements of different shapes: the first has {} and element {} has {}; "
            "padded_batch can",
            shape, i, part.shape());
    if (dtype == DType::kString && part.is_exclusive()) {
      std::move(part.data<std::string>(), part.data<std::string>() + size,
                result.data<std::string>() + i * size);
    } else {
      copy_elements(dtype, part.data(), result.data() + i * bytes, size);
    }
  }
  return result;
}

Tensor padded(const std::vector<Tensor>& parts, const Padding& padding) {
  const DType dtype = parts[0].dtype();
  require(dtype == padding.value.dtype(), "cannot pad {} with {}", dtype, padding.value.dtype());
  Shape shape = padding.shape;
  for (const Tensor& part : parts) {
    require(part.rank() == shape.rank(), "cannot pad an element of shape {} to {}", part.shape(),
            padding.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (padding.shape[axis] == kUnknown) shape[axis] = std::max(shape[axis], part.shape()[axis]);
      if (part.shape()[axis] > shape[axis])
        fail(Code::kDataLoss, "an element of shape {} is too large to pad to {}", part.shape(),
             padding.shape);
    }
  }
  Tensor result(dtype, Shape{std::ssize(parts)} + shape);
  const int64_t total = result.size();
  if (total == 0) return result;
  const std::size_t width = size_of(dtype);
  copy_elements(dtype, padding.value.data(), result.data(), 1);
  for (int64_t done = 1; done < total; done *= 2)
    copy_elements(dtype, result.data(), result.data() + done * width, std::min(done, total - done));
  const Dims strides = strides_of(shape);
  for (std::size_t i = 0; i < parts.size(); ++i)
    copy_corner(parts[i], parts[i].data(), result.data() + i * shape.size() * width, strides, 0);
  return result;
}

class Batch final : public Iterator {
 public:
  Batch(const Scope& scope, const Source& input, Batching how)
      : input_(input(scope)), how_(std::move(how)) {}

  bool next(Element& element, Pull& pull) override {
    gather(pull);
    const bool has_next = count_ == how_.size || (count_ > 0 && !how_.drops_remainder);
    std::exception_ptr error = std::exchange(error_, nullptr);
    if (has_next && !error) error = pull.error_of([&] { join(element); });
    count_ = 0;
    for (std::vector<Tensor>& column : columns_) column.clear();
    if (error) std::rethrow_exception(error);
    return has_next;
  }

 private:
  void gather(Pull& pull) {
    constexpr int64_t kElementsPerCheck = 256;
    for (bool has_more = true; has_more && count_ < how_.size;) {
      if (count_ % kElementsPerCheck == kElementsPerCheck - 1) pull.check();
      const std::exception_ptr error = pull.error_of([&] {
        has_more = input_->next(arrival_, pull);
        if (has_more) add_arrival();
      });
      if (has_more) ++count_;
      if (!error) continue;
      if (!error_) error_ = error;
      has_more = how_.keeps_boundaries;
    }
  }

  void add_arrival() {
    if (columns_.empty()) columns_.resize(arrival_.size());
    require(arrival_.size() == columns_.size(), "cannot batch elements of {} and {} components",
            columns_.size(), arrival_.size());
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      std::vector<Tensor>& column = columns_[i];
      column.push_back(std::move(arrival_[i]));
      require(column[0].dtype() == column.back().dtype(), "cannot batch {} with {}",
              column[0].dtype(), column.back().dtype());
    }
  }

  void join(Element& element) {
    const std::vector<Padding>& paddings = how_.paddings;
    require(paddings.empty() || paddings.size() == columns_.size(),
            "there are {} padded shapes for {} components", paddings.size(), columns_.size());
    element.clear();
    for (std::size_t i = 0; i < columns_.size(); ++i)
      element.push_back(paddings.empty() ? stacked(columns_[i]) : padded(columns_[i], paddings[i]));
  }

  IteratorPtr input_;
  Batching how_;
  Element arrival_;
  std::vector<std::vector<Tensor>> columns_;  // one for each component
  int64_t count_ = 0;
  std::exception_ptr error_;
};

Tensor dataset_of(std::vector<Element> elements) {
  Dataset dataset;
  for (const Tensor& component : elements[0]) {
    dataset.structure.dtypes.push_back(component.dtype());
    dataset.structure.shapes.push_back(Shape::unknown());
  }
  dataset.source = listed(std::make_shared<const std::vector<Element>>(std::move(elements)));
  return to_tensor(std::move(dataset));
}

class Window final : public Iterator {
 public:
  Window(const Scope& scope, const Source& input, Windowing how)
      : input_(input(scope)),
        how_(how),
        span_(add_dims(multiply_dims(how.size - 1, how.stride), 1)) {}

  bool next(Element& element, Pull& pull) override {
    fill(pull);
    const int64_t size = std::ssize(buffer_);
    if (size == 0 || (how_.drops_remainder && size < span_)) return false;
    std::vector<Outcome> members;
    for (int64_t i = 0; i <= (size - 1) / how_.stride; ++i)
      members.push_back(buffer_[i * how_.stride]);
    to_drop_ = std::max<int64_t>(how_.shift - size, 0);
    buffer_.erase(buffer_.begin(), buffer_.begin() + std::min(how_.shift, size));

    std::vector<std::vector<Element>> columns(members[0].element.size());
    for (Outcome& member : members) {
      member.deliver(element);
      require(element.size() == columns.size(), "a window's elements differ in their components");
      for (std::size_t i = 0; i < columns.size(); ++i) columns[i].push_back({element[i]});
    }
    element.clear();
    for (std::vector<Element>& column : columns) element.push_back(dataset_of(std::move(column)));
    return true;
  }

 private:
  void fill(Pull& pull) {
    while (input_ && std::ssize(buffer_) < span_) {
      pull.check();
      Outcome outcome = Outcome::of(*input_, pull);
      if (outcome.is_end) {
        input_.reset();
      } else if (to_drop_ > 0) {
        --to_drop_;
      } else {
        buffer_.push_back(std::move(outcome));
      }
    }
  }

  IteratorPtr input_;
  Windowing how_;
  int64_t span_;
  int64_t to_drop_ = 0;
  std::deque<Outcome> buffer_;
};

// Its elements are a key and the dataset of a window.
class Groups final : public Iterator {
 public:
  Groups(const Scope& scope, const Source& input, const Closure& key, const Closure& window_size)
      : input_(input(scope)),
        key_(scope.pipeline, key),
        window_size_(scope.pipeline, window_size) {}

  bool next(Element& element, Pull& pull) override {
    auto ready = groups_.end();
    while (!has_ended_ && ready == groups_.end()) {
      has_ended_ = !input_.with_next(pull, [&](Element& arrival) {
        const Tensor key = key_.scalar(arrival, DType::kInt64, pull);
        auto group = groups_.find(key.int_at(0));
        if (group == groups_.end()) {
          const int64_t size = window_size_.scalar({key}, DType::kInt64, pull).int_at(0);
          require(size > 0, "the window size must be positive, but is {}", size);
          group = groups_.emplace(key.int_at(0), Group{size}).first;
        }
        group->second.members.push_back(std::move(arrival));
        if (std::ssize(group->second.members) == group->second.size) ready = group;
      });
    }
    if (has_ended_) ready = groups_.begin();
    if (ready == groups_.end()) return false;
    element = {Tensor::scalar(ready->first), dataset_of(std::move(ready->second.members))};
    groups_.erase(ready);
    return true;
  }

 private:
  struct Group {
    int64_t size;
    std::vector<Element> members;
  };

  Input input_;
  Call key_;
  Call window_size_;
  std::map<int64_t, Group> groups_;
  bool has_ended_ = false;
};

}  // namespace

Source batch(Source input, Batching how) {
  return source_of<Batch>(std::move(input), std::move(how));
}

Source window(Source input, Windowing how) { return source_of<Window>(std::move(input), how); }

Source group_by_window(Source input, Closure key, Closure reduce, Closure window_size) {
  return interleave(source_of<Groups>(std::move(input), std::move(key), std::move(window_size)),
                    std::move(reduce), {});
}

}  // namespace flowstone::data
