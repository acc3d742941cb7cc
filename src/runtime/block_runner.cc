#include "runtime/block_runner.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/contains.h"
#include "core/thread_pool.h"
#include "graph/call_kernel.h"
#include "graph/op.h"
#include "runtime/epilogue.h"
#include "runtime/trace.h"

namespace flowstone {

// One thread's values for one block at a time. Windows on whole tensors are borrowed, so threads
// share no reference counts, and nothing is overwritten in place that others may see.
class BlockRunner::Worker {
 public:
  explicit Worker(BlockRunner& runner)
      : runner_(runner),
        layout_(runner.layout_),
        values_(layout_.values.size()),
        states_(layout_.steps.size()) {
    for (std::size_t at = 0; at < states_.size(); ++at) bind(layout_.steps[at], states_[at]);
  }

  void run(int64_t block, bool is_timed) {
    const RowLayout::Cut& cut = runner_.cut_;
    first_ = block * cut.size;
    units_ = block + 1 < cut.blocks ? cut.size : cut.units - first_;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (layout_.values[i].is_input) values_[i] = window(layout_.values[i]);
    }
    int64_t start = is_timed ? Trace::now() : 0;
    for (std::size_t at = 0; at < states_.size(); ++at) {
      run_step(at);
      for (const int value : layout_.steps[at].releases) values_[value].reset();
      if (!is_timed) continue;
      const int64_t end = Trace::now();
      states_[at].nanoseconds += end - std::exchange(start, end);
    }
    for (Tensor& value : values_) value.reset();
  }

  int64_t take_time(std::size_t step) { return std::exchange(states_[step].nanoseconds, 0); }

 private:
  struct State {
    SmallVector<Tensor*, 4> inputs;
    SmallVector<Tensor*, 2> outputs;
    SmallVector<Tensor*, 2> dying;
    std::vector<TensorInfo> expected;  // for an epilogue: the product and the result
    KernelCache cache;
    int64_t nanoseconds = 0;
  };

  void bind(const RowLayout::Step& step, State& state) {
    const Instruction& member = *step.instruction;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      const int value = step.inputs[i];
      state.inputs.push_back(value == kNone ? &runner_.slots_[member.inputs[i]] : &values_[value]);
      if (contains(step.releases, value)) state.dying.push_back(&values_[value]);
    }
    if (member.has_epilogue())
      state.expected.push_back(runner_.plan_.slots[member.epilogue.product].info);
    for (const int value : step.outputs) {
      state.outputs.push_back(&values_[value]);
      state.expected.push_back(runner_.plan_.slots[layout_.values[value].slot].info);
    }
  }

  Tensor window(const RowLayout::Value& value) const {
    const Tensor& whole = runner_.slots_[value.slot];
    Shape shape = whole.shape();
    shape[0] = units_ * value.rows;
    return Tensor::borrow(whole.dtype(), std::move(shape), whole.data() + first_ * value.bytes);
  }

  void run_step(std::size_t at) {
    const RowLayout::Step& step = layout_.steps[at];
    State& state = states_[at];
    if (step.is_sum()) {
      if (runner_.cut_.has_sums) sum_pieces(step, state, runner_.partial_sums_[at]);
      return;
    }
    const bool has_epilogue = step.instruction->has_epilogue();
    if (has_epilogue) state.expected[0].shape[0] = units_ * step.product_rows;
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      state.expected[i + (has_epilogue ? 1 : 0)].shape[0] =
          units_ * layout_.values[step.outputs[i]].rows;
    }
    if (step.instruction->kind == Instruction::Kind::kMap) {
      run_map(step, state, *runner_.maps_[at]);
    } else {
      run_kernel(step, state);
    }
  }

  void run_map(const RowLayout::Step& step, State& state, const CompiledMap& map) {
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      const RowLayout::Value& value = layout_.values[step.outputs[i]];
      const TensorInfo& expected = state.expected[i];
      *state.outputs[i] = runner_.is_gathered(value)
                              ? window(value)
                              : reused_or_new(state.dying, expected.dtype, expected.shape);
    }
    map.run({state.inputs.data(), state.inputs.size()}, state.outputs);
  }

  void run_kernel(const RowLayout::Step& step, State& state) {
    const Instruction& member = *step.instruction;
    const RowLayout::Value& first = layout_.values[step.outputs[0]];
    Tensor place;
    if (step.outputs.size() == 1 && runner_.is_gathered(first)) place = window(first);
    if (member.has_epilogue()) {
      *state.outputs[0] = run_with_epilogue(member, runner_.backend_, state.inputs, state.expected,
                                            state.dying, state.cache, place);
    } else {
      KernelContext context(*member.node, runner_.backend_, state.inputs, state.expected,
                            state.outputs, state.cache, nullptr, nullptr);
      if (place) context.set_epilogue({}, &place);
      call_kernel(context);
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      const RowLayout::Value& value = layout_.values[step.outputs[i]];
      if (!runner_.is_gathered(value)) continue;
      std::byte* target = runner_.slots_[value.slot].data() + first_ * value.bytes;
      if (state.outputs[i]->data() != target)
        std::memcpy(target, state.outputs[i]->data(), units_ * value.bytes);
    }
  }

  void sum_pieces(const RowLayout::Step& step, const State& state, Tensor& partial) const {
    const int64_t rows = units_ * step.summed_rows;
    const auto rows_of = [](const Tensor& x, int64_t all, int64_t first, int64_t count) {
      return Tensor::borrow(x.dtype(), {count, x.size() / all},
                            x.data() + first * (x.bytes() / all));
    };
    for (int64_t row = 0; row < rows; row += RowUse::kSummedRows) {
      const int64_t count = std::min(RowUse::kSummedRows, rows - row);
      const int64_t piece = (first_ * step.summed_rows + row) / RowUse::kSummedRows;
      const Tensor a = rows_of(*state.inputs[0], rows, row, count);
      Tensor sum = rows_of(partial, partial.dim(0), piece, 1);
      if (step.instruction->rows.kind == RowUse::Kind::kColumnSums) {
        runner_.backend_.reduce(Combine::kSum, a, {0}, sum);
        continue;
      }
      const Tensor b = rows_of(*state.inputs[1], rows, row, count);
      sum = sum.reshaped({a.dim(1), b.dim(1)});
      runner_.backend_.matmul(a, true, b, false, sum, {});
    }
  }

  BlockRunner& runner_;
  const RowLayout& layout_;
  std::vector<Tensor> values_;
  std::vector<State> states_;
  int64_t first_ = 0;  // the block's first unit
  int64_t units_ = 0;
};

BlockRunner::BlockRunner(const Plan& plan, std::span<const Instruction> members,
                         std::span<const std::unique_ptr<CompiledMap>> maps, const Backend& backend,
                         std::span<Tensor> slots)
    : plan_(plan),
      layout_(plan, members),
      maps_(maps),
      backend_(backend),
      slots_(slots),
      partial_sums_(members.size()) {}

BlockRunner::~BlockRunner() = default;

bool BlockRunner::run(Trace* trace) {
  const int threads = thread_count();
  const std::optional<RowLayout::Cut> cut = layout_.cut_for(slots_, threads);
  if (!cut) return false;
  cut_ = *cut;
  const auto workers = static_cast<int>(std::min<int64_t>(threads, cut_.blocks));
  if (std::ssize(workers_) < workers) workers_.resize(workers);
  const int64_t start = trace != nullptr ? Trace::now() : 0;
  try {
    allocate_results();
    // Each worker starts on its own block, so that in a loop it finds the rows it made last time.
    std::atomic<int64_t> next = workers;
    parallel_for(workers, [&](int64_t index) {
      if (!workers_[index]) workers_[index] = std::make_unique<Worker>(*this);
      for (int64_t block = index; block < cut_.blocks; block = next++)
        workers_[index]->run(block, trace != nullptr);
    });
    if (cut_.has_sums) finish_sums();
  } catch (const Error&) {
    workers_.clear();
    for (const RowLayout::Value& value : layout_.values) {
      if (!value.is_input) slots_[value.slot].reset();
    }
    return false;
  }
  if (trace != nullptr) report(*trace, workers, Trace::now() - start);
  return true;
}

bool BlockRunner::has_left(int member) const {
  const RowLayout::Step& step = layout_.steps[member];
  return step.is_repeated || (step.is_sum() && !cut_.has_sums);
}

bool BlockRunner::is_gathered(const RowLayout::Value& value) const {
  return value.is_kept || (value.is_summed && !cut_.has_sums);
}

Shape BlockRunner::whole_shape(int slot, int64_t rows_in_unit) const {
  Shape shape = plan_.slots[slot].info.shape;
  if (!shape.is_known()) shape[0] = cut_.units * rows_in_unit;
  return shape;
}

void BlockRunner::allocate_results() {
  for (const RowLayout::Value& value : layout_.values) {
    if (value.is_input || !is_gathered(value)) continue;
    slots_[value.slot] =
        Tensor(plan_.slots[value.slot].info.dtype, whole_shape(value.slot, value.rows));
  }
  for (std::size_t at = 0; cut_.has_sums && at < layout_.steps.size(); ++at) {
    const RowLayout::Step& step = layout_.steps[at];
    if (!step.is_sum()) continue;
    const TensorInfo& sum = plan_.slots[step.instruction->outputs[0]].info;
    const int64_t pieces = (cut_.units * step.summed_rows - 1) / RowUse::kSummedRows + 1;
    partial_sums_[at] = Tensor(sum.dtype, {pieces, sum.shape.size()});
  }
}

void BlockRunner::finish_sums() {
  for (std::size_t at = 0; at < layout_.steps.size(); ++at) {
    if (!layout_.steps[at].is_sum()) continue;
    const int slot = layout_.steps[at].instruction->outputs[0];
    slots_[slot] = Tensor(partial_sums_[at].dtype(), plan_.slots[slot].info.shape);
    backend_.reduce(Combine::kSum, partial_sums_[at], {0}, slots_[slot]);
    partial_sums_[at].reset();
  }
}

// Shares out the time on the clock as the workers spent theirs.
void BlockRunner::report(Trace& trace, int workers, int64_t nanoseconds) {
  std::vector<double> times(layout_.steps.size());
  double total = 1;
  for (std::size_t at = 0; at < times.size(); ++at) {
    for (int i = 0; i < workers; ++i) times[at] += static_cast<double>(workers_[i]->take_time(at));
    total += times[at];
  }
  for (int at = 0; at < std::ssize(times); ++at) {
    if (has_left(at)) continue;
    trace.add_inner(*layout_.steps[at].instruction,
                    static_cast<int64_t>(times[at] / total * static_cast<double>(nanoseconds)),
                    [&](int slot) { return whole_shape(slot, 1); });
  }
}

}  // namespace flowstone
