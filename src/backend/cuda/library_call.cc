#include "backend/cuda/library_call.h"

#include <cstdlib>
#include <unordered_map>

namespace flowstone::cuda {
namespace {

constexpr std::size_t kMostVerdicts = 1 << 15;
constexpr float kFloats[] = {0, 1};
constexpr double kDoubles[] = {0, 1};

struct Verdicts {
  explicit Verdicts(Gpu& /*gpu*/) {}
  std::unordered_map<std::string, bool> is_accepted;
};

bool is_accepted_now(Gpu& gpu, const Identity& identity, std::function<void()> issue) {
  gpu.submit();  // so that no failure of earlier work passes for a refusal
  try {
    gpu.call(identity, std::move(issue));
    gpu.submit();
  } catch (const Error& error) {
    if (error.code() != Code::kUnimplemented) throw;
    return false;
  }
  return true;
}

const void* factor(DType dtype, int value) {
  if (dtype == DType::kFloat64) return &kDoubles[value];
  return &kFloats[value];
}

}  // namespace

bool try_call(Gpu& gpu, const Identity& problem, std::span<void* const> addresses,
              std::function<void()> issue) {
  Identity identity = problem;
  for (const void* address : addresses) identity.add(address);
  auto& verdicts = gpu.state<Verdicts>().is_accepted;
  bool accepted = false;
  gpu.with_context([&] {
    if (const auto found = verdicts.find(problem.bytes()); found != verdicts.end()) {
      accepted = found->second;
      if (accepted) gpu.call(identity, std::move(issue));
      return;
    }
    accepted = is_accepted_now(gpu, identity, std::move(issue));
    if (verdicts.size() == kMostVerdicts) verdicts.clear();
    verdicts.emplace(problem.bytes(), accepted);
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
