#pragma once

#include <cstdint>

#include "backend/cpu/map_kernel.h"

// The machine that runs maps. It has one accumulator, a strip of eight vectors that stays in the
// processor's registers from one instruction to the next. Its lanes are float32 or float64, and a
// truth value in a lane is all ones or all zeros. It leaves other work to MapKernels.
namespace flowstone::cpu {

enum class LaneOp : std::uint8_t {
  // accumulator = accumulator op b
  kLoad,
  kAdd,
  kSub,
  kSubFrom,
  kMul,
  kDiv,
  kDivInto,  // the last for which b may be a column
  kMin,
  kMax,
  kLess,
  kGreater,
  kLessEqual,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  kAnd,
  kOr,
  kPow,  // b is uniform, and c a spare strip
  // accumulator = op accumulator
  kNeg,
  kAbs,
  kSquare,
  kSqrt,
  kExp,
  kTanh,
  kSigmoid,
  kNot,
  kTruthToNumber,
  kSelect,  // accumulator = accumulator ? b : c, which are strips
  kLoadBools,
  // These write b, and kStore alone keeps the accumulator.
  kStore,
  kStoreBools,
  kCall,
  kEnd,
};

// How an operand's memory covers a strip.
enum class Spread : std::uint8_t {
  kStrip,    // an element for each lane
  kColumn,   // one for each vector
  kUniform,  // one for all
};

// A MapKernel's turn. Its operands and its result lie in these slots.
struct LaneCall {
  decltype(MapKernel::run) run = nullptr;
  std::array<int, 4> slots = {};
  std::array<std::uint8_t, 4> sizes = {};  // of their elements
};

// A slot is a position in a table of Operands, where the strip that starts at element i is at(i).
struct LaneInstruction {
  using Handler = void (*)();  // its real type depends on the SIMD target

  Handler handler = nullptr;
  int b = 0;
  int c = 0;
  const LaneCall* call = nullptr;  // for kCall and kPow
};

struct LaneMachine {
  int64_t lanes = 0;  // of a vector
  int64_t strip = 0;  // in elements; a power of two
  // Null if the machine has no such instruction.
  LaneInstruction::Handler (*handler)(LaneOp op, Spread b) = nullptr;
  // Runs a program for the elements [first, last), `step` at a time. Only calls heed a step's real
  // length: other instructions need whole strips of memory.
  void (*run)(const LaneInstruction* program, const Operand* slots, std::size_t first,
              std::size_t last, std::size_t step) = nullptr;
};

// With lanes of float32 or float64.
LaneMachine lane_machine(DType dtype);

}  // namespace flowstone::cpu
