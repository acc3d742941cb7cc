#pragma once

#include <deque>
#include <string>
#include <vector>

#include "ops/common.h"

namespace flowstone {

template <class State>
State& state_behind(const Tensor& handle, std::string_view what) {
  auto* state = handle.size() == 1 ? dynamic_cast<State*>(handle.data<Handle>()->get()) : nullptr;
  require(state != nullptr, "expected the handle of one {}", what);
  return *state;
}

// Registers ops whose names end in V2, and each again under the name that it has in old graphs.
// There the handles are references to strings, which only these same ops can use.
class RegistrationWithOldNames {
 public:
  explicit RegistrationWithOldNames(std::span<const OpDef> definitions)
      : all_(with_old_names(definitions)), registration_(all_) {}

 private:
  std::vector<OpDef> with_old_names(std::span<const OpDef> definitions) {
    std::vector<OpDef> all(definitions.begin(), definitions.end());
    for (OpDef old : definitions) {
      old.signature = signatures_.emplace_back(old.signature).erase(old.signature.find("V2("), 2);
      all.push_back(old);
    }
    return all;
  }

  std::deque<std::string> signatures_;
  std::vector<OpDef> all_;
  OpRegistration registration_;
};

}  // namespace flowstone
