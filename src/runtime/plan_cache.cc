#include "runtime/plan_cache.h"

#include <algorithm>

namespace flowstone {
namespace {

using Variant = PlanCache::Variant;

// Programs that add nodes between runs would otherwise pile up plans without end.
constexpr std::size_t kMostRequests = 1024;
constexpr std::size_t kMostVariants = 4096;  // of one request, with or without plans
// For the plans in Entry::others, of all requests together.
constexpr std::size_t kMostBytes = std::size_t{128} << 20;

// In nanoseconds, from the training steps in bench/.
constexpr double kPlanningPerRequest = 30000;
constexpr double kPlanningPerNode = 2000;
constexpr double kSavingPerNode = 50;
constexpr double kSavingPerElement = 0.1;

// With the executor's share.
constexpr std::size_t kBytesPerSlot = sizeof(Slot) + sizeof(Tensor);
constexpr std::size_t kBytesPerInstruction = 1500;

std::size_t mix(std::size_t hash, std::size_t more) {
  hash = (hash + more) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 32;
}

std::size_t hash_of_shapes(std::span<const Tensor> feeds) {
  std::size_t hash = 0;
  for (const Tensor& feed : feeds) {
    hash = mix(hash, feed.rank() + 1);
    for (int64_t size : feed.shape()) hash = mix(hash, size);
  }
  return hash;
}

bool fits(const Variant& variant, std::span<const Tensor> feeds) {
  const std::vector<Shape>& shapes = variant.shapes.shapes;
  return std::equal(feeds.begin(), feeds.end(), shapes.begin(), shapes.end(),
                    [](const Tensor& feed, const Shape& shape) { return feed.shape() == shape; });
}

Variant variant_for(std::span<const Tensor> feeds) { return {FeedShapes::of(feeds)}; }

double count_elements(std::span<const Tensor> feeds) {
  double count = 1;
  for (const Tensor& feed : feeds) count += static_cast<double>(feed.size());
  return count;
}

// Knowing shapes saves the instructions that compute them, and passes over memory.
PlanCache::Costs estimate_costs(const Plan& plan, int nodes, std::span<const Tensor> feeds) {
  double elements = 0;
  for (const Slot& slot : plan.slots) {
    if (slot.info.value || slot.variable != kNone || !slot.info.shape.is_known()) continue;
    double size = 1;  // Shape::size refuses what an untaken branch may ask for.
    for (int64_t dim : slot.info.shape) size *= static_cast<double>(dim);
    elements += size;
  }
  return {.planning = kPlanningPerRequest + kPlanningPerNode * nodes,
          .saving_per_run = kSavingPerNode * nodes,
          .saving_per_fed_element = kSavingPerElement * elements / count_elements(feeds)};
}

// Before the plan has run, a constant that only it holds is one that was folded for it.
std::size_t estimate_bytes(const Plan& plan) {
  std::size_t bytes = plan.instructions.size() * kBytesPerInstruction;
  for (const Slot& slot : plan.slots) {
    bytes += kBytesPerSlot + (slot.info.value.is_exclusive() ? slot.info.value.bytes() : 0);
  }
  return bytes;
}

void specialize(PlanCache::Entry& entry, Variant& variant, std::span<const Tensor> feeds,
                PlanCache::Make make) {
  variant.executable = make(variant.shapes);
  const Plan& plan = variant.executable->plan();
  variant.bytes = estimate_bytes(plan);
  entry.costs = estimate_costs(plan, entry.draft.subgraph.num_nodes, feeds);
}

}  // namespace

std::size_t PlanCache::Hash::operator()(const Request& request) const {
  std::size_t hash = 0;
  for (const auto* outputs : {&request.feeds, &request.fetches}) {
    for (const Output output : *outputs) {
      hash = mix(hash, reinterpret_cast<std::size_t>(output.node) + output.index);
    }
  }
  return hash;
}

PlanCache::Entry& PlanCache::entry_for(const Request& request) {
  auto found = entries_.find(request);
  if (found == entries_.end()) {
    if (entries_.size() >= kMostRequests) {
      entries_.erase(std::min_element(
          entries_.begin(), entries_.end(),
          [](const auto& a, const auto& b) { return a.second.last_used < b.second.last_used; }));
    }
    found = entries_.try_emplace(request).first;
  }
  found->second.last_used = ++clock_;
  return found->second;
}

std::shared_ptr<Executable> PlanCache::choose(Entry& entry, std::span<const Tensor> feeds,
                                              Make make) {
  if (specialize_) {
    if (!entry.first.executable) {
      entry.first = variant_for(feeds);
      specialize(entry, entry.first, feeds, make);
    }
    if (fits(entry.first, feeds)) return entry.first.executable;
    if (auto executable = choose_among_others(entry, feeds, make)) return executable;
  }
  FeedShapes& shapes = entry.generic_shapes;
  if (specialize_ && !entry.generic) shapes = entry.first.shapes;
  // Each new plan gives up an assumption, so there are few.
  if (!shapes.covers(feeds)) {
    shapes.widen(feeds);
    entry.generic = nullptr;
  }
  if (!entry.generic) entry.generic = make(shapes);
  return entry.generic;
}

std::shared_ptr<Executable> PlanCache::choose_among_others(Entry& entry,
                                                           std::span<const Tensor> feeds,
                                                           Make make) {
  if (entry.others.size() >= kMostVariants) {
    std::erase_if(entry.others, [](const auto& other) { return !other.second.executable; });
  }
  Variant& variant = entry.others[hash_of_shapes(feeds)];
  const bool is_new = !fits(variant, feeds);
  if (is_new) variant = variant_for(feeds);
  variant.last_used = clock_;
  if (variant.executable) return variant.executable;

  const Costs& costs = entry.costs;
  variant.saving += costs.saving_per_run + costs.saving_per_fed_element * count_elements(feeds);
  if (entry.passing.executable && fits(entry.passing, feeds)) {
    variant = std::exchange(entry.passing, {});
    variant.last_used = clock_;
  } else if (variant.saving < costs.planning) {
    return nullptr;
  } else if (is_new) {
    // Freed first, so that the new plan takes its memory.
    entry.passing = variant_for(feeds);
    specialize(entry, entry.passing, feeds, make);
    return entry.passing.executable;
  } else {
    specialize(entry, variant, feeds, make);
  }
  std::shared_ptr<Executable> executable = variant.executable;
  evict_variants();
  return executable;
}

// Shapes that lose their plan start afresh, so too many of them cost no more than new ones do.
void PlanCache::evict_variants() {
  std::vector<Variant*> planned;
  std::size_t bytes = 0;
  for (auto& [request, entry] : entries_) {
    for (auto& [hash, variant] : entry.others) {
      if (!variant.executable) continue;
      planned.push_back(&variant);
      bytes += variant.bytes;
    }
  }
  while (bytes > kMostBytes || planned.size() > kMostVariants / 2) {
    const auto oldest = std::min_element(planned.begin(), planned.end(), [](auto* a, auto* b) {
      return a->last_used < b->last_used;
    });
    bytes -= (*oldest)->bytes;
    **oldest = {};
    planned.erase(oldest);
  }
}

}  // namespace flowstone
