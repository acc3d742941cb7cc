#include "runtime/transfers.h"

#include <algorithm>
#include <optional>

#include "graph/typing.h"
#include "plan/gpu_forms.h"

namespace flowstone {
namespace {

// From this size on, a constant also keeps its copy from run to run.
constexpr std::size_t kLeastUploadedBytes = 1024;

// As opposed to indices, labels, axes and sizes.
bool is_data(const Node& node, int input) {
  const Signature::Argument& argument = *arguments_of(node)[input];
  const std::string& type = argument.type_attr;
  return (type == "T" || type == "Tparams" || type == "dtype") && argument.name != "targets";
}

}  // namespace

Transfers::Transfers(const Plan& plan, std::span<Tensor> slots,
                     std::span<const Backend* const> gpus)
    : plan_(plan),
      slots_(slots),
      gpus_(gpus),
      routes_(plan.instructions.size()),
      copies_(slots.size()),
      unsettled_(gpus.size()) {
  for (std::size_t at = 0; at < routes_.size(); ++at) {
    const Instruction& instruction = plan.instructions[at];
    if (instruction.kind != Instruction::Kind::kKernel &&
        instruction.kind != Instruction::Kind::kMap) {
      continue;
    }
    for (int i = 0; i < std::ssize(instruction.inputs); ++i)
      routes_[at].push_back(route_of(instruction, i));
  }
}

Transfers::Route Transfers::route_of(const Instruction& instruction, int input) const {
  const int slot = instruction.inputs[input];
  const bool is_kernel = instruction.kind == Instruction::Kind::kKernel;
  if (slot == kNone || (is_kernel && leaves_in_place(*instruction.node, input)))
    return Route::kAnywhere;
  if (instruction.gpu == kNone) return Route::kHost;
  const DType dtype = plan_.slots[slot].info.dtype;
  return is_kernel && (dtype == DType::kInt32 || dtype == DType::kInt64) &&
                 !is_data(*instruction.node, input)
             ? Route::kIndices
             : Route::kDevice;
}

Tensor* Transfers::find_copy(int slot, Device* device) {
  for (Tensor& copy : copies_[slot]) {
    if (copy.device() == device) return &copy;
  }
  return nullptr;
}

Tensor& Transfers::copy_on(int slot, Device* device) {
  if (slots_[slot].device() == device) return slots_[slot];
  if (Tensor* copy = find_copy(slot, device)) return *copy;
  // Copies must not move while an instruction points at them.
  copies_[slot].reserve(gpus_.size() + 1);
  if (plan_.slots[slot].info.constant() != nullptr) copied_constants_.push_back(slot);
  if (device != nullptr) return copies_[slot].emplace_back(on_host(slot).on(device));
  settle();
  return copies_[slot].emplace_back(slots_[slot].on_host());
}

Tensor& Transfers::on_host(int slot) { return copy_on(slot, nullptr); }

void Transfers::gather_inputs(int at, std::span<Tensor*> inputs) {
  const Instruction& instruction = plan_.instructions[at];
  Device* const device = instruction.gpu == kNone ? nullptr : gpus_[instruction.gpu]->device();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int slot = instruction.inputs[i];
    if (slot == kNone) continue;
    Tensor& value = slots_[slot];
    const Route route = routes_[at][i];
    inputs[i] = &value;
    if (!value || !is_plain(value.dtype())) continue;
    if (route == Route::kHost) {
      inputs[i] = &on_host(slot);
    } else if (route == Route::kAnywhere) {
      if (Tensor* copy = find_copy(slot, device)) inputs[i] = copy;
    } else if (value.device() != nullptr ||
               (route == Route::kDevice && value.bytes() >= kLeastUploadedBytes)) {
      inputs[i] = &copy_on(slot, device);
    }
  }
}

void Transfers::finish() {
  for (const int slot : plan_.feeds) copies_[slot].clear();
  for (const Plan::Fetch& fetch : plan_.fetches) {
    if (fetch.slot != kNone) copies_[fetch.slot].clear();
  }
  for (const int slot : copied_constants_) copies_[slot].clear();
  copied_constants_.clear();
  for (const Backend* gpu : gpus_) {
    if (gpu != nullptr) gpu->submit();
  }
}

void Transfers::note_checks(const Instruction& instruction) {
  if (instruction.gpu == kNone) return;
  unsettled_[instruction.gpu].resize(gpus_[instruction.gpu]->unsettled_checks(), &instruction);
}

void Transfers::settle() {
  std::optional<Failure> first;
  for (std::size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    if (unsettled_[gpu].empty()) continue;
    const std::vector<const Instruction*> owners = std::exchange(unsettled_[gpu], {});
    std::optional<LateError> late = gpus_[gpu]->settle_checks();
    if (!late) continue;
    const Instruction* owner = owners[std::min<std::size_t>(late->check, owners.size() - 1)];
    if (!first || owner < first->instruction) first = {owner, std::move(late->error)};
  }
  if (first) throw Failure(*first);
}

void Transfers::abandon() noexcept {
  try {
    settle();
  } catch (...) {
    return;  // the error that ended the run stands
  }
}

void Transfers::wait() const {
  for (const Backend* gpu : gpus_) {
    if (gpu != nullptr) gpu->wait();
  }
}

}  // namespace flowstone
