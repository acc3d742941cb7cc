#include "plan/guards.h"

#include <algorithm>
#include <set>

#include "graph/flow_context.h"

namespace flowstone {

using Kind = Instruction::Kind;

Guards::Guards(Plan& plan) : plan_(plan) {
  add({});
  add({});
}

int Guards::add(Flag flag) {
  if (!flags_.empty()) {
    flag.depth = std::max(flags_[flag.implied[0]].depth, flags_[flag.implied[1]].depth) +
                 (flag.predicate == kNone ? 0 : 1);
  }
  flags_.push_back(flag);
  plan_.num_flags = static_cast<int>(flags_.size());
  return plan_.num_flags - 1;
}

bool Guards::implies(int a, int b) const {
  if (a == b || b == kAlways || a == kNever) return true;
  if (b == kNever) return false;
  // b is a conjunction of conditions. All must be among those that a stands on.
  std::set<int> held;
  std::set<std::pair<int, bool>> sides;
  for (Ids stack = {a}; !stack.empty();) {
    const int flag = stack.back();
    stack.pop_back();
    if (flag == b) return true;
    if (!held.insert(flag).second) continue;
    sides.emplace(flags_[flag].predicate, flags_[flag].side);
    stack.append(flags_[flag].implied);
  }
  for (Ids stack = {b}; !stack.empty();) {
    const int id = stack.back();
    const Flag& flag = flags_[id];
    stack.pop_back();
    if (!held.insert(id).second) continue;
    const bool is_conjunction = flag.implied[1] != kAlways;
    if (!is_conjunction &&
        (flag.predicate == kNone || !sides.contains({flag.predicate, flag.side}))) {
      return false;
    }
    stack.append(flag.implied);
  }
  return true;
}

std::array<int, 2> Guards::branch(const Node& node, int predicate, int guard, int frame) {
  const auto [found, is_new] = branches_.try_emplace({predicate, guard, frame}, plan_.num_flags);
  const std::array<int, 2> sides = {found->second, found->second + 1};
  if (is_new) {
    // Bare Switch nodes nest without the graph's contexts.
    require(flags_[guard].depth < kDeepestNesting,
            "branches and loops nest more than {} deep at '{}'", kDeepestNesting, node.name);
    add({{guard, kAlways}, predicate, false});
    add({{guard, kAlways}, predicate, true});
    plan_.instructions.push_back({.kind = Kind::kBranch,
                                  .node = &node,
                                  .guard = guard,
                                  .frame = frame,
                                  .inputs = {predicate},
                                  .flags = {sides[0], sides[1]}});
  }
  return sides;
}

int Guards::both(int a, int b, int frame) {
  if (a > b) std::swap(a, b);
  if (a == kNever) return a;
  if (implies(b, a)) return b;
  if (implies(a, b)) return a;
  const auto [found, is_new] = conjunctions_.try_emplace({a, b}, plan_.num_flags);
  if (is_new) {
    plan_.instructions.push_back(
        {.kind = Kind::kBoth, .frame = frame, .flags = {a, b, add({{a, b}})}});
  }
  return found->second;
}

int Guards::known_union(const Ids& guards) const {
  if (guards.size() != 2) return kNone;
  const Flag& a = flags_[guards[0]];
  const Flag& b = flags_[guards[1]];
  const bool are_siblings = a.predicate != kNone && a.predicate == b.predicate &&
                            a.side != b.side && a.implied == b.implied;
  return are_siblings ? a.implied[0] : kNone;
}

int Guards::add_union(const Ids& guards) {
  int common = guards[0];
  while (!std::all_of(guards.begin(), guards.end(),
                      [&](int guard) { return implies(guard, common); })) {
    common = flags_[common].implied[0];
  }
  return add({{common, kAlways}});
}

}  // namespace flowstone
