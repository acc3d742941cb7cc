#include "runtime/data/mapping.h"

#include <algorithm>

#include "graph/graph.h"
#include "graph/op.h"
#include "runtime/data/read_ahead.h"

namespace flowstone::data {
namespace {

// Looks into the functions that it holds, too.
bool has_node(const Function& function, bool (*matches)(const Node&)) {
  for (int id = 0; id < function.body->size(); ++id) {
    const Node& node = function.body->node(id);
    if (matches(node)) return true;
    for (const auto& [name, value] : node.attrs) {
      for (int i = 0; value.kind() == Attr::Kind::kFunction && i < value.size(); ++i) {
        if (has_node(*value.as_function(i), matches)) return true;
      }
    }
  }
  return false;
}

// Whether calls side by side would give results that vary from run to run.
bool depends_on_order(const Node& node) {
  const auto is_set = [&](std::string_view name) {
    const Attr* seed = find_attr(node.attrs, name);
    return seed != nullptr && seed->kind() == Attr::Kind::kInt && seed->as_int() != 0;
  };
  return is_set("seed") || is_set("seed2") || node.op->writes() || node.op->may_wait ||
         node.type().starts_with("IteratorGetNext");
}

bool may_block(const Node& node) { return node.op->effect == Effect::kBarrier; }

bool apply(const Call& call, bool preserves_cardinality, Element& element, Pull& pull) {
  try {
    element = call(element, pull);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kOutOfRange) throw;
    require(!preserves_cardinality, "a mapped function may not end its dataset: {}", error.what());
    return false;
  }
}

class Map final : public Iterator {
 public:
  Map(const Scope& scope, const Source& input, const Closure& function, bool preserves_cardinality)
      : input_(input(scope)),
        call_(scope.pipeline, function),
        preserves_cardinality_(preserves_cardinality) {}

  bool next(Element& element, Pull& pull) override {
    bool has_next = false;
    input_.with_next(pull, [&](Element& arrival) {
      has_next = apply(call_, preserves_cardinality_, arrival, pull);
      element.swap(arrival);
    });
    return has_next;
  }

 private:
  Input input_;
  Call call_;
  bool preserves_cardinality_;
};

class Filter final : public Iterator {
 public:
  Filter(const Scope& scope, const Source& input, const Closure& predicate)
      : input_(input(scope)), predicate_(scope.pipeline, predicate) {}

  bool next(Element& element, Pull& pull) override {
    bool is_kept = false;
    const auto test = [&](Element& arrival) {
      is_kept = *predicate_.scalar(arrival, DType::kBool, pull).data<bool>();
      element.swap(arrival);
    };
    while (!is_kept) {
      if (!input_.with_next(pull, test)) return false;
    }
    return true;
  }

 private:
  Input input_;
  Call predicate_;
};

class Interleave final : public Iterator {
 public:
  Interleave(const Scope& scope, const Source& input, const Closure& function, Interleaving how,
             bool has_threads)
      : scope_(scope),
        input_(input(scope)),
        call_(scope.pipeline, function),
        how_(how),
        has_threads_(has_threads),
        opens_early_(has_threads || how.hands_on_blocks) {}

  bool next(Element& element, Pull& pull) override {
    while (true) {
      // Threads need their datasets before their turns come.
      while (opens_early_ && !has_ended_ && std::ssize(cycle_) < how_.cycle_length)
        cycle_.push_back(open(pull));
      if (at_ == std::ssize(cycle_)) {
        if (has_ended_ || at_ == how_.cycle_length) at_ = 0;
        if (at_ == std::ssize(cycle_)) cycle_.emplace_back();
      }
      Place& place = cycle_[at_];
      if (!place.iterator && !place.error) place = open(pull);
      if (place.error) std::rethrow_exception(std::exchange(place.error, nullptr));
      if (place.iterator && take_from(place, element, pull)) return true;
      if (has_ended_ && is_cycle_empty()) return false;
      const int64_t taken = taken_;
      advance();
      if (opens_early_) place = open(pull);
      if (how_.hands_on_blocks && !place.iterator && !place.error) taken_ = taken;
      pull.check();
    }
  }

 private:
  struct Place {
    IteratorPtr iterator;
    std::exception_ptr error;  // from opening it
  };

  Place open(Pull& pull) {
    Place place;
    if (has_ended_) return place;
    place.error = pull.error_of([&] {
      has_ended_ = !input_.with_next(pull, [&](Element& arrival) {
        IteratorPtr inner =
            dataset_in(call_.scalar(arrival, DType::kVariant, pull)).source(scope_.branch(opened_));
        ++opened_;
        if (has_threads_)
          inner =
              read_ahead(pull.pipeline(), std::move(inner), {how_.buffer_size, 1, nullptr, true});
        place.iterator = std::move(inner);
      });
    });
    return place;
  }

  bool take_from(Place& place, Element& element, Pull& pull) {
    bool has_next = false;
    const std::exception_ptr error =
        pull.error_of([&] { has_next = place.iterator->next(element, pull); });
    // In TensorFlow an error counts toward a block only in the parallel forms.
    if ((has_next || (error && how_.buffer_size > 0)) && ++taken_ == how_.block_length) advance();
    if (error) std::rethrow_exception(error);
    if (!has_next) place.iterator.reset();
    return has_next;
  }

  bool is_cycle_empty() const {
    return std::none_of(cycle_.begin(), cycle_.end(),
                        [](const Place& place) { return place.iterator || place.error; });
  }

  void advance() {
    ++at_;
    taken_ = 0;
  }

  Scope scope_;
  Input input_;
  Call call_;
  Interleaving how_;
  bool has_threads_;
  bool opens_early_;
  std::vector<Place> cycle_;
  int64_t at_ = 0;
  int64_t taken_ = 0;
  int64_t opened_ = 0;
  bool has_ended_ = false;
};

}  // namespace

Source map(Source input, Closure function, Mapping how) {
  if (how.parallel_calls == 0)
    return source_of<Map>(std::move(input), std::move(function), how.preserves_cardinality);
  const bool is_ordered = has_node(*function.function, depends_on_order);
  const bool blocks = has_node(*function.function, may_block);
  return [=, input = std::move(input), function = std::move(function)](const Scope& scope) {
    constexpr int64_t kMostBlockingCalls = 256;
    constexpr int64_t kAutotunedPerCore = 4;
    const int64_t cores = scope.pipeline.cores();
    const bool is_tuned = how.parallel_calls == kAutotune;
    const int64_t most = is_ordered ? 1 : blocks ? kMostBlockingCalls : cores;
    ReadAhead ahead;
    ahead.capacity =
        std::max(how.buffer_size, is_tuned ? kAutotunedPerCore * cores : how.parallel_calls);
    ahead.threads = std::min(most, is_tuned ? cores : how.parallel_calls);
    ahead.step = [call = Call(scope.pipeline, function), how](Element& element, Pull& pull) {
      return apply(call, how.preserves_cardinality, element, pull);
    };
    return read_ahead(scope.pipeline, input(scope), std::move(ahead));
  };
}

Source filter(Source input, Closure predicate) {
  return source_of<Filter>(std::move(input), std::move(predicate));
}

Source interleave(Source input, Closure function, Interleaving how) {
  const bool has_threads = how.buffer_size > 0 && !has_node(*function.function, depends_on_order);
  return source_of<Interleave>(std::move(input), std::move(function), how, has_threads);
}

}  // namespace flowstone::data
