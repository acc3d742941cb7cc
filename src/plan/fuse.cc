// Joins elementwise instructions, so that a chain of them passes over memory once. An instruction
// only ever moves later: into its consumers, or into a map that reads the same tensor. No result
// changes by a bit.

#include <algorithm>

#include "core/contains.h"
#include "graph/op.h"
#include "plan/passes.h"
#include "plan/uses.h"

namespace flowstone {
namespace {

using Kind = Instruction::Kind;

constexpr std::size_t kMostCalls = 64;
// More streams than this defeat the hardware's prefetchers.
constexpr std::size_t kMostOutputs = 8;
constexpr std::size_t kMostCopies = 4;
// In instructions. Further on, the other inputs would have left the cache.
constexpr int kFarthestSibling = 32;

// A value that is broadcast would be computed again for every repetition.
bool is_worth_inlining(const Shape& producer, const Shape& consumer) {
  return producer == consumer || producer.size() == 1 ||
         (!producer.has_rank() && !consumer.has_rank());
}

// Puts the calls in running order, each once, and lists what they take from outside.
void finish(Instruction& map) {
  Ids made;
  std::reverse(map.calls.begin(), map.calls.end());
  for (MapCall& call : std::exchange(map.calls, {})) {
    if (contains(made, call.output)) continue;
    made.push_back(call.output);
    map.calls.push_back(std::move(call));
  }
  list_inputs(map);
}

// One sweep from the end of a plan. Meanwhile, the calls of the maps passed are in reverse.
class Fusion {
 public:
  Fusion(Plan& plan, bool joins_siblings)
      : plan_(plan),
        joins_siblings_(joins_siblings),
        end_(static_cast<int>(plan.instructions.size())),
        next_barrier_(end_),
        next_write_(end_),
        users_(plan.slots.size()) {}

  void run() {
    for (const Plan::Fetch& fetch : plan_.fetches) {
      if (fetch.slot != kNone) note_use(fetch.slot, end_);
    }
    for (int at = end_ - 1; at >= 0; --at) visit(at);
    std::erase_if(plan_.instructions, [](const Instruction& map) {
      return map.kind == Kind::kMap && map.calls.empty();
    });
    for (Instruction& instruction : plan_.instructions) {
      if (instruction.kind == Kind::kMap) finish(instruction);
    }
  }

 private:
  const Shape& shape_of(int slot) const { return plan_.slots[slot].info.shape; }
  int first_use(int slot) const { return users_[slot].empty() ? end_ : users_[slot][0]; }

  void note_use(int slot, int at) {
    Ids& users = users_[slot];
    const int* place = std::lower_bound(users.begin(), users.end(), at);
    if (place == users.end() || *place != at) users.insert(place - users.begin(), at);
    if (users.size() > kMostCopies + 1) users.pop_back();
  }

  bool has_room(int at, const Instruction& guest) const {
    if (at == end_) return false;
    const Instruction& host = plan_.instructions[at];
    return host.kind == Kind::kMap && host.guard == guest.guard && host.frame == guest.frame &&
           host.gpu == guest.gpu && host.calls.size() + guest.calls.size() <= kMostCalls;
  }

  bool can_inline(int at, const Instruction& guest) const {
    return has_room(at, guest) && is_worth_inlining(shape_of(guest.outputs[0]),
                                                    shape_of(plan_.instructions[at].outputs[0]));
  }

  // Past a barrier, the outputs could come to wait for what the barrier waits for.
  bool can_output(int at, const Instruction& guest) const {
    if (at > next_barrier_ || !has_room(at, guest)) return false;
    const Ids& outputs = plan_.instructions[at].outputs;
    return plan_.have_one_shape(guest.outputs[0], outputs[0]) &&
           outputs.size() + guest.outputs.size() <= kMostOutputs;
  }

  // Whether computing it again reads no more than loading its result would.
  bool is_cheap(const Instruction& map) const {
    const std::string& type = map.node->type();
    const Shape& shape = shape_of(map.outputs[0]);
    if (shape.rank() < 1 ||
        (type != "Add" && type != "AddV2" && type != "Sub" && type != "Mul" && type != "Neg")) {
      return false;
    }
    const auto is_smaller = [&](int slot) {
      return shape_of(slot).is_known() && shape_of(slot) != shape;
    };
    return std::count_if(map.inputs.begin(), map.inputs.end(), is_smaller) + 1 >=
           std::ssize(map.inputs);
  }

  // The maps that can compute a single call along with their own.
  Ids consumers_for(const Instruction& map) const {
    const Ids& users = users_[map.outputs[0]];
    if (users.empty()) return {};
    if ((users.size() == 1 || (users.size() <= kMostCopies && is_cheap(map))) &&
        std::all_of(users.begin(), users.end(), [&](int user) { return can_inline(user, map); })) {
      return users;
    }
    return can_output(users[0], map) ? Ids{users[0]} : Ids();
  }

  // A map nearby that reads a whole tensor which this one reads or makes.
  Ids sibling_for(const Instruction& map, int at) const {
    int limit = std::min(next_write_, at + kFarthestSibling);
    for (int slot : map.outputs) limit = std::min(limit, first_use(slot));
    for (const Ids* slots : {&map.outputs, &map.inputs}) {
      for (int slot : *slots) {
        const int host = first_use(slot);
        if (host <= limit && plan_.have_one_shape(slot, map.outputs[0]) && can_output(host, map))
          return {host};
      }
    }
    return {};
  }

  void visit(int at) {
    Instruction& guest = plan_.instructions[at];
    Ids hosts;
    if (guest.kind == Kind::kMap) {
      std::reverse(guest.calls.begin(), guest.calls.end());
      if (!guest.is_required)
        hosts = joins_siblings_ ? sibling_for(guest, at) : consumers_for(guest);
    }
    for (int position : hosts) {
      Instruction& host = plan_.instructions[position];
      host.calls.insert(host.calls.end(), guest.calls.begin(), guest.calls.end());
      for (int slot : guest.outputs) {
        if (users_[slot] != hosts) host.outputs.push_back(slot);
      }
    }
    if (hosts.empty()) {
      hosts = {at};
    } else {
      guest.calls.clear();
    }
    for (int slot : guest.inputs) {
      if (slot == kNone) continue;
      for (int host : hosts) note_use(slot, host);
    }
    if (guest.kind != Kind::kKernel) return;
    if (guest.node->op->effect == Effect::kBarrier) next_barrier_ = at;
    if (guest.node->op->writes()) next_write_ = at;
  }

  Plan& plan_;
  bool joins_siblings_;
  int end_;
  int next_barrier_;
  int next_write_;
  // The first few instructions to use each slot, as they stand after fusion. A fetch is at `end_`.
  std::vector<Ids> users_;
};

}  // namespace

void fuse_maps(Plan& plan) {
  for (const bool joins_siblings : {false, true}) Fusion(plan, joins_siblings).run();
}

}  // namespace flowstone
