#pragma once

#include "graph/shape_context.h"

namespace flowstone {

// How an op can be given a block of rows at a time. A row is a position of the first axis.
struct RowUse {
  enum class Kind {
    kNever,
    kApart,       // each block of the outputs comes from the same block of the cut inputs
    kColumnSums,  // the output is the sum of the cut input's rows, `summed_axes` deep
    kProductSum,  // the output is the first cut input, transposed, times the second
  };
  // The back ends add up pieces of this many rows, and then the results, in both kinds of sum.
  static constexpr int64_t kSummedRows = 128;
  // A row of a matrix product has the same bits among any number of rows from this one on.
  static constexpr int64_t kLeastMultipliedRows = 16;
  static constexpr int kMostInputs = 64;

  bool cuts(int input) const { return (cut_inputs >> input & 1) != 0; }
  void cut(int input) { cut_inputs |= std::uint64_t{1} << input; }

  Kind kind = Kind::kNever;
  std::uint64_t cut_inputs = 0;  // a bit for each; the others are given whole
  int summed_axes = 1;
  bool multiplies = false;  // the cut input 0 by the whole input 1
};

// What OpDef::rows sees. Every size of the inputs and outputs is known, but perhaps the first. The
// kernel must take the number of rows from its cut inputs or from its output's shape.
class RowContext : public ShapeContext {
 public:
  using ShapeContext::ShapeContext;

  // Inputs [first, last) are cut, and rows stay apart.
  void cut(int first, int last);
  void cut(int input) { cut(input, input + 1); }
  // Input 0 is summed over this many leading axes.
  void sum_columns(int axes);
  // Whether this input holds an axis of output 0 other than the first.
  bool names_later_axis(int input) const;

  RowUse use;
};

// Common rules.
void rows_of_first_input(RowContext& c);  // if it has further axes
void rows_of_reshape(RowContext& c);

}  // namespace flowstone
