#include "runtime/data/sequences.h"

#include "runtime/data/sources.h"

namespace flowstone::data {
namespace {

class Repeat final : public Iterator {
 public:
  Repeat(Scope scope, Source input, int64_t count)
      : scope_(std::move(scope)), source_(std::move(input)), left_(count) {}

  bool next(Element& element, Pull& pull) override {
    while (left_ != 0) {
      if (!input_) input_ = source_(scope_);
      const bool was_fresh = std::exchange(is_fresh_, false);
      if (input_->next(element, pull)) return true;
      input_.reset();
      is_fresh_ = true;
      if (left_ > 0) {
        --left_;
      } else if (was_fresh) {
        left_ = 0;  // nothing, repeated for ever
      }
      pull.check();
    }
    return false;
  }

 private:
  Scope scope_;
  Source source_;
  IteratorPtr input_;
  int64_t left_;
  bool is_fresh_ = true;
};

class Take final : public Iterator {
 public:
  Take(const Scope& scope, const Source& input, int64_t count)
      : input_(input(scope)), left_(count) {}

  bool next(Element& element, Pull& pull) override {
    if (left_ == 0 || !input_->next(element, pull)) {
      left_ = 0;
      input_.reset();
      return false;
    }
    if (left_ > 0) --left_;
    return true;
  }

 private:
  IteratorPtr input_;
  int64_t left_;
};

// Drops `first` elements, and `between` after each that it gives.
class Skip final : public Iterator {
 public:
  Skip(const Scope& scope, const Source& input, int64_t first, int64_t between)
      : input_(input(scope)), to_drop_(first), between_(between) {}

  bool next(Element& element, Pull& pull) override {
    while (input_->next(element, pull)) {
      if (to_drop_ == 0) {
        to_drop_ = between_;
        return true;
      }
      --to_drop_;
      pull.check();
    }
    return false;
  }

 private:
  IteratorPtr input_;
  int64_t to_drop_;
  int64_t between_;
};

class Zip final : public Iterator {
 public:
  Zip(const Scope& scope, const std::vector<Source>& inputs) {
    for (const Source& input : inputs) inputs_.push_back(input(scope.branch(std::ssize(inputs_))));
  }

  bool next(Element& element, Pull& pull) override {
    const std::exception_ptr error = pull.error_of([&] {
      for (; at_ < inputs_.size(); ++at_) {
        if (!inputs_[at_]->next(element, pull)) return inputs_.clear();
        for (Tensor& component : element) joined_.push_back(std::move(component));
      }
    });
    at_ = 0;
    element.swap(joined_);
    joined_.clear();
    if (error) std::rethrow_exception(error);
    return !inputs_.empty();
  }

 private:
  std::vector<IteratorPtr> inputs_;
  Element joined_;
  std::size_t at_ = 0;
};

class Concatenate final : public Iterator {
 public:
  Concatenate(const Scope& scope, const Source& first, Source second)
      : input_(first(scope.branch(0))),
        second_scope_(scope.branch(1)),
        second_(std::move(second)) {}

  bool next(Element& element, Pull& pull) override {
    if (input_->next(element, pull)) return true;
    if (!second_) return false;
    input_ = second_(second_scope_);
    second_ = nullptr;
    return input_->next(element, pull);
  }

 private:
  IteratorPtr input_;
  Scope second_scope_;
  Source second_;
};

class IgnoreErrors final : public Iterator {
 public:
  IgnoreErrors(const Scope& scope, const Source& input) : input_(input(scope)) {}

  bool next(Element& element, Pull& pull) override {
    bool has_next = false;
    while (pull.error_of([&] { has_next = input_->next(element, pull); })) pull.check();
    return has_next;
  }

 private:
  IteratorPtr input_;
};

struct Cache {
  std::mutex mutex;
  Elements complete;
};

class FillCache final : public Iterator {
 public:
  FillCache(IteratorPtr input, std::shared_ptr<Cache> cache)
      : input_(std::move(input)), cache_(std::move(cache)) {}

  bool next(Element& element, Pull& pull) override {
    if (!input_) return false;
    if (input_->next(element, pull)) {
      seen_.push_back(element);
      return true;
    }
    input_.reset();
    const std::lock_guard lock(cache_->mutex);
    if (!cache_->complete)
      cache_->complete = std::make_shared<const std::vector<Element>>(std::move(seen_));
    return false;
  }

 private:
  IteratorPtr input_;
  std::shared_ptr<Cache> cache_;
  std::vector<Element> seen_;
};

}  // namespace

Source repeat(Source input, int64_t count) { return source_of<Repeat>(std::move(input), count); }

Source take(Source input, int64_t count) { return source_of<Take>(std::move(input), count); }

Source skip(Source input, int64_t count) {
  return count < 0 ? take(std::move(input), 0) : source_of<Skip>(std::move(input), count, 0);
}

Source shard(Source input, int64_t shards, int64_t index) {
  require(index >= 0 && index < shards, "there is no shard {} among {}", index, shards);
  return source_of<Skip>(std::move(input), index, shards - 1);
}

Source zip(std::vector<Source> inputs) { return source_of<Zip>(std::move(inputs)); }

Source concatenate(Source first, Source second) {
  return source_of<Concatenate>(std::move(first), std::move(second));
}

Source ignore_errors(Source input) { return source_of<IgnoreErrors>(std::move(input)); }

Source cache(Source input) {
  return [input = std::move(input),
          cache = std::make_shared<Cache>()](const Scope& scope) -> IteratorPtr {
    if (const std::lock_guard lock(cache->mutex); cache->complete)
      return listed(cache->complete)(scope);
    return std::make_unique<FillCache>(input(scope), cache);
  };
}

}  // namespace flowstone::data
