#include "runtime/plan_cache.h"

#include <algorithm>

#include "core/hash.h"

namespace flowstone {
namespace {

using Variant = PlanCache::Variant;

// Programs that add nodes between runs would otherwise pile up plans without end.
constexpr std::size_t kMostRequests = 1024;
constexpr std::size_t kMostVariants = 4096;  // of one request, with or without plans
// For the plans in Entry::others, of all requests together.
constexpr std::size_t kMostBytes = std::size_t{96} << 20;

// In nanoseconds, from the training steps in bench/.
constexpr double kPlanningPerRequest = 30000;
constexpr double kPlanningPerNode = 2500;
constexpr double kSavingPerNode = 500;
constexpr double kSavingPerElement = 0.02;
// A plan that others have pushed out of the processor's caches starts slowly.
constexpr double kLoadingPerByte = 0.1;
// A generic plan with this share of instructions more than a specialised one loses the full saving.
constexpr double kFullExcess = 0.25;

// With the executor's share.
constexpr std::size_t kBytesPerSlot = sizeof(Slot) + sizeof(Tensor);
constexpr std::size_t kBytesPerInstruction = 3000;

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
  entry.costs.bytes = variant.bytes;
}

// What a plan of their own would save these feeds in this run. It may be a loss.
double estimate_saving(const PlanCache::Entry& entry, std::span<const Tensor> feeds,
                       bool is_repeat) {
  const double full =
      entry.costs.saving_per_run + entry.costs.saving_per_fed_element * count_elements(feeds);
  if (is_repeat) return full;
  const auto length = [](const Executable& executable) {
    return static_cast<double>(executable.plan().instructions.size() + 1);
  };
  const double excess = length(*entry.generic) / length(*entry.first.executable) - 1;
  return full * std::clamp(excess / kFullExcess, 0.0, 1.0) -
         kLoadingPerByte * kBytesPerInstruction * length(*entry.first.executable);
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
    if (fits(entry.first, feeds)) {
      entry.latest_hash = 0;
      return entry.first.executable;
    }
    if (!entry.generic) entry.generic_shapes = entry.first.shapes;
  }
  // Each new plan gives up an assumption, so there are few.
  if (!entry.generic_shapes.covers(feeds)) {
    entry.generic_shapes.widen(feeds);
    entry.generic = nullptr;
  }
  if (!entry.generic) entry.generic = make(entry.generic_shapes);
  return specialize_ ? choose_among_others(entry, feeds, make) : entry.generic;
}

std::shared_ptr<Executable> PlanCache::choose_among_others(Entry& entry,
                                                           std::span<const Tensor> feeds,
                                                           Make make) {
  if (entry.others.size() >= kMostVariants) {
    std::erase_if(entry.others, [](const auto& other) { return !other.second.executable; });
  }
  const std::size_t hash = hash_of_shapes(feeds);
  const bool is_repeat = std::exchange(entry.latest_hash, hash) == hash;
  Variant& variant = entry.others[hash];
  const bool is_new = !fits(variant, feeds);
  if (is_new) variant = variant_for(feeds);
  variant.last_used = clock_;
  if (variant.executable) return variant.executable;

  const double saving = estimate_saving(entry, feeds, is_repeat);
  if (variant.saving == 0) variant.saving_since = clock_;
  variant.saving += std::max(saving, 0.0);
  const bool is_passing = entry.passing.executable && fits(entry.passing, feeds);
  if (!is_new && variant.saving >= entry.costs.planning) {
    variant.saving = 0;
    if (make_room(entry.costs.bytes, variant.saving_since)) {
      if (!is_passing) specialize(entry, variant, feeds, make);
      if (is_passing) variant = std::exchange(entry.passing, {});
      variant.last_used = clock_;
      return variant.executable;
    }
  }
  if (is_passing) return entry.passing.executable;
  if (saving < entry.costs.planning) return entry.generic;
  // Freed first, so that the new plan takes its memory.
  entry.passing = variant_for(feeds);
  specialize(entry, entry.passing, feeds, make);
  return entry.passing.executable;
}

// Drops the least recently used plans, but none that is in use: with more shapes than fit, they
// would only push each other out.
bool PlanCache::make_room(std::size_t bytes, int64_t idle_since) {
  std::vector<Variant*> planned;
  for (auto& [request, entry] : entries_) {
    for (auto& [hash, variant] : entry.others) {
      if (!variant.executable) continue;
      planned.push_back(&variant);
      bytes += variant.bytes;
    }
  }
  while (!planned.empty() && (bytes > kMostBytes || planned.size() >= kMostVariants / 2)) {
    const auto oldest = std::min_element(planned.begin(), planned.end(), [](auto* a, auto* b) {
      return a->last_used < b->last_used;
    });
    if ((*oldest)->last_used >= idle_since) return false;
    bytes -= (*oldest)->bytes;
    **oldest = {};
    planned.erase(oldest);
  }
  return true;
}

}  // namespace flowstone
