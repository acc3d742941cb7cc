#include "backend/cpu/products/winograd_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/finish-inl.h"
#include "backend/cpu/products/winograd_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// Where a tile's outputs start.
template <int kTile>
struct Cursor {
  explicit Cursor(const Tiles& tiles)
      : image(tiles.first / tiles.across / tiles.down),
        top(tiles.first / tiles.across % tiles.down * kTile),
        left(tiles.first % tiles.across * kTile) {}

  void advance(const Tiles& tiles) {
    if ((left += kTile) < tiles.across * kTile) return;
    left = 0;
    if ((top += kTile) < tiles.down * kTile) return;
    top = 0;
    ++image;
  }

  int64_t image;
  int64_t top;
  int64_t left;
};

// Keeps GCC from working out all the addresses beforehand, for which it has no registers.
template <class Address>
HWY_INLINE void advance(Address& address, int64_t step) {
  address += step;
  asm("" : "+r"(address));
}

// A square of pixels. Column j of a row starts at `start + j*step`, if it is among `columns`.
template <class T, int kSize>
struct Square {
  const T* rows[kSize];
  int64_t start;
  int64_t step;
  unsigned columns;
};

// The same square as whole vectors in `room`, from `lanes` channels of it.
template <class T, int kSize>
HWY_INLINE void fill_up(Square<T, kSize>& square, int64_t lanes, T* room) {
  for (int j = 0; j < kSize; ++j) {
    if ((square.columns >> j & 1U) == 0) continue;
    FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) {
      hn::Store(load_masked(lanes, square.rows[i] + (square.start + j * square.step)), Tag<T>(),
                room + (i * kSize + j) * kLanes<T>);
    }
  }
  FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) square.rows[i] = room + i * kSize * kLanes<T>;
  square.start = 0;
  square.step = kLanes<T>;
}

// Applies Line along the columns of a square and then along its rows.
template <class T, class Line, bool kIsFilter>
HWY_INLINE void to_points(const Square<T, Line::kIn>& square, T* to, int64_t point_step) {
  const Tag<T> d;
  Vector<T> half[Line::kOut][Line::kIn];
  Vector<T> in[Line::kIn];
  Vector<T> out[Line::kOut];
  int64_t at = square.start;
  FLOWSTONE_UNROLLED for (int j = 0; j < Line::kIn; ++j, advance(at, square.step)) {
    FLOWSTONE_UNROLLED for (int i = 0; i < Line::kOut; ++i) out[i] = hn::Zero(d);
    if (HWY_LIKELY(square.columns >> j & 1U)) {
      FLOWSTONE_UNROLLED for (int i = 0; i < Line::kIn; ++i) {
        in[i] = load_once(square.rows[i] + at);
      }
      Line::apply(in, out);
    }
    FLOWSTONE_UNROLLED for (int i = 0; i < Line::kOut; ++i) half[i][j] = out[i];
  }
  FLOWSTONE_UNROLLED for (int i = 0; i < Line::kOut; ++i) {
    Line::apply(half[i], out);
    FLOWSTONE_UNROLLED for (int j = 0; j < Line::kOut; ++j) {
      if constexpr (kIsFilter)
        out[j] = hn::Mul(out[j], hn::Set(d, Points<Line::kOut>::template kFactors<T>[i][j]));
      hn::Store(out[j], d, to);
      advance(to, point_step);
    }
  }
}

template <class T, int kTile, class Line>
void from_images(const Images<const T>& images, const Tiles& some, const T* zeros, Block<T> to) {
  constexpr int kSize = Line::kIn;
  const Images<const T> from = images;
  const Tiles tiles = some;
  alignas(64) T room[kSize * kSize * kLanes<T>];
  const int64_t line = from.width * from.channels;
  Cursor<kTile> cursor(tiles);
  for (int64_t tile = 0; tile < tiles.count; ++tile, cursor.advance(tiles)) {
    const int64_t top = cursor.top - from.above;
    const int64_t left = cursor.left - from.left_of;
    const int64_t begin = std::clamp<int64_t>(-left, 0, kSize);
    const int64_t end = std::clamp<int64_t>(from.width - left, 0, kSize);
    const int64_t corner = (cursor.image * from.height + top) * line +
                           std::clamp<int64_t>(left, 0, from.width) * from.channels;
    Square<T, kSize> square = {
        {}, from.first_channel - begin * from.channels, from.channels, (1U << end) - (1U << begin)};
    FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) {
      const bool is_inside = static_cast<uint64_t>(top + i) < static_cast<uint64_t>(from.height);
      square.rows[i] = is_inside ? from.data + (corner + i * line) : zeros;
    }
    T* points = to.data + tile * kLanes<T>;
    for (int64_t rest = from.last_channel - from.first_channel; rest > 0; rest -= kLanes<T>) {
      if (HWY_UNLIKELY(rest < kLanes<T>)) fill_up(square, rest, room);
      to_points<T, Line, false>(square, points, to.point_step);
      square.start += kLanes<T>;
      points += to.vector_step;
    }
  }
}

template <class T, int kSize, int kSide>
void from_filter(const FilterPiece<T>& piece, bool is_paired, T* to, int64_t point_step) {
  constexpr int64_t kTaps = int64_t{kSize} * kSize;
  FilterPiece<T> from = piece;
  alignas(64) T paired[kHasPairs ? kLanes<T> * kTaps * kLanes<T> : 1];
  if (kHasPairs && is_paired) {
    from = {paired, kLanes<T>, kTaps * kLanes<T>, round_up(piece.rows, 2)};
    const Tag<T> d;
    for (int64_t row = 0; row < from.rows; row += 2) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const T* weights = piece.data + tap * piece.tap_step + row * piece.row_step;
        Vector<T> first = load_once(weights);
        Vector<T> second = row + 1 < piece.rows ? load_once(weights + piece.row_step) : hn::Zero(d);
        T* place = paired + row * from.row_step + tap * kLanes<T>;
        interleave_rows<T>(first, second);
        hn::Store(first, d, place);
        hn::Store(second, d, place + from.row_step);
      }
    }
  }
  Square<T, kSize> square = {{}, 0, from.tap_step, ~0U};
  FLOWSTONE_UNROLLED for (int64_t i = 0; i < kSize; ++i) {
    square.rows[i] = from.data + i * kSize * from.tap_step;
  }
  for (int64_t row = 0; row < from.rows; ++row, square.start += from.row_step)
    to_points<T, Evaluate<T, kSize, kSide>, true>(square, to + row * kLanes<T>, point_step);
}

// Returns whether the results are finite, judging by the corners, which every point reaches.
template <class T, int kSize, int kSide, bool kIsFilter>
HWY_INLINE bool from_points(const T* points, int64_t point_step,
                            Vector<T> (&square)[kSize * kSize][1]) {
  const Tag<T> d;
  Vector<T> half[kSize][kSide];
  Vector<T> in[kSide];
  Vector<T> out[kSize];
  FLOWSTONE_UNROLLED for (int j = 0; j < kSide; ++j) {
    FLOWSTONE_UNROLLED for (int i = 0; i < kSide; ++i) {
      in[i] = load_once(points);
      advance(points, point_step);
      if constexpr (kIsFilter)
        in[i] = hn::Mul(in[i], hn::Set(d, Points<kSide>::template kFactors<T>[i][j]));
    }
    Collect<T, kSize, kSide>::apply(in, out);
    FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) half[i][j] = out[i];
  }
  FLOWSTONE_UNROLLED for (int i = 0; i < kSize; ++i) {
    Collect<T, kSize, kSide>::apply(half[i], out);
    FLOWSTONE_UNROLLED for (int j = 0; j < kSize; ++j) square[j * kSize + i][0] = out[j];
  }
  const Vector<T> total = hn::Add(hn::Add(square[0][0], square[(kSize - 1) * kSize][0]),
                                  hn::Add(out[0], out[kSize - 1]));
  return hn::AllTrue(d, hn::Eq(hn::Sub(total, total), hn::Zero(d)));
}

template <class T, int kTile, int kSide>
void to_output(Block<T> from, const Tiles& some, const Images<T>& images, const Finish<T>& finish,
               FunctionRef<void(const Patch&)> report) {
  constexpr int kPixels = kTile * kTile;
  const Images<T> to = images;
  const Tiles tiles = some;
  const bool has_finish = !finish.is_empty();
  Patch patch = {};
  // A pixel outside the image has the place of an earlier one, which is written after it.
  int64_t offsets[kPixels] = {};
  Cursor<kTile> cursor(tiles);
  for (int64_t tile = 0; tile < tiles.count; ++tile, cursor.advance(tiles)) {
    const int64_t rows = std::min<int64_t>(kTile, to.height - cursor.top);
    const int64_t columns = std::min<int64_t>(kTile, to.width - cursor.left);
    if (HWY_UNLIKELY(rows != patch.rows || columns != patch.columns)) {
      patch = {0, rows, columns};
      for (int64_t i = 0; i < kTile; ++i) {
        for (int64_t j = 0; j < kTile; ++j) {
          offsets[i * kTile + j] =
              (std::min(i, rows - 1) * to.width + std::min(j, columns - 1)) * to.channels;
        }
      }
    }
    const int64_t corner =
        ((cursor.image * to.height + cursor.top) * to.width + cursor.left) * to.channels;
    const T* points = from.data + tile * kLanes<T>;
    for (int64_t channel = to.first_channel; channel < to.last_channel;
         channel += kLanes<T>, points += from.vector_step) {
      Vector<T> pixels[kPixels][1];
      if (HWY_UNLIKELY(!(from_points<T, kTile, kSide, false>(points, from.point_step, pixels)))) {
        report({corner + channel, rows, columns});
        continue;
      }
      const int64_t lanes = std::min<int64_t>(kLanes<T>, to.last_channel - channel);
      if (has_finish)
        finish_tile<T>(finish.at(corner + channel, 0), offsets, channel, lanes, pixels);
      T* out = to.data + corner + channel;
      if (HWY_LIKELY(lanes == kLanes<T>)) {
        FLOWSTONE_UNROLLED for (int i = kPixels - 1; i >= 0; --i) {
          hn::StoreU(pixels[i][0], Tag<T>(), out + offsets[i]);
        }
      } else {
        FLOWSTONE_UNROLLED for (int i = kPixels - 1; i >= 0; --i) {
          store_up_to(lanes, pixels[i][0], out + offsets[i]);
        }
      }
    }
  }
}

template <class T, int kSize, int kSide>
bool to_filter(Block<T> from, int64_t rows, int64_t columns, T* to, int64_t row_step,
               int64_t tap_step) {
  bool is_finite = true;
  for (int64_t row = 0; row < rows; ++row) {
    const T* points = from.data + row * kLanes<T>;
    for (int64_t column = 0; column < columns; column += kLanes<T>, points += from.vector_step) {
      Vector<T> taps[kSize * kSize][1];
      is_finite &= from_points<T, kSize, kSide, true>(points, from.point_step, taps);
      for (int i = 0; i < kSize * kSize; ++i)
        store_up_to(columns - column, taps[i][0], to + i * tap_step + row * row_step + column);
    }
  }
  return is_finite;
}

template <class T, int kTile, int kSize, int kSide = kTile + kSize - 1>
constexpr WinogradTransforms<T> kTransforms = {
    .from_input = from_images<T, kTile, Spread<T, kSide>>,
    .from_output = from_images<T, kTile, Evaluate<T, kTile, kSide>>,
    .from_filter = from_filter<T, kSize, kSide>,
    .to_output = to_output<T, kTile, kSide>,
    .to_filter = to_filter<T, kSize, kSide>,
};

template <class T>
const WinogradTransforms<T>* transforms_for(int64_t tile, int64_t size) {
  if (tile == 2) return &kTransforms<T, 2, 3>;
  return size == 3 ? &kTransforms<T, 4, 3> : &kTransforms<T, 4, 5>;
}

const WinogradTransforms<float>* float_transforms(int64_t tile, int64_t size) {
  return transforms_for<float>(tile, size);
}

const WinogradTransforms<double>* double_transforms(int64_t tile, int64_t size) {
  return transforms_for<double>(tile, size);
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(float_transforms);
HWY_EXPORT(double_transforms);

template <>
const WinogradTransforms<float>& winograd_transforms(int64_t tile, int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(float_transforms)(tile, size);
}

template <>
const WinogradTransforms<double>& winograd_transforms(int64_t tile, int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(double_transforms)(tile, size);
}

}  // namespace flowstone::products
#endif
