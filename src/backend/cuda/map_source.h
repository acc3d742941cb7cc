#pragma once

#include <string>
#include <vector>

#include "backend/scalar_program.h"

namespace flowstone::cuda {

inline constexpr int kMapThreads = 256;

// How a kernel finds an input's elements.
enum class Reading : char {
  kUnused,
  kUniform,  // there is one
  kFlat,     // as many as an output has
  kStrided,  // by strides, of which the innermost is 1 if a thread takes several elements
  kColumn,   // by strides, of which the innermost is 0, so one serves a whole thread
};

// All that a map's kernel depends on besides the program.
struct MapLayout {
  std::vector<Reading> inputs;
  int rank = 1;
  int width = 1;  // elements to a thread
  bool has_long_indices = false;

  bool operator==(const MapLayout&) const = default;
};

// Turns a program into the text of kernels. Their struct holds, in this order: the number of
// elements; a Divisor for each axis, innermost first; for each input that is used its pointer and
// any strides; the outputs' pointers; constants(), 8 bytes each; a check, if guards() has any.
class MapSource {
 public:
  // An integer step that refuses a zero divisor or a negative exponent.
  struct Guard {
    bool is_power;
    int input;  // the one whose values those are, or -1 if they are computed
  };

  explicit MapSource(ScalarProgram program);

  const ScalarProgram& program() const { return program_; }
  // False if it moves a type that kernels do not have.
  bool is_possible() const { return is_possible_; }
  bool uses(std::size_t input) const { return used_inputs_[input]; }
  // Arguments, so that programs that differ only in these share their kernels.
  const std::vector<std::uint64_t>& constants() const { return constants_; }
  const std::vector<Guard>& guards() const { return guards_; }

  std::string kernel_for(const MapLayout& layout) const;

 private:
  enum class Role : char { kUnneeded, kPlain, kGuarded, kLiteral };

  void note_second_operand(std::size_t index);
  std::string fields(const MapLayout& layout) const;
  std::string loads(const MapLayout& layout) const;
  std::string steps(const MapLayout& layout, std::string& functions) const;

  ScalarProgram program_;
  std::vector<Role> roles_;  // of the steps
  std::vector<bool> used_inputs_;
  std::vector<std::uint64_t> constants_;
  std::vector<Guard> guards_;
  bool is_possible_ = true;
};

}  // namespace flowstone::cuda
