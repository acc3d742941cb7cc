#include "backend/cpu/simd_targets.h"

#include <hwy/targets.h>

#include "core/error.h"

namespace flowstone {
namespace {

// Asked once, because asking also resets Highway's choice.
const std::vector<int64_t>& usable_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const int64_t target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_simd_target(std::string_view name) {
  std::string known;
  for (const int64_t target : usable_targets()) {
    if (name.empty() || name == hwy::TargetName(target)) {
      hwy::GetChosenTarget().Update(target);
      return;
    }
    known += text("{}{}", known.empty() ? "" : ", ", hwy::TargetName(target));
  }
  fail(Code::kInvalidArgument, "no SIMD target '{}' on this machine, which has {}", name, known);
}

}  // namespace flowstone
