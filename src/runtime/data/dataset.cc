#include "runtime/data/dataset.h"

namespace flowstone::data {
namespace {

// A chain is started, read and freed by recursion.
constexpr int kLongestChain = 4096;
// A dataset that is used twice gets two iterators, so each zip can double their number.
constexpr int64_t kMostParts = 1 << 20;

void check_chain(int depth) {
  require(depth <= kLongestChain, "a chain of datasets can be at most {} long", kLongestChain);
}

}  // namespace

void Pull::check() {
  is_interrupted_ = true;
  if (pipeline_.is_stopped()) fail(Code::kCancelled, "the iterator was closed");
  caller_.check();
  is_interrupted_ = false;
}

// What is no Error, such as Ctrl-C within a Python function, interrupts too.
std::exception_ptr Pull::error_of(FunctionRef<void()> work) const {
  try {
    work();
  } catch (const Error&) {
    if (is_interrupted_) throw;
    return std::current_exception();
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
  return nullptr;
}

void Structure::check_against(std::string_view name, const Structure& other,
                              std::string_view other_name) const {
  require(dtypes.size() == other.dtypes.size(), "{} has {} components, but {} has {}", name,
          dtypes.size(), other_name, other.dtypes.size());
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    require(dtypes[i] == other.dtypes[i] && shapes[i].is_compatible_with(other.shapes[i]),
            "component {} is {} of shape {} in {}, but {} of shape {} in {}", i, dtypes[i],
            shapes[i], name, other.dtypes[i], other.shapes[i], other_name);
  }
}

Tensor to_tensor(Dataset dataset) {
  check_chain(dataset.depth);
  require(dataset.parts <= kMostParts, "a dataset can be made of at most {} others", kMostParts);
  // Each later dataset copies the source, which must not copy all those before it.
  dataset.source = [shared =
                        std::make_shared<const Source>(std::move(dataset.source))](Scope scope) {
    check_chain(++scope.depth);  // a function's datasets lengthen the chain that calls it
    return (*shared)(scope);
  };
  Tensor tensor(DType::kVariant, {});
  *tensor.data<Handle>() = std::make_shared<Dataset>(std::move(dataset));
  return tensor;
}

const Dataset& dataset_in(const Tensor& tensor) {
  const bool is_handle = tensor.dtype() == DType::kVariant && tensor.rank() == 0;
  const auto* dataset = is_handle ? dynamic_cast<Dataset*>(tensor.data<Handle>()->get()) : nullptr;
  require(dataset != nullptr, "a dataset is needed, but this is {} of shape {} and holds none",
          tensor.dtype(), tensor.shape());
  return *dataset;
}

Element Call::operator()(const Element& arguments, Caller& caller) const {
  caller.check();
  Element all;
  all.reserve(arguments.size() + captured_.size());
  all.insert(all.end(), arguments.begin(), arguments.end());
  all.insert(all.end(), captured_.begin(), captured_.end());
  return callable_->call(std::move(all), caller);
}

Tensor Call::scalar(const Element& arguments, DType dtype, Caller& caller) const {
  Element results = (*this)(arguments, caller);
  require(results.size() == 1, "the function must give one result, but gave {}", results.size());
  require(results[0].dtype() == dtype && results[0].rank() == 0,
          "the function must give a scalar {}, but gave {} of shape {}", dtype, results[0].dtype(),
          results[0].shape());
  return std::move(results[0]);
}

bool Input::with_next(Pull& pull, FunctionRef<void(Element&)> work) {
  if (!is_pending_ && !iterator_->next(element_, pull)) return false;
  is_pending_ = true;
  const std::exception_ptr error = pull.error_of([&] { work(element_); });
  is_pending_ = false;
  element_.clear();
  if (error) std::rethrow_exception(error);
  return true;
}

Outcome Outcome::of(Iterator& iterator, Pull& pull) {
  Outcome outcome;
  outcome.error = pull.error_of([&] { outcome.is_end = !iterator.next(outcome.element, pull); });
  return outcome;
}

bool Outcome::deliver(Element& into) {
  if (error) std::rethrow_exception(error);
  into = std::move(element);
  return !is_end;
}

Pass::Pass(const Source& source, StateStore& store)
    : pipeline_(std::make_shared<Pipeline>(store)), iterator_(source({*pipeline_})) {}

Pass::~Pass() {
  iterator_.reset();
  pipeline_->stop();
}

bool Pass::next(Element& element, Caller& caller) {
  // Its threads are gone, and reading its files would move the parent's place in them.
  if (pipeline_->is_inherited()) {
    fail(Code::kFailedPrecondition,
         "the iterator was started before this process was forked; initialize it again here, or "
         "make a new session");
  }
  std::unique_lock lock(mutex_, std::try_to_lock);
  while (!lock && !lock.try_lock_for(kCheckInterval)) caller.check();
  Pull pull(*pipeline_, caller);
  return iterator_->next(element, pull);
}

}  // namespace flowstone::data
