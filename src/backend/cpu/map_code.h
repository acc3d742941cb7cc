#pragma once

#include <vector>

#include "backend/cpu/map_kernel.h"

namespace flowstone::cpu {

// A ScalarProgram as calls of kernels. Values are numbered: the inputs, then the constants, then
// the result of each call. A register holds one block of a value, and is reused after its last use.
struct MapCode {
  struct Input {
    DType dtype;
    std::size_t size;   // of an element
    int last_use = -1;  // a call
  };
  struct Constant {
    std::array<std::byte, kVectorBytes> repeated;
  };
  struct Call {
    decltype(MapKernel::run) run;
    std::array<int, 3> args;  // operands that it lacks repeat the first
    std::size_t size;         // of an element of the result
    std::size_t place = 0;    // its register's offset, in bytes for each element of a block
    int output = -1;
  };
  struct Output {
    DType dtype;
    int call;  // no two outputs share one, and its register is not reused
  };

  explicit MapCode(const ScalarProgram& program);

  std::size_t first_result() const { return inputs.size() + constants.size(); }

  std::vector<Input> inputs;
  std::vector<Constant> constants;
  std::vector<Call> calls;
  std::vector<Output> outputs;
  std::size_t register_bytes = 0;  // for each element of a block
  int64_t cost = 0;                // of an element, as in MapKernel
};

}  // namespace flowstone::cpu
