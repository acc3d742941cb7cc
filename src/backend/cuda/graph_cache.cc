#include "backend/cuda/graph_cache.h"

#include <algorithm>
#include <utility>

namespace flowstone::cuda {
namespace {

// A graph gives way only after this many batches without a use. Otherwise a step of more batches
// than the cache holds would capture each of them every time.
constexpr std::uint64_t kStaleAfter = 16 * GraphCache::kMostGraphs;

// Null on any failure. Nothing has run then, and a lasting fault shows when the batch is issued.
CUgraphExec capture(const Batch& batch, CUstream stream) {
  const Driver& api = driver();
  // In this mode, and on a non-blocking stream, what other threads do cannot spoil the capture.
  if (api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) != CUDA_SUCCESS) {
    return nullptr;
  }
  bool is_whole = true;
  try {
    batch.issue(stream);
  } catch (const std::exception&) {
    is_whole = false;
  }
  CUgraph graph = nullptr;
  if (api.cuStreamEndCapture(stream, &graph) != CUDA_SUCCESS || graph == nullptr) return nullptr;
  CUgraphExec runnable = nullptr;
  is_whole = is_whole && api.cuGraphInstantiateWithFlags(&runnable, graph, 0) == CUDA_SUCCESS;
  check(api.cuGraphDestroy(graph), "cuGraphDestroy");
  return is_whole ? runnable : nullptr;
}

// The driver lets a graph that is still running finish first.
void destroy(CUgraphExec graph) {
  if (graph != nullptr) check(driver().cuGraphExecDestroy(graph), "cuGraphExecDestroy");
}

}  // namespace

CUgraphExec GraphCache::find_or_capture(const Batch& batch, CUstream stream) {
  if (batch.size() < 2) return nullptr;
  ++clock_;
  const std::size_t hash = std::hash<std::string>()(batch.bytes());
  if (const auto found = entries_.find(hash); found != entries_.end()) {
    Entry& entry = found->second;
    if (entry.bytes != batch.bytes()) return nullptr;
    entry.last_use = clock_;
    return entry.graph;
  }
  if (!seen_.contains(hash)) {
    seen_.add(hash);
    return nullptr;
  }
  if (!make_room()) return nullptr;
  Entry& entry = entries_[hash] = {batch.bytes(), nullptr, clock_};
  entry.graph = capture(batch, stream);
  return entry.graph;
}

void GraphCache::clear() {
  for (const auto& [hash, entry] : std::exchange(entries_, {})) destroy(entry.graph);
  seen_ = {};
}

bool GraphCache::make_room() {
  if (entries_.size() < kMostGraphs) return true;
  const auto oldest = std::min_element(
      entries_.begin(), entries_.end(),
      [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; });
  if (clock_ - oldest->second.last_use < kStaleAfter) return false;
  destroy(entries_.extract(oldest).mapped().graph);
  return true;
}

}  // namespace flowstone::cuda
