#include "backend/cuda/library_call.h"

#include <cstdlib>
#include <unordered_set>

namespace flowstone::cuda {
namespace {

constexpr std::size_t kMostRefusals = 1 << 15;
constexpr float kFloats[] = {0, 1};
constexpr double kDoubles[] = {0, 1};

struct Refusals {
  explicit Refusals(Gpu& /*gpu*/) {}
  std::unordered_set<std::string> problems;
};

const void* factor(DType dtype, int value) {
  if (dtype == DType::kFloat64) return &kDoubles[value];
  return &kFloats[value];
}

}  // namespace

bool try_call(Gpu& gpu, const Identity& problem, std::span<void* const> addresses,
              std::function<void()> issue) {
  Identity identity = problem;
  for (const void* address : addresses) identity.add(address);
  auto& refused = gpu.state<Refusals>().problems;
  bool accepted = false;
  gpu.with_context([&] {
    if (refused.contains(problem.bytes())) return;
    try {
      gpu.call(identity, std::move(issue));
      accepted = true;
    } catch (const Error& error) {
      if (error.code() != Code::kUnimplemented) throw;
      if (refused.size() == kMostRefusals) refused.clear();
      refused.insert(problem.bytes());
    }
  });
  return accepted;
}

bool allows_tf32() {
  static const bool allowed = [] {
    const char* value = std::getenv("FLOWSTONE_TF32");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return allowed;
}

void require_no_epilogue(const Epilogue& epilogue) {
  if (epilogue != Epilogue()) fail(Code::kInternal, "A product on a GPU takes no epilogue");
}

bool settle_if_empty(Gpu& gpu, const Tensor& a, const Tensor& b, Tensor& out) {
  if (out.size() == 0) return true;
  if (a.size() > 0 && b.size() > 0) return false;
  gpu.fill(out.address(), 0, out.bytes());
  return true;
}

const void* one_for(DType dtype) { return factor(dtype, 1); }
const void* zero_for(DType dtype) { return factor(dtype, 0); }

}  // namespace flowstone::cuda
