#pragma once

#include <vector>

#include "backend/cpu/lane_machine.h"

namespace flowstone::cpu {

// A ScalarProgram as calls of kernels. Values are numbered: the inputs, then the constants, then
// the result of each call.
struct MapCode {
  struct Value {
    DType dtype;
    std::size_t size;  // of an element
  };
  struct Constant {
    std::array<std::byte, kVectorBytes> repeated;
  };
  struct Call {
    decltype(MapKernel::run) run;
    std::array<int, 3> args;  // operands that it lacks repeat the first
    ScalarOp op;              // kInput copies
    int cost;
    int output = -1;
  };

  explicit MapCode(const ScalarProgram& program);

  std::size_t first_result() const { return input_count + constants.size(); }

  std::size_t input_count;
  std::vector<Value> values;
  std::vector<Constant> constants;
  std::vector<Call> calls;
  std::vector<int> outputs;  // values of calls, each of its own
  DType lane_type;           // the floating type that most values have
  LaneMachine machine;
};

}  // namespace flowstone::cpu
