#include "backend/cpu/products/convolution.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/padding.h"
#include "backend/cpu/products/paired_tiles.h"
#include "backend/cpu/products/sweep.h"
#include "core/thread_pool.h"

namespace flowstone::products {

namespace {

// The pixels of a band, in and out, stay in the second-level cache while the filter goes by.
constexpr int64_t kBandBytes = int64_t{384} << 10;
constexpr int64_t kLeastBand = 96;
constexpr int64_t kMostBand = 4096;

// Output pixels are the rows of a product whose inner axis runs over taps and input channels.
template <class T>
class DirectConvolution {
 public:
  DirectConvolution(Direction direction, const Window& window, const Tensor& in,
                    const Tensor& filter, Tensor& out, const Epilogue& epilogue)
      : sweep_(direction == Direction::kForward ? Sweep::forward(window, in.shape(), out.shape())
                                                : Sweep::backward(window, in.shape(), out.shape())),
        in_(in.data<T>()),
        result_(out),
        epilogue_(epilogue),
        in_channels_(in.dim(4)),
        out_channels_(out.dim(4)),
        pixels_(out.size() / out_channels_),
        depth_(filter.size() / out_channels_),
        in_per_pixel_(divide_up(in.size(), pixels_)),
        by_dots_(prefers_dots(direction, window)),
        packed_(packed(direction, filter)),
        filter_(packed_.data<T>()),
        sums_(takes_one_pass() ? out : room_for_sums(epilogue, out)),
        out_(sums_.data<T>()) {}

  void run() const {
    const int64_t panels = kernels_.panels(out_channels_);
    const int64_t wanted =
        tasks_for(static_cast<double>(pixels_) *
                  static_cast<double>((depth_ + 8) * kernels_.padded(out_channels_)));
    const int64_t pixel_bytes = (in_per_pixel_ + std::min(out_channels_, kernels_.panel_width)) *
                                static_cast<int64_t>(sizeof(T));
    int64_t bands = divide_up(pixels_, std::clamp(kBandBytes / pixel_bytes, kLeastBand, kMostBand));
    const int64_t panel_cuts = bands >= wanted ? 1 : std::min(panels, divide_up(wanted, bands));
    if (wanted > 1)
      bands = std::min(pixels_, round_up(bands, divide_up(std::min<int64_t>(wanted, thread_count()),
                                                          panel_cuts)));
    const ThreadLimit limit(wanted > 1 ? thread_count() : 1);
    parallel_for(bands * panel_cuts, [&](int64_t task) {
      convolve_band(Piece(pixels_, bands, task / panel_cuts),
                    Piece(panels, panel_cuts, task % panel_cuts));
    });
    if (by_dots_) finish_all(epilogue_, sums_, result_);
  }

 private:
  Tensor packed(Direction direction, const Tensor& filter) const {
    if (direction == Direction::kForward && out_channels_ <= kernels_.panel_width &&
        out_channels_ % kernels_.lanes == 0)
      return filter;
    const auto pack = [&] {
      Tensor form(filter.dtype(),
                  {depth_, by_dots_ ? out_channels_ : kernels_.padded(out_channels_)});
      if (by_dots_) {
        transpose_filter(direction, filter.data<T>(), form.data<T>());
      } else {
        pack_filter(direction, filter.data<T>(), form.data<T>());
      }
      return form;
    };
    const Tensor kept =
        filter.form({kPackedFilterForm, static_cast<int64_t>(direction), depth_, in_channels_,
                     out_channels_, by_dots_ ? 0 : kernels_.lanes, kernels_.panel_width, sizeof(T)},
                    pack);
    return kept ? kept : pack();
  }

  // If not, unfinished sums would overwrite what the epilogue reads.
  bool takes_one_pass() const {
    return !by_dots_ &&
           depth_ <= most_depth(std::min(kernels_.padded(out_channels_), kernels_.panel_width));
  }

  // As much of a panel of this width as the first-level cache holds.
  int64_t most_depth(int64_t width) const {
    return kernels_.block_depth * kernels_.panel_width / width;
  }

  bool prefers_dots(Direction direction, const Window& window) const {
    int64_t taps = 1;
    for (int i = 0; i < 3; ++i)
      taps *= direction == Direction::kForward ? window.size[i]
                                               : divide_up(window.size[i], window.stride[i]);
    const bool taps_join = sweep_.width().tap_step == 1 && sweep_.width().tap_source_step == 1;
    const int64_t joined = taps_join ? window.size[2] : 1;
    return kernels_.prefers_dots(out_channels_, taps / joined, joined * in_channels_);
  }

  void transpose_filter(Direction direction, const T* filter, T* to) const {
    const int64_t taps = depth_ / in_channels_;
    for (int64_t column = 0; column < out_channels_; ++column) {
      if (direction == Direction::kForward) {
        for (int64_t k = 0; k < depth_; ++k) *to++ = filter[k * out_channels_ + column];
      } else {
        for (int64_t tap = taps - 1; tap >= 0; --tap) {
          to =
              std::copy_n(filter + (tap * out_channels_ + column) * in_channels_, in_channels_, to);
        }
      }
    }
  }

  void pack_filter(Direction direction, const T* filter, T* form) const {
    const int64_t taps = depth_ / in_channels_;
    const int64_t grain = kTaskWork / 16 / (in_channels_ * kernels_.panel_width);
    parallel_ranges(kernels_.panels(out_channels_) * taps, grain, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t tap = i % taps;
        const int64_t column = i / taps * kernels_.panel_width;
        const int64_t columns = kernels_.columns_of(i / taps, out_channels_);
        T* to = form + column * depth_ + tap * in_channels_ * kernels_.padded(columns);
        if (direction == Direction::kForward) {
          kernels_.pack(filter + tap * in_channels_ * out_channels_ + column, out_channels_, 1,
                        in_channels_, columns, to);
        } else {
          kernels_.pack(filter + ((taps - 1 - tap) * out_channels_ + column) * in_channels_, 1,
                        in_channels_, in_channels_, columns, to);
        }
      }
    });
  }

  void convolve_band(const Piece& band, const Piece& panels) const {
    const Workspace<int64_t> offsets(2 * band.size);
    int64_t* sources = offsets.data();
    int64_t* targets = sources + band.size;
    const int64_t source_step = sweep_.width().source_step * in_channels_;
    const int64_t target_step = sweep_.width().output_step * out_channels_;
    sweep_.for_regions(band.first, band.last(), [&](const Region& region) {
      int64_t rows = 0;
      sweep_.for_stretches(region, band.first, band.last(), [&](const Stretch& stretch) {
        int64_t source = stretch.source * in_channels_;
        int64_t target = stretch.output * out_channels_;
        const int64_t end = rows + stretch.count;
        for (int64_t row = rows; row < end; ++row, source += source_step, target += target_step) {
          sources[row] = source;
          targets[row] = target;
        }
        rows = end;
      });
      if (rows == 0) return;
      const Segments taps = inner_axis(region);
      if (by_dots_)
        return kernels_.dots(
            {{in_, 0, sources}, filter_, depth_, {out_, 0, targets}, 1, rows, out_channels_, taps});
      for (int64_t panel = panels.first; panel < panels.last(); ++panel) {
        const int64_t column = panel * kernels_.panel_width;
        const int64_t columns = kernels_.columns_of(panel, out_channels_);
        const Finish<T> finish = Finish<T>::of(epilogue_).at(column, column);
        multiply_in_blocks(taps, finish, result_.data<T>() + column,
                           {.a = {in_, 0, sources},
                            .a_step = 1,
                            .b = filter_ + column * depth_,
                            .b_step = kernels_.padded(columns),
                            .c = {out_ + column, 0, targets},
                            .rows = rows,
                            .columns = columns});
      }
    });
  }

  // Taps that are neighbours in both the image and the filter join. `b` counts the filter's rows.
  Segments inner_axis(const Region& region) const {
    Segments taps;
    sweep_.for_taps(region, [&](int64_t tap, int64_t pixel) {
      const Segment next = {pixel * in_channels_, tap * in_channels_, in_channels_};
      if (!taps.empty() && taps.back().a + taps.back().depth == next.a &&
          taps.back().b + taps.back().depth == next.b) {
        taps.back().depth += next.depth;
      } else {
        taps.push_back(next);
      }
    });
    return taps;
  }

  // The last block finishes the sums into `result`.
  void multiply_in_blocks(const Segments& taps, const Finish<T>& finish, T* result,
                          PanelProduct<T> product) const {
    int64_t depth = 0;
    for (const Segment& tap : taps) depth += tap.depth;
    const int64_t most = most_depth(product.b_step);
    const int64_t block_depth = depth <= most ? most : divide_up(depth, divide_up(depth, most));
    Segments block;
    int64_t room = block_depth;
    for (Segment rest : taps) {
      while (rest.depth > 0) {
        if (room == 0) {
          product.segments = block;
          multiply_(product);
          product.accumulate = true;
          block.clear();
          room = block_depth;
        }
        const int64_t taken = std::min(room, rest.depth);
        block.push_back({rest.a, rest.b * product.b_step, taken});
        rest = {rest.a + taken, rest.b + taken, rest.depth - taken};
        room -= taken;
      }
    }
    product.segments = block;
    if (!finish.is_empty()) product.finish = &finish;
    product.earlier = std::exchange(product.c.data, result);
    multiply_(product);
  }

  const TileKernels<T>& kernels_ = tile_kernels<T>();
  Sweep sweep_;
  const T* in_;
  Tensor& result_;
  const Epilogue& epilogue_;
  int64_t in_channels_;
  int64_t out_channels_;
  int64_t pixels_;
  int64_t depth_;
  int64_t in_per_pixel_;
  bool by_dots_;
  const Tensor packed_;
  // [panel, tap, input channel, padded column], or for dots [column, tap, input channel].
  const T* filter_;
  void (*multiply_)(const PanelProduct<T>&) =
      paired_kernels<T>() != nullptr && out_channels_ <= kernels_.lanes
          ? paired_kernels<T>()->multiply
          : kernels_.multiply;
  Tensor sums_;
  T* out_;
};

}  // namespace

template <class T>
void convolve_directly(Direction direction, const Window& window, const Tensor& in,
                       const Tensor& filter, Tensor& out, const Epilogue& epilogue) {
  // With so few channels, multiplying by padding is cheaper than sorting out the borders.
  if (direction == Direction::kForward && in.dim(4) <= 4 &&
      padding_growth(window, in.shape(), out.shape()) <= 2) {
    const Tensor padded = with_padding(window, in, out.shape());
    return DirectConvolution<T>(direction, {window.size, window.stride, window.dilation}, padded,
                                filter, out, epilogue)
        .run();
  }
  DirectConvolution<T>(direction, window, in, filter, out, epilogue).run();
}

template void convolve_directly<float>(Direction, const Window&, const Tensor&, const Tensor&,
                                       Tensor&, const Epilogue&);
template void convolve_directly<double>(Direction, const Window&, const Tensor&, const Tensor&,
                                        Tensor&, const Epilogue&);

}  // namespace flowstone::products
