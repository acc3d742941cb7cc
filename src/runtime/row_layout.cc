#include "runtime/row_layout.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/rounding.h"
#include "graph/kernel_context.h"
#include "graph/op.h"

namespace flowstone {
namespace {

// What a block keeps alive should fit the second-level cache, beside the weights.
constexpr int64_t kLiveBytes = 192 << 10;
// A step's fixed cost is small beside the time for this much.
constexpr int64_t kStepWork = 20 << 10;
// A product reads its weights again for every block.
constexpr int64_t kRowsToRepayWeights = 64;
// Less than this in all is not worth a second thread.
constexpr int64_t kLeastWork = 256 << 10;
// A step that has this much for each thread scales well on its own.
constexpr int64_t kThreadWork = 64 << 10;

int64_t bytes_of(const TensorInfo& info, int first_axis) {
  return info.shape.slice(first_axis).size() * static_cast<int64_t>(size_of(info.dtype));
}

// The share of the threads' time that goes into work.
double efficiency(const RowLayout::Cut& cut, int threads) {
  return static_cast<double>(cut.units) /
         static_cast<double>(divide_up(cut.blocks, threads) * threads * cut.size);
}

}  // namespace

RowLayout::RowLayout(const Plan& plan, std::span<const Instruction> members) {
  std::unordered_map<int, int> positions;
  const auto value_of = [&](int slot, bool is_input) {
    const auto [found, is_new] = positions.try_emplace(slot, static_cast<int>(values.size()));
    if (is_new) values.push_back({.slot = slot, .is_input = is_input, .is_kept = !is_input});
    return found->second;
  };
  for (const Instruction& member : members) {
    Step& step = steps.emplace_back();
    step.instruction = &member;
    for (int i = 0; i < std::ssize(member.inputs); ++i) {
      const int slot = member.inputs[i];
      step.inputs.push_back(member.rows.cuts(i) ? value_of(slot, true) : kNone);
      if (!member.rows.cuts(i)) whole_inputs_.push_back(slot);
    }
    if (member.rows.kind == RowUse::Kind::kApart) {
      for (const int slot : member.outputs) step.outputs.push_back(value_of(slot, false));
    }
    for (const int slot : member.releases) {
      const auto found = positions.find(slot);
      if (found == positions.end() || values[found->second].is_input) continue;
      values[found->second].is_kept = false;
      step.releases.push_back(found->second);
    }
  }
  std::sort(whole_inputs_.begin(), whole_inputs_.end());
  whole_inputs_.resize(std::unique(whole_inputs_.begin(), whole_inputs_.end()) -
                       whole_inputs_.begin());
  find_units(plan);
  find_kept();
  weigh(plan);
}

void RowLayout::find_units(const Plan& plan) {
  // An unknown number of rows is the same for all values, and as -1 gives each one row in a unit.
  const auto rows_of = [&](int slot) { return std::abs(plan.slots[slot].info.shape[0]); };
  int64_t units = 0;
  for (const Value& value : values) units = std::gcd(units, rows_of(value.slot));
  for (const Step& step : steps) {
    if (step.instruction->has_epilogue())
      units = std::gcd(units, rows_of(step.instruction->epilogue.product));
  }
  for (Value& value : values) {
    value.rows = rows_of(value.slot) / units;
    value.bytes = value.rows * bytes_of(plan.slots[value.slot].info, 1);
  }
  for (Step& step : steps) {
    const Instruction& member = *step.instruction;
    if (member.has_epilogue()) step.product_rows = rows_of(member.epilogue.product) / units;
    if (member.rows.kind == RowUse::Kind::kApart) continue;
    const Value& summed = values[step.inputs[0]];
    const Shape& shape = plan.slots[summed.slot].info.shape;
    step.summed_rows = summed.rows * shape.slice(1, member.rows.summed_axes).size();
    summed_units_ = std::max(summed_units_,
                             RowUse::kSummedRows / std::gcd(RowUse::kSummedRows, step.summed_rows));
  }
}

// Keeping a reshape's input in its place saves a copy.
void RowLayout::find_kept() {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Instruction& member = *step->instruction;
    for (const int input : step->inputs) {
      if (input != kNone && step->is_sum()) values[input].is_summed = true;
    }
    if (member.kind != Instruction::Kind::kKernel || member.node->op->kernel != reshape_kernel ||
        !values[step->outputs[0]].is_kept) {
      continue;
    }
    step->is_repeated = true;
    values[step->outputs[0]].is_kept = false;
    values[step->inputs[0]].is_kept = true;
  }
}

void RowLayout::weigh(const Plan& plan) {
  int64_t live = 0;
  int64_t most_live = 1;
  int64_t repaying_units = 1;
  for (const Step& step : steps) {
    const Instruction& member = *step.instruction;
    int64_t work = 0;
    for (const int output : step.outputs) work += values[output].bytes;
    most_live = std::max(most_live, live += work);
    for (const int released : step.releases) live -= values[released].bytes;
    for (const int output : step.outputs) live -= values[output].is_kept ? values[output].bytes : 0;
    if (member.rows.multiplies) {
      const int64_t rows = values[step.inputs[0]].rows;
      least_units_ = std::max(least_units_, divide_up(RowUse::kLeastMultipliedRows, rows));
      repaying_units = std::max(repaying_units, divide_up(kRowsToRepayWeights, rows));
      work += rows * bytes_of(plan.slots[member.inputs[1]].info, 0) / 16;
    }
    work_ += work;
    heaviest_work_ = std::max(heaviest_work_, work);
  }
  ideal_units_ = std::max(
      {kLiveBytes / most_live, divide_up(kStepWork * std::ssize(steps), work_), repaying_units});
}

int64_t RowLayout::units_in(std::span<const Tensor> slots) const {
  for (const int slot : whole_inputs_) {
    if (!slots[slot]) return 0;
  }
  int64_t units = kUnknown;
  for (const Value& value : values) {
    if (!value.is_input) continue;
    if (!slots[value.slot]) return 0;
    const int64_t own = slots[value.slot].shape()[0] / value.rows;
    if (units != kUnknown && own != units) return 0;
    units = own;
  }
  return units;
}

std::optional<RowLayout::Cut> RowLayout::cut_for(std::span<const Tensor> slots, int threads) const {
  const int64_t units = units_in(slots);
  if (units < 2 * least_units_ || units * work_ < kLeastWork) return std::nullopt;
  threads = static_cast<int>(std::min<int64_t>(threads, 2 * units * work_ / kLeastWork));
  const auto in_blocks_of = [&](int64_t size, bool has_sums) {
    return Cut{units, size, (units - least_units_) / size + 1, has_sums};
  };
  const int64_t wanted = divide_up(divide_up(units, ideal_units_), threads) * threads;
  Cut cut = in_blocks_of(std::max(divide_up(units, wanted), least_units_), false);
  if (summed_units_ > 0 && summed_units_ <= 4 * cut.size) {
    const int64_t pieces = std::max<int64_t>(1, (cut.size + summed_units_ / 2) / summed_units_);
    const Cut aligned = in_blocks_of(pieces * summed_units_, true);
    if (aligned.size >= least_units_ &&
        efficiency(aligned, threads) >= 0.8 * efficiency(cut, threads)) {
      cut = aligned;
    }
  }
  const bool wastes_threads =
      efficiency(cut, threads) < 0.7 && units * heaviest_work_ >= threads * kThreadWork;
  return cut.blocks < 2 || wastes_threads ? std::nullopt : std::optional(cut);
}

}  // namespace flowstone
