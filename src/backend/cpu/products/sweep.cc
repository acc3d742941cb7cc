#include "backend/cpu/products/sweep.h"

#include <numeric>

#include "backend/cpu/products/pieces.h"

namespace flowstone::products {
namespace {

// Tap t of output p lies over input (p*multiplier + shift + t*dilation) / divisor, if that is a
// whole number within the input.
struct TapRule {
  int64_t multiplier;
  int64_t shift;
  int64_t dilation;
  int64_t divisor;
};

SweepAxis sweep_axis(int64_t inputs, int64_t outputs, int64_t size, const TapRule& rule) {
  const int64_t common = std::gcd(rule.divisor, rule.dilation);
  SweepAxis axis = {inputs,
                    outputs,
                    size,
                    rule.divisor,
                    rule.multiplier,
                    rule.divisor / common,
                    rule.dilation / common};
  const int64_t end = (inputs - 1) * rule.divisor;
  const int64_t reach = (size - 1) * rule.dilation;
  for (int64_t residue = 0; residue < std::min(rule.divisor, outputs); ++residue) {
    for (int64_t p = residue; p < outputs;) {
      const int64_t start = p * rule.multiplier + rule.shift;
      int64_t tap = start < 0 ? divide_up(-start, rule.dilation) : 0;
      const int64_t last_tap = start > end ? -1 : std::min(size - 1, (end - start) / rule.dilation);
      while (tap <= last_tap && (start + tap * rule.dilation) % rule.divisor != 0) ++tap;
      Run run = {p, 1, 0, 0, 0};
      if (tap <= last_tap) {
        run = {p, 1, tap, (last_tap - tap) / axis.tap_step + 1,
               (start + tap * rule.dilation) / rule.divisor};
      }
      if (start >= 0 && start + reach <= end) {
        run.count +=
            std::min((end - reach - start) / rule.multiplier, outputs - 1 - p) / rule.divisor;
      }
      if (p > residue && axis.runs.back().first_tap == run.first_tap &&
          axis.runs.back().taps == run.taps) {
        axis.runs.back().count += run.count;
      } else {
        axis.runs.push_back(run);
      }
      p += run.count * rule.divisor;
    }
  }
  return axis;
}

// The members of a run, by their place in it, that lie at positions [first, last).
struct Members {
  Members(const SweepAxis& axis, const Run& run, int64_t first, int64_t last)
      : begin(count_before(axis, run, first)), end(count_before(axis, run, last)) {}

  static int64_t count_before(const SweepAxis& axis, const Run& run, int64_t position) {
    if (position <= run.first) return 0;
    if (position > run.first + (run.count - 1) * axis.output_step) return run.count;
    return divide_up(position - run.first, axis.output_step);
  }

  int64_t begin;
  int64_t end;
};

}  // namespace

Sweep Sweep::forward(const Window& window, const Shape& in, const Shape& out) {
  Sweep sweep;
  for (int i = 0; i < 3; ++i) {
    sweep.axes_[i] = sweep_axis(in[i + 1], out[i + 1], window.size[i],
                                {window.stride[i], -window.pad_before[i], window.dilation[i], 1});
  }
  return sweep;
}

Sweep Sweep::backward(const Window& window, const Shape& in, const Shape& out) {
  Sweep sweep;
  for (int i = 0; i < 3; ++i) {
    const int64_t shift = window.pad_before[i] - (window.size[i] - 1) * window.dilation[i];
    sweep.axes_[i] = sweep_axis(in[i + 1], out[i + 1], window.size[i],
                                {1, shift, window.dilation[i], window.stride[i]});
  }
  return sweep;
}

void Sweep::for_regions(int64_t first, int64_t last, FunctionRef<void(const Region&)> visit) const {
  // An axis rules runs out only while the range stays within one position of the axes before it.
  std::array<SmallVector<const Run*, 12>, 3> candidates;
  --last;
  for (int i = 2; i >= 0; --i) {
    const SweepAxis& axis = axes_[i];
    const bool confined = first / axis.outputs == last / axis.outputs;
    for (const Run& run : axis.runs) {
      const Members members(axis, run, confined ? first % axis.outputs : 0,
                            confined ? last % axis.outputs + 1 : axis.outputs);
      if (members.begin < members.end) candidates[i].push_back(&run);
    }
    first /= axis.outputs;
    last /= axis.outputs;
  }
  for (const Run* d : candidates[0]) {
    for (const Run* h : candidates[1]) {
      for (const Run* w : candidates[2]) visit({d, h, w});
    }
  }
}

void Sweep::for_stretches(const Region& region, int64_t first, int64_t last,
                          FunctionRef<void(const Stretch&)> visit) const {
  const auto& [depth, height, width] = axes_;
  const auto& [d, h, w] = region;
  const int64_t first_line = first / width.outputs;
  const int64_t last_line = divide_up(last, width.outputs);
  const int64_t first_plane = first_line / height.outputs;
  const int64_t last_plane = divide_up(last_line, height.outputs);
  for (int64_t image = first_plane / depth.outputs; image * depth.outputs < last_plane; ++image) {
    const Members planes(depth, *d, first_plane - image * depth.outputs,
                         last_plane - image * depth.outputs);
    for (int64_t i = planes.begin; i < planes.end; ++i) {
      const int64_t top =
          (image * depth.outputs + d->first + i * depth.output_step) * height.outputs;
      const int64_t source_top =
          (image * depth.inputs + d->source + i * depth.source_step) * height.inputs;
      const Members lines(height, *h, first_line - top, last_line - top);
      for (int64_t j = lines.begin; j < lines.end; ++j) {
        const int64_t left = (top + h->first + j * height.output_step) * width.outputs;
        const int64_t source_left =
            (source_top + h->source + j * height.source_step) * width.inputs;
        const Members pixels(width, *w, first - left, last - left);
        if (pixels.begin == pixels.end) continue;
        visit({left + w->first + pixels.begin * width.output_step,
               source_left + w->source + pixels.begin * width.source_step,
               pixels.end - pixels.begin});
      }
    }
  }
}

void Sweep::for_taps(const Region& region, FunctionRef<void(int64_t, int64_t)> visit) const {
  const auto& [depth, height, width] = axes_;
  const auto& [d, h, w] = region;
  for (int64_t i = 0; i < d->taps; ++i) {
    for (int64_t j = 0; j < h->taps; ++j) {
      const int64_t tap =
          ((d->first_tap + i * depth.tap_step) * height.size + h->first_tap + j * height.tap_step) *
              width.size +
          w->first_tap;
      const int64_t pixel =
          (i * depth.tap_source_step * height.inputs + j * height.tap_source_step) * width.inputs;
      for (int64_t k = 0; k < w->taps; ++k)
        visit(tap + k * width.tap_step, pixel + k * width.tap_source_step);
    }
  }
}

}  // namespace flowstone::products
