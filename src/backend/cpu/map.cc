// The map primitive: an interpreter whose every step handles a block of elements that stays in L1.

#include <algorithm>
#include <cstring>
#include <new>

#include "backend/cpu/broadcast_reader.h"
#include "backend/cpu/combine.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/map_code.h"
#include "backend/cpu/scratch.h"
#include "core/thread_pool.h"

namespace flowstone::cpu {
namespace {

using Inputs = std::span<const Tensor* const>;
using Outputs = std::span<Tensor* const>;

// Blocks are multiples of this, so that every register is aligned.
constexpr int64_t kShortestBlock = 64;
constexpr int64_t kLongestBlock = 512;
constexpr int64_t kRegisterBudget = 16 << 10;  // bytes
// The least work, in elements times cost, that pays for handing it to another thread.
constexpr int64_t kThreadWork = 200'000;
// Tensors that are smaller together are likely to be in L2 already.
constexpr int64_t kPrefetchedBytes = 768 << 10;
constexpr int64_t kCacheLine = 64;

void copy_element(void* to, const void* from, std::size_t size) {
  if (size == 4) {
    std::memcpy(to, from, 4);  // inlined
  } else {
    std::memcpy(to, from, size);
  }
}

// Hands out aligned pieces of a buffer.
class Arena {
 public:
  explicit Arena(std::byte* memory) : next_(memory) {}

  template <class T>
  static std::size_t bytes_for(std::size_t count) {
    return (count * sizeof(T) + kVectorBytes - 1) / kVectorBytes * kVectorBytes;
  }
  template <class T>
  T* take(std::size_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes_for<T>(count)));
  }

 private:
  std::byte* next_;
};

// One thread's state while it evaluates blocks of one run.
class BlockEvaluator {
 public:
  static std::size_t scratch_bytes(const MapCode& code, Inputs inputs, const Shape& shape,
                                   int64_t total, int64_t block) {
    const std::size_t values = code.first_result() + code.calls.size();
    std::size_t bytes = Arena::bytes_for<Operand>(values) + values * kVectorBytes +
                        Arena::bytes_for<Source>(inputs.size()) +
                        Arena::bytes_for<Stream>(inputs.size() + code.outputs.size()) +
                        Arena::bytes_for<Task>(code.calls.size()) + code.register_bytes * block;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int64_t size = inputs[i]->size();
      if (size == 1 || size == total) continue;
      bytes += Arena::bytes_for<BroadcastReader>(1) +
               Arena::bytes_for<BroadcastReader::Axis>(shape.rank()) +
               BroadcastReader::buffer_bytes(block, code.inputs[i].size);
    }
    return bytes;
  }

  BlockEvaluator(const MapCode& code, Inputs inputs, Outputs outputs, int64_t total, int64_t block,
                 Arena arena)
      : code_(code),
        values_(arena.take<Operand>(code.first_result() + code.calls.size())),
        sources_(arena.take<Source>(inputs.size())),
        tasks_(arena.take<Task>(code.calls.size())),
        streams_(arena.take<Stream>(inputs.size() + outputs.size())) {
    bind_inputs(inputs, outputs[0]->shape(), total, block, arena);
    bind_calls(inputs, outputs, block, arena);
    if (total > block) plan_prefetches(outputs, total, block);
  }

  void evaluate(int64_t first, int64_t count) {
    for (const Source& source : std::span(sources_, source_count_)) {
      *source.value = source.reader != nullptr
                          ? source.reader->read(first, count)
                          : Operand{source.data + first * source.size, Operand::kVarying};
    }
    const std::span<const Task> tasks(tasks_, task_count_);
    int64_t fetched = first + count;
    const int64_t fetch_end = std::min(fetched + count, prefetch_limit_);
    for (const Task& task : tasks) {
      if (fetched < fetch_end) {
        prefetch(fetched, std::min(fetch_end, fetched + prefetch_share_));
        fetched += prefetch_share_;
      }
      const MapCode::Call& call = *task.call;
      std::byte* out = task.buffer != nullptr ? task.buffer : task.output + first * call.size;
      call.run(values_[call.args[0]], values_[call.args[1]], values_[call.args[2]], out, count);
      task.value->data = out;
    }
    if (!defers_) return;
    for (const Task& task : tasks) {
      if (task.buffer == nullptr || task.output == nullptr) continue;
      std::memcpy(task.output + first * task.call->size, task.buffer, count * task.call->size);
    }
  }

 private:
  // An input that changes from block to block.
  struct Source {
    Operand* value;
    const std::byte* data;
    std::size_t size;
    const BroadcastReader* reader;  // null if it has the outputs' shape
  };
  // A call to make for each block. With both a buffer and an output, it is copied there at the end.
  struct Task {
    const MapCode::Call* call;
    Operand* value;
    std::byte* buffer;
    std::byte* output;
  };

  // A tensor that is read or written from end to end.
  struct Stream {
    const std::byte* data;
    int64_t size;
  };

  void bind_inputs(Inputs inputs, const Shape& shape, int64_t total, int64_t block, Arena& arena) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (code_.inputs[i].last_use < 0) continue;
      const Tensor& x = *inputs[i];
      const std::size_t size = code_.inputs[i].size;
      const int64_t count = x.size();
      if (count == 1) {
        auto* repeated = arena.take<std::byte>(kVectorBytes);
        repeat_element(x.data(), size, repeated);
        values_[i] = {repeated, Operand::kRepeated};
        continue;
      }
      const BroadcastReader* reader = nullptr;
      if (count != total) {
        auto* buffer = arena.take<std::byte>(BroadcastReader::buffer_bytes(block, size));
        auto* axes = arena.take<BroadcastReader::Axis>(shape.rank());
        reader =
            new (arena.take<BroadcastReader>(1)) BroadcastReader(x, shape, block, buffer, axes);
      }
      values_[i].mask = Operand::kVarying;
      sources_[source_count_++] = {&values_[i], x.data(), size, reader};
    }
    Operand* value = values_ + inputs.size();
    for (const auto& constant : code_.constants) *value++ = {&constant, Operand::kRepeated};
  }

  // Makes now the calls whose operands are the same for every element, and lists the others.
  void bind_calls(Inputs inputs, Outputs outputs, int64_t block, Arena& arena) {
    auto* registers = arena.take<std::byte>(code_.register_bytes * block);
    for (std::size_t i = 0; i < code_.calls.size(); ++i) {
      const MapCode::Call& call = code_.calls[i];
      const Operand& a = values_[call.args[0]];
      const Operand& b = values_[call.args[1]];
      const Operand& c = values_[call.args[2]];
      Operand& value = values_[code_.first_result() + i];
      if (call.output < 0 && (a.mask | b.mask | c.mask) == Operand::kRepeated) {
        auto* repeated = arena.take<std::byte>(kVectorBytes);
        call.run(a, b, c, repeated, 1);
        repeat_element(repeated, call.size, repeated);
        value = {repeated, Operand::kRepeated};
        continue;
      }
      value.mask = Operand::kVarying;
      Task task = {&call, &value, registers + call.place * block, nullptr};
      if (call.output >= 0) {
        task.output = outputs[call.output]->data();
        if (is_read_after(static_cast<int>(i), task.output, inputs)) {
          defers_ = true;
        } else {
          task.buffer = nullptr;
        }
      }
      tasks_[task_count_++] = task;
    }
  }

  bool is_read_after(int call, const std::byte* memory, Inputs inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]->data() == memory && code_.inputs[i].last_use > call) return true;
    }
    return false;
  }

  // Memory would idle during the calls that touch only registers, and the processor during the
  // others. So each call asks for its share of the next block.
  void plan_prefetches(Outputs outputs, int64_t total, int64_t block) {
    int64_t bytes = 0;
    const auto add = [&](const std::byte* data, std::size_t size) {
      for (const Stream& stream : std::span(streams_, stream_count_)) {
        if (stream.data == data) return;
      }
      streams_[stream_count_++] = {data, static_cast<int64_t>(size)};
      bytes += total * static_cast<int64_t>(size);
    };
    for (const Source& source : std::span(sources_, source_count_)) {
      if (source.reader == nullptr) add(source.data, source.size);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i)
      add(outputs[i]->data(), code_.calls[code_.outputs[i].call].size);
    if (bytes < kPrefetchedBytes || task_count_ < 2) return;
    constexpr int64_t kFloatsInLine = kCacheLine / sizeof(float);
    prefetch_limit_ = total;
    prefetch_share_ =
        divide_up(block / kFloatsInLine, static_cast<int64_t>(task_count_)) * kFloatsInLine;
  }

  // Inlined by force, or g++ may take the call to have no effect and drop it.
  [[gnu::always_inline]] void prefetch(int64_t first, int64_t last) const {
    for (const Stream& stream : std::span(streams_, stream_count_)) {
      for (int64_t at = first * stream.size; at < last * stream.size; at += kCacheLine) {
        __builtin_prefetch(stream.data + at);
      }
    }
  }

  const MapCode& code_;
  Operand* values_;
  Source* sources_;
  Task* tasks_;
  Stream* streams_;
  std::size_t source_count_ = 0;
  std::size_t task_count_ = 0;
  std::size_t stream_count_ = 0;
  int64_t prefetch_limit_ = 0;
  int64_t prefetch_share_ = 0;  // in elements
  bool defers_ = false;
};

class CpuMap final : public CompiledMap {
 public:
  explicit CpuMap(const ScalarProgram& program) : code_(program) {
    const int64_t fitting =
        kRegisterBudget / std::max<int64_t>(1, static_cast<int64_t>(code_.register_bytes));
    block_ = std::clamp(fitting / kShortestBlock * kShortestBlock, kShortestBlock, kLongestBlock);
  }

  void run(Inputs inputs, Outputs outputs) const override {
    if (outputs.empty()) return;
    const int64_t total = outputs[0]->size();
    if (total == 0) return;
    check(inputs, outputs, total);
    if (total == 1) return run_one(inputs, outputs);
    const int64_t blocks = divide_up(total, block_);
    if (total * code_.cost < 2 * kThreadWork) return run_range(inputs, outputs, total, 0, total);
    parallel_ranges(
        blocks, kThreadWork / (code_.cost * block_) + 1, [&](int64_t first, int64_t last) {
          run_range(inputs, outputs, total, first * block_, std::min(total, last * block_));
        });
  }

 private:
  // A caller's slip must not reach memory.
  void check(Inputs inputs, Outputs outputs, int64_t total) const {
    if (inputs.size() != code_.inputs.size() || outputs.size() != code_.outputs.size()) {
      fail(Code::kInternal, "a map was given {} inputs and {} outputs, but has {} and {}",
           inputs.size(), outputs.size(), code_.inputs.size(), code_.outputs.size());
    }
    const Shape& shape = outputs[0]->shape();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& x = *inputs[i];
      if (x.dtype() != code_.inputs[i].dtype || !broadcasts(x.shape(), shape)) {
        fail(Code::kInvalidArgument, "a map needs {} that broadcasts to {}, not {} {}",
             code_.inputs[i].dtype, shape, x.dtype(), x.shape());
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& y = *outputs[i];
      if (y.dtype() != code_.outputs[i].dtype || (i > 0 && y.size() != total)) {
        fail(Code::kInvalidArgument, "a map gives {} {}, not {} {}", code_.outputs[i].dtype, shape,
             y.dtype(), y.shape());
      }
    }
  }

  static bool broadcasts(const Shape& from, const Shape& to) {
    for (int own = from.rank() - 1, axis = to.rank() - 1; own >= 0; --own, --axis) {
      if (from[own] != 1 && (axis < 0 || from[own] != to[axis])) return false;
    }
    return true;
  }

  void run_one(Inputs inputs, Outputs outputs) const {
    const std::size_t count = code_.first_result() + code_.calls.size();
    Scratch<4096> scratch(count * (sizeof(Operand) + sizeof(std::uint64_t)));
    auto* values = scratch.data<Operand>();
    auto* results = reinterpret_cast<std::uint64_t*>(values + count);
    Operand* value = values;
    for (const Tensor* x : inputs) *value++ = {x->data(), Operand::kVarying};
    for (const auto& constant : code_.constants) *value++ = {&constant, Operand::kVarying};
    std::uint64_t* result = results;
    for (const MapCode::Call& call : code_.calls) {
      call.run(values[call.args[0]], values[call.args[1]], values[call.args[2]], result, 1);
      *value++ = {result++, Operand::kVarying};
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const int call = code_.outputs[i].call;
      copy_element(outputs[i]->data(), results + call, code_.calls[call].size);
    }
  }

  void run_range(Inputs inputs, Outputs outputs, int64_t total, int64_t first, int64_t last) const {
    Scratch<32 << 10> scratch(
        BlockEvaluator::scratch_bytes(code_, inputs, outputs[0]->shape(), total, block_));
    BlockEvaluator evaluator(code_, inputs, outputs, total, block_, Arena(scratch.data()));
    for (; first < last; first += block_) evaluator.evaluate(first, std::min(block_, last - first));
  }

  MapCode code_;
  int64_t block_;
};

}  // namespace
}  // namespace flowstone::cpu

namespace flowstone {

std::unique_ptr<CompiledMap> CpuBackend::compile(const ScalarProgram& program) const {
  return std::make_unique<cpu::CpuMap>(program);
}

}  // namespace flowstone
