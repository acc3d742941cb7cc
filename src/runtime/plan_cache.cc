#include "runtime/plan_cache.h"

#include <algorithm>

namespace flowstone {
namespace {

// Programs that add nodes between runs would otherwise pile up plans without end.
constexpr std::size_t kMostRequests = 1024;
constexpr std::size_t kMostSpecialized = 8;
constexpr int kRepeatsToSpecialize = 4;

bool have_shapes(std::span<const Tensor> feeds, const std::vector<Shape>& shapes) {
  return std::equal(feeds.begin(), feeds.end(), shapes.begin(), shapes.end(),
                    [](const Tensor& feed, const Shape& shape) { return feed.shape() == shape; });
}

}  // namespace

std::size_t PlanCache::Hash::operator()(const Request& request) const {
  std::size_t hash = 0;
  for (const auto* outputs : {&request.feeds, &request.fetches}) {
    for (const Output output : *outputs) {
      hash =
          (hash + reinterpret_cast<std::size_t>(output.node) + output.index) * 0x9E3779B97F4A7C15U;
    }
  }
  return hash;
}

std::shared_ptr<Executable> PlanCache::get(const Request& request, std::span<const Tensor> feeds,
                                           Make make) {
  auto found = entries_.find(request);
  if (found == entries_.end()) {
    if (entries_.size() >= kMostRequests) {
      entries_.erase(std::min_element(
          entries_.begin(), entries_.end(),
          [](const auto& a, const auto& b) { return a.second.last_used < b.second.last_used; }));
    }
    found = entries_.try_emplace(request).first;
  }
  Entry& entry = found->second;
  entry.last_used = ++clock_;
  for (const Specialized& plan : entry.specialized) {
    if (have_shapes(feeds, plan.shapes)) {
      entry.repeats = 0;
      return plan.executable;
    }
  }

  if (!have_shapes(feeds, entry.latest_shapes)) {
    entry.repeats = 0;
    entry.latest_shapes.clear();
    for (const Tensor& feed : feeds) entry.latest_shapes.push_back(feed.shape());
  }
  if (specialize_ && entry.specialized.size() < kMostSpecialized &&
      (entry.specialized.empty() || ++entry.repeats >= kRepeatsToSpecialize)) {
    entry.specialized.push_back({entry.latest_shapes, make(entry.latest_shapes)});
    return entry.specialized.back().executable;
  }
  if (!entry.generic) {
    std::vector<Shape> declared;
    for (const Output feed : request.feeds) declared.push_back(feed.shape());
    entry.generic = make(declared);
  }
  return entry.generic;
}

}  // namespace flowstone
