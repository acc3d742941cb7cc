#include "runtime/data/sources.h"

#include <optional>

namespace flowstone::data {
namespace {

class Listed final : public Iterator {
 public:
  Listed(const Scope& /*unused*/, Elements elements) : elements_(std::move(elements)) {}

  bool next(Element& element, Pull& /*unused*/) override {
    if (at_ == elements_->size()) return false;
    element = (*elements_)[at_++];
    return true;
  }

 private:
  Elements elements_;
  std::size_t at_ = 0;
};

class Range final : public Iterator {
 public:
  Range(const Scope& /*unused*/, int64_t start, int64_t stop, int64_t step)
      : at_(start), stop_(stop), step_(step) {}

  bool next(Element& element, Pull& /*unused*/) override {
    if (step_ > 0 ? at_ >= stop_ : at_ <= stop_) return false;
    element.clear();
    element.push_back(Tensor::scalar(at_));
    if (__builtin_add_overflow(at_, step_, &at_)) at_ = stop_;
    return true;
  }

 private:
  int64_t at_;
  int64_t stop_;
  int64_t step_;
};

class Unbatch final : public Iterator {
 public:
  Unbatch(const Scope& scope, const Source& input) : input_(input(scope)) {}

  bool next(Element& element, Pull& pull) override {
    while (at_ == count_) {
      pull.check();
      if (!input_->next(batch_, pull)) return false;
      count_ = count_slices(batch_);
      at_ = 0;
      shapes_.clear();
      for (const Tensor& component : batch_) shapes_.push_back(component.shape().slice(1));
    }
    element.clear();
    element.reserve(batch_.size());
    for (std::size_t i = 0; i < batch_.size(); ++i)
      element.push_back(batch_[i].rows(at_, at_ + 1).reshaped(shapes_[i]));
    ++at_;
    return true;
  }

 private:
  IteratorPtr input_;
  Element batch_;
  std::vector<Shape> shapes_;
  int64_t at_ = 0;
  int64_t count_ = 0;
};

class SparseRows final : public Iterator {
 public:
  SparseRows(const Scope& /*unused*/, Tensor indices, Tensor values, const Tensor& dense_shape)
      : indices_(std::move(indices)),
        values_(std::move(values)),
        row_shape_(dense_shape.rows(1, dense_shape.size())),
        rows_(dense_shape.int_at(0)) {}

  bool next(Element& element, Pull& /*unused*/) override {
    if (row_ >= rows_) return false;
    const int64_t rank = indices_.dim(1);
    const int64_t* all = indices_.data<int64_t>();
    const int64_t first = entry_;
    while (entry_ < values_.size() && all[entry_ * rank] == row_) ++entry_;
    Tensor indices(DType::kInt64, {entry_ - first, rank - 1});
    for (int64_t i = first; i < entry_; ++i)
      std::copy_n(all + i * rank + 1, rank - 1, indices.data<int64_t>() + (i - first) * (rank - 1));
    element = {indices, values_.rows(first, entry_), row_shape_};
    ++row_;
    return true;
  }

 private:
  Tensor indices_;
  Tensor values_;
  Tensor row_shape_;
  int64_t rows_;
  int64_t row_ = 0;
  int64_t entry_ = 0;
};

class Generated final : public Iterator {
 public:
  Generated(const Scope& scope, const Closure& start, const Closure& next, const Closure& finish)
      : pipeline_(scope.pipeline.shared_from_this()),
        start_(scope.pipeline, start),
        next_(scope.pipeline, next),
        finish_(scope.pipeline, finish) {}
  Generated(const Generated&) = delete;
  Generated& operator=(const Generated&) = delete;

  ~Generated() override {
    if (!state_ || is_finished_) return;
    try {
      Cleanup cleanup(*pipeline_);
      finish_(*state_, cleanup);
    } catch (const std::exception&) {
      return;  // nobody is left to tell
    }
  }

  bool next(Element& element, Pull& pull) override {
    if (is_finished_) return false;
    if (!state_) state_ = start_({}, pull);
    try {
      element = next_(*state_, pull);
      return true;
    } catch (const Error& error) {
      if (error.code() != Code::kOutOfRange) throw;
    }
    is_finished_ = true;
    Cleanup cleanup(*pipeline_);
    finish_(*state_, cleanup);
    return false;
  }

 private:
  // Lets a function run for as long as its session is there.
  class Cleanup final : public Caller {
   public:
    explicit Cleanup(const Pipeline& pipeline) : pipeline_(pipeline) {}
    void check() override {
      if (pipeline_.is_abandoned()) fail(Code::kCancelled, "the iterator was closed");
    }
    void check_deadline() override { check(); }

   private:
    const Pipeline& pipeline_;
  };

  std::shared_ptr<Pipeline> pipeline_;
  Call start_;
  Call next_;
  Call finish_;
  std::optional<Element> state_;
  bool is_finished_ = false;
};

}  // namespace

Source listed(Elements elements) { return source_of<Listed>(std::move(elements)); }

Source range(int64_t start, int64_t stop, int64_t step) {
  require(step != 0, "the step of a range must not be 0");
  return source_of<Range>(start, stop, step);
}

Source unbatch(Source input) { return source_of<Unbatch>(std::move(input)); }

int64_t count_slices(const Element& element) {
  require(!element.empty(), "an element without components cannot be sliced");
  for (const Tensor& component : element) {
    require(component.rank() > 0, "a scalar component cannot be sliced");
    require(component.dim(0) == element[0].dim(0),
            "components of shapes {} and {} differ in their first dimension", element[0].shape(),
            component.shape());
  }
  return element[0].dim(0);
}

Source sparse_rows(Tensor indices, Tensor values, Tensor dense_shape) {
  require(dense_shape.size() > 0, "a sparse scalar cannot be sliced");
  int64_t previous = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t row = indices.int_at(i * dense_shape.size());
    require(row >= 0 && row < dense_shape.int_at(0), "entry {} is in row {}, but there are {} rows",
            i, row, dense_shape.int_at(0));
    if (row < previous)
      fail(Code::kUnimplemented, "entry {} is out of order: sort them with sparse_reorder", i);
    previous = row;
  }
  return source_of<SparseRows>(std::move(indices), std::move(values), std::move(dense_shape));
}

Source generator(Closure start, Closure next, Closure finish) {
  return source_of<Generated>(std::move(start), std::move(next), std::move(finish));
}

}  // namespace flowstone::data
