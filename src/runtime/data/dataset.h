#pragma once

#include <exception>

#include "runtime/data/pipeline.h"

namespace flowstone::data {

// One tensor for each component. None is borrowed.
using Element = std::vector<Tensor>;

// One request for elements. It tells an interruption (a timeout, a signal, a cancellation), after
// which an iterator must still have all it had, from an error, which takes an element's place.
class Pull final : public Caller {
 public:
  Pull(Pipeline& pipeline, Caller& caller) : pipeline_(pipeline), caller_(caller) {}

  void check() override;
  // A timeout lets a function finish, since a second call would repeat its effects.
  void check_deadline() override {
    if (Pipeline::owns_this_thread()) check();
  }

  Pipeline& pipeline() const { return pipeline_; }
  // Runs `work`, and returns its error if it has one. An interruption passes.
  std::exception_ptr error_of(FunctionRef<void()> work) const;

 private:
  Pipeline& pipeline_;
  Caller& caller_;
  bool is_interrupted_ = false;
};

// Used by one thread at a time. It may be asked again after an exception and after its end.
class Iterator {
 public:
  virtual ~Iterator() = default;
  // Replaces `element`. False at the end.
  virtual bool next(Element& element, Pull& pull) = 0;
};
using IteratorPtr = std::unique_ptr<Iterator>;

// Where an iterator is within its pipeline. Each epoch's iterator for one job has the same path.
struct Scope {
  Pipeline& pipeline;
  std::string path;
  // What an OptimizeDataset has asked for.
  bool joins_shuffle_and_repeat = false;
  bool joins_map_and_batch = false;
  int depth = 0;  // the iterators around this one

  Scope branch(int64_t index) const {
    return {pipeline, path + '/' + std::to_string(index), joins_shuffle_and_repeat,
            joins_map_and_batch, depth};
  }
};

// A recipe for iterators.
using Source = std::function<IteratorPtr(const Scope&)>;

// The source whose iterators are T(scope, args...).
template <class T, class... Args>
Source source_of(Args... args) {
  return [=](const Scope& scope) -> IteratorPtr { return std::make_unique<T>(scope, args...); };
}

struct Structure {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;

  // Throws unless they agree, calling them `name` and `other_name`.
  void check_against(std::string_view name, const Structure& other,
                     std::string_view other_name) const;
};

// What a variant tensor holds.
struct Dataset : Resource {
  Source source;
  Structure structure;
  // TensorFlow joins a map with a batch, and a shuffle with a repeat, in ways that results show.
  bool is_map = false;
  std::function<Source(int64_t count)> repeated;
  // The datasets that this is made of, itself included: the longest chain, and all of them.
  int depth = 1;
  int64_t parts = 1;
};

Tensor to_tensor(Dataset dataset);
const Dataset& dataset_in(const Tensor& tensor);

// A function with the outer tensors that follow its own arguments.
struct Closure {
  std::shared_ptr<const Function> function;
  Element captured;
};

// A closure within a pipeline. Threads may share it.
class Call {
 public:
  Call(Pipeline& pipeline, const Closure& closure)
      : callable_(pipeline.instance_of(closure.function)), captured_(closure.captured) {}

  Element operator()(const Element& arguments, Caller& caller) const;
  // For a function with one result.
  Tensor scalar(const Element& arguments, DType dtype, Caller& caller) const;

 private:
  std::shared_ptr<Callable> callable_;
  Element captured_;
};

// An iterator whose element is offered again if the work on it is interrupted.
class Input {
 public:
  explicit Input(IteratorPtr iterator) : iterator_(std::move(iterator)) {}

  // False at the end.
  bool with_next(Pull& pull, FunctionRef<void(Element&)> work);

 private:
  IteratorPtr iterator_;
  Element element_;
  bool is_pending_ = false;
};

// An element, an error or the end, kept for later.
struct Outcome {
  static Outcome of(Iterator& iterator, Pull& pull);
  // As Iterator::next would have.
  bool deliver(Element& into);

  Element element;
  std::exception_ptr error;
  bool is_end = false;
};

// A dataset's outermost iterator, with its pipeline. Threads may share it.
class Pass {
 public:
  Pass(const Source& source, StateStore& store);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  bool next(Element& element, Caller& caller);
  Pipeline& pipeline() const { return *pipeline_; }

 private:
  std::shared_ptr<Pipeline> pipeline_;
  std::timed_mutex mutex_;
  IteratorPtr iterator_;
};

// How long a waiting thread sleeps before it asks its Caller again.
inline constexpr std::chrono::milliseconds kCheckInterval(10);

}  // namespace flowstone::data
