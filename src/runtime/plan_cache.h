#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/function_ref.h"
#include "runtime/executable.h"

namespace flowstone {

// A request's first plan is made for the exact shapes of its feeds, which lets all shape
// arithmetic fold away. Other shapes share one generic plan, unless they keep coming back.
// Not thread-safe.
class PlanCache {
 public:
  using Make = FunctionRef<std::shared_ptr<Executable>(std::span<const Shape>)>;

  explicit PlanCache(bool specialize) : specialize_(specialize) {}

  std::shared_ptr<Executable> get(const Request& request, std::span<const Tensor> feeds, Make make);
  void clear() { entries_.clear(); }

 private:
  struct Specialized {
    std::vector<Shape> shapes;
    std::shared_ptr<Executable> executable;
  };

  struct Entry {
    std::vector<Specialized> specialized;
    std::shared_ptr<Executable> generic;
    std::vector<Shape> latest_shapes;  // of the last run that had no plan of its own
    int repeats = 0;
    int64_t last_used = 0;
  };

  struct Hash {
    std::size_t operator()(const Request& request) const;
  };

  bool specialize_;
  std::unordered_map<Request, Entry, Hash> entries_;
  int64_t clock_ = 0;
};

}  // namespace flowstone
