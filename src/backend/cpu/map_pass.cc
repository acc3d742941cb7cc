// Fills the slots of a LaneProgram, and keeps them right while the machine moves over the tensors.

#include "backend/cpu/map_pass.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "backend/cpu/broadcast_reader.h"
#include "backend/cpu/scratch.h"

namespace flowstone::cpu {
namespace {

using std::size_t;

// Hands out aligned pieces of a buffer.
class Arena {
 public:
  explicit Arena(std::byte* memory) : next_(memory) {}

  template <class T>
  static size_t bytes_for(size_t count) {
    return (count * sizeof(T) + kVectorBytes - 1) / kVectorBytes * kVectorBytes;
  }
  template <class T = std::byte>
  T* take(size_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes_for<T>(count)));
  }

 private:
  std::byte* next_;
};

// Whether x is the same row, or plane, for each position of the leading axes of `shape`.
bool is_repeated_whole(const Shape& x, int64_t size, const Shape& shape) {
  int64_t trailing = 1;
  for (int own = x.rank() - 1, axis = shape.rank() - 1; trailing < size; --own, --axis) {
    if (x[own] != shape[axis]) return false;
    trailing *= x[own];
  }
  return true;
}

// One thread's state.
class Evaluator {
 public:
  static size_t step_of(const MapPass& pass) {
    return pass.program.only_calls ? kMapBlock : pass.code.machine.strip;
  }

  static size_t scratch_bytes(const MapPass& pass) {
    const LaneProgram& program = pass.program;
    const size_t tensors = pass.inputs.size() + pass.outputs.size();
    const size_t step = Arena::bytes_for<std::byte>(step_of(pass) * program.widest_element);
    size_t bytes = Arena::bytes_for<Operand>(program.slot_count) +
                   Arena::bytes_for<Stream>(tensors) + Arena::bytes_for<Source>(tensors) +
                   program.first_output * kVectorBytes +
                   (program.slot_count - program.first_temporary) * step;
    if (!program.only_calls) bytes += tensors * step;
    for (const int64_t size : pass.input_sizes) {
      if (size == 1 || size == pass.total) continue;
      bytes += Arena::bytes_for<BroadcastReader>(1) +
               Arena::bytes_for<BroadcastReader::Axis>(pass.outputs[0]->rank()) +
               BroadcastReader::buffer_bytes(kMapBlock, program.widest_element);
    }
    return bytes;
  }

  Evaluator(const MapPass& pass, std::byte* scratch)
      : pass_(pass),
        code_(pass.code),
        program_(pass.program),
        step_(step_of(pass)),
        arena_(scratch),
        slots_(arena_.take<Operand>(program_.slot_count)),
        streams_(arena_.take<Stream>(pass.inputs.size() + pass.outputs.size())),
        sources_(arena_.take<Source>(pass.inputs.size())) {
    Operand* slot = slots_;
    for (size_t i = 0; i < pass.inputs.size(); ++i, ++slot) {
      if (program_.is_read[i] != 0) bind_input(i);
    }
    for (const auto& constant : code_.constants) *slot++ = {&constant, Operand::kRepeated};
    for (const LaneCall& call : program_.uniform_calls) {
      std::byte* result = arena_.take(kVectorBytes);
      call.run(slots_[call.slots[0]], slots_[call.slots[1]], slots_[call.slots[2]], result, 1);
      repeat_element(result, call.sizes[3], result);
      *slot++ = {result, Operand::kRepeated};
    }
    first_output_ = stream_count_;
    for (size_t i = 0; i < pass.outputs.size(); ++i, ++slot) {
      *slot = {pass.outputs[i]->data(), Operand::kVarying};
      streams_[stream_count_++] = {slot, code_.values[code_.outputs[i]].size};
    }
    for (; slot < slots_ + program_.slot_count; ++slot) {
      *slot = {arena_.take(step_ * program_.widest_element), step_ - 1};
    }
  }

  void run(size_t first, size_t last) {
    const size_t whole = program_.only_calls ? last : last & ~(step_ - 1);
    while (first < last) {
      size_t end = last;
      for (Source& source : std::span(sources_, source_count_)) {
        if (first >= source.end) advance(source, first);
        end = std::min(end, source.end);
      }
      execute(first, std::min(end, whole));
      first = end;
    }
    if (whole < last) run_padded(whole, last - whole);
  }

 private:
  // A tensor that is read or written from end to end.
  struct Stream {
    Operand* slot;
    size_t size;  // of an element
  };
  // An input that is laid out afresh for each block.
  struct Source {
    Operand* slot;
    size_t size;
    const BroadcastReader* reader;
    int shift;       // from a number of the outputs' elements to one of its own
    size_t end = 0;  // of the outputs' elements that its block covers
  };

  void execute(size_t first, size_t last) const {
    code_.machine.run(program_.instructions.data(), slots_, first, last, step_);
  }

  void advance(Source& source, size_t at) const {
    const int64_t first = static_cast<int64_t>(at >> source.shift) & -kMapBlock;
    const int64_t last = std::min(first + kMapBlock, pass_.total >> source.shift);
    source.slot->data = source.reader->read(first, last - first);
    source.end = static_cast<size_t>(last) << source.shift;
  }

  void bind_input(size_t i) {
    const Tensor& x = *pass_.inputs[i];
    const size_t size = code_.values[i].size;
    const auto count = static_cast<size_t>(pass_.input_sizes[i]);
    const Shape& shape = pass_.outputs[0]->shape();
    Operand* slot = slots_ + i;
    if (count == 1) {
      std::byte* repeated = arena_.take(kVectorBytes);
      repeat_element(x.data(), size, repeated);
      *slot = {repeated, Operand::kRepeated};
    } else if (pass_.input_sizes[i] == pass_.total) {
      *slot = {x.data(), Operand::kVarying};
      streams_[stream_count_++] = {slot, size};
    } else if (std::has_single_bit(count) &&
               is_repeated_whole(x.shape(), pass_.input_sizes[i], shape)) {
      // The mask alone brings the row round again.
      *slot = {x.data(), std::max(count, step_) - 1};
      if (count >= step_) return;
      std::byte* rows = arena_.take(step_ * size);
      repeat_bytes(x.data(), count * size, step_ * size, rows);
      slot->data = rows;
    } else {
      const bool is_column = program_.inputs[i].spread == Spread::kColumn;
      const int shift = is_column ? std::countr_zero<size_t>(code_.machine.lanes) : 0;
      Shape covered = shape;
      covered.dims().back() >>= shift;
      auto* buffer = arena_.take(BroadcastReader::buffer_bytes(kMapBlock, size));
      auto* axes = arena_.take<BroadcastReader::Axis>(shape.rank());
      auto* reader = new (arena_.take<BroadcastReader>(1))
          BroadcastReader(x, covered, kMapBlock, buffer, axes);
      slot->mask = kMapBlock - 1;
      sources_[source_count_++] = {slot, size, reader, shift};
    }
  }

  // The machine touches whole strips, so what is left of the tensors goes through copies.
  void run_padded(size_t first, size_t count) {
    const auto pad = [&](Operand* slot, size_t size, int shift, bool is_read) {
      std::byte* strip = arena_.take(step_ * size);
      const size_t start = (first >> shift & slot->mask) * size;
      const auto* from = static_cast<const std::byte*>(slot->data) + start;
      if (is_read) std::memcpy(strip, from, (count >> shift) * size);
      *slot = {strip, (step_ >> shift) - 1};
    };
    for (const Source& source : std::span(sources_, source_count_)) {
      pad(source.slot, source.size, source.shift, true);
    }
    for (size_t i = 0; i < stream_count_; ++i) {
      pad(streams_[i].slot, streams_[i].size, 0, i < first_output_);
    }
    execute(first, first + count);
    for (size_t i = 0; i < pass_.outputs.size(); ++i) {
      const Stream& stream = streams_[first_output_ + i];
      std::memcpy(pass_.outputs[i]->data() + first * stream.size, stream.slot->data,
                  count * stream.size);
    }
  }

  const MapPass& pass_;
  const MapCode& code_;
  const LaneProgram& program_;
  size_t step_;
  Arena arena_;
  Operand* slots_;
  Stream* streams_;
  Source* sources_;
  size_t stream_count_ = 0;
  size_t source_count_ = 0;
  size_t first_output_ = 0;  // among the streams
};

}  // namespace

void MapPass::run(int64_t first, int64_t last) const {
  Scratch<48 << 10> scratch(Evaluator::scratch_bytes(*this));
  Evaluator(*this, scratch.data()).run(first, last);
}

}  // namespace flowstone::cpu
