#pragma once

#include <array>

#include "backend/backend.h"
#include "core/function_ref.h"

namespace flowstone::products {

// Evenly spaced output positions of one axis whose windows reach the input with the same taps.
struct Run {
  int64_t first;
  int64_t count;
  int64_t first_tap;
  int64_t taps;
  int64_t source;  // the input position under the first tap of the first output
};

// One axis of a window's way over an image.
struct SweepAxis {
  int64_t inputs;
  int64_t outputs;
  int64_t size;             // of the window
  int64_t output_step;      // between the outputs of a run
  int64_t source_step;      // between their sources
  int64_t tap_step;         // between the taps of a run
  int64_t tap_source_step;  // between the input positions under them
  SmallVector<Run, 12> runs;
};

// A run of each axis: a box of outputs in every image.
using Region = std::array<const Run*, 3>;

// Outputs of a region that lie in one line of an image. Positions count pixels from the first
// image.
struct Stretch {
  int64_t output;
  int64_t source;
  int64_t count;
};

// Sorts outputs by which taps of their window fall inside the input, so that kernels neither test
// for padding nor multiply by it.
class Sweep {
 public:
  // From the image `in` to the image `out`.
  static Sweep forward(const Window& window, const Shape& in, const Shape& out);
  // The other way: `in` is the result of the forward sweep. Taps are numbered from the far corner.
  static Sweep backward(const Window& window, const Shape& in, const Shape& out);

  const SweepAxis& width() const { return axes_[2]; }

  // The regions that may hold some of the output pixels [first, last).
  void for_regions(int64_t first, int64_t last, FunctionRef<void(const Region&)> visit) const;
  // Those of the output pixels [first, last) that lie in `region`, in ascending order.
  void for_stretches(const Region& region, int64_t first, int64_t last,
                     FunctionRef<void(const Stretch&)> visit) const;
  // Calls visit(tap, pixel) for the region's taps in ascending order. `tap` is its row-major place
  // in the window, and `pixel` counts from a stretch's source.
  void for_taps(const Region& region, FunctionRef<void(int64_t, int64_t)> visit) const;

 private:
  std::array<SweepAxis, 3> axes_;
};

}  // namespace flowstone::products
