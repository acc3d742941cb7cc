#include "graph/op.h"

#include <map>
#include <memory>
#include <mutex>

namespace flowstone {
namespace {

// Signatures are parsed on first use, which keeps them out of start-up.
struct Entry {
  OpDef definition;
  std::once_flag parsed;
  std::unique_ptr<Op> op;
};

std::map<std::string_view, Entry>& registry() {
  // Never destroyed: other threads may still run graphs while the process exits.
  static auto* const entries = new std::map<std::string_view, Entry>;
  return *entries;
}

}  // namespace

OpRegistration::OpRegistration(std::span<const OpDef> definitions) {
  for (const OpDef& definition : definitions) {
    const std::string_view name = definition.signature.substr(0, definition.signature.find('('));
    const auto [entry, is_new] = registry().try_emplace(name);
    if (!is_new) fail(Code::kInternal, "op {} is defined twice", name);
    entry->second.definition = definition;
  }
}

const Op* find_op(std::string_view name) {
  const auto found = registry().find(name);
  if (found == registry().end()) return nullptr;
  Entry& entry = found->second;
  std::call_once(entry.parsed, [&] {
    entry.op =
        std::make_unique<Op>(Op{entry.definition, parse_signature(entry.definition.signature)});
  });
  return entry.op.get();
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : registry()) names.emplace_back(name);
  return names;
}

void no_gradient(GradientContext& /*g*/) {}

}  // namespace flowstone
