#include "backend/cpu/products/winograd_transforms.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/products/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::products::HWY_NAMESPACE {
namespace {

// The points are 0, pairs +a and -a that share their arithmetic, and infinity, in this order. Their
// powers are exact in binary, and their spread around 1 keeps rounding errors small.
template <int kCount>
struct Points {
  using Table = std::array<std::array<double, kCount>, kCount>;

  static constexpr double point(int i) {
    constexpr std::array kMagnitudes =
        kCount == 6 ? std::array{0.625, 1.5, 0.0} : std::array{1.0, 2.0, 0.5};
    return i == 0 ? 0 : kMagnitudes[(i - 1) / 2] * (i % 2 == 1 ? 1 : -1);
  }

  static constexpr Table kPowers = [] {
    Table powers = {};
    for (int i = 0; i + 1 < kCount; ++i) {
      for (int k = 0; k < kCount; ++k) powers[i][k] = k == 0 ? 1 : powers[i][k - 1] * point(i);
    }
    return powers;
  }();

  // The coefficients of each point's Lagrange polynomial. That of infinity is zero at all others.
  static constexpr Table kLagrange = [] {
    Table basis = {};
    for (int i = 0; i < kCount; ++i) {
      basis[i][0] = 1;
      for (int root = 0; root + 1 < kCount; ++root) {
        if (root == i) continue;
        const double scale = i + 1 == kCount ? 1 : point(i) - point(root);
        for (int k = kCount - 1; k >= 0; --k) {
          basis[i][k] = ((k > 0 ? basis[i][k - 1] : 0) - point(root) * basis[i][k]) / scale;
        }
      }
    }
    return basis;
  }();
};

// The sum of weights[k] * values[k] for k = first, first + 2, ... below last.
template <class T, class Weights>
HWY_INLINE Vector<T> every_other(const Weights& weights, const Vector<T>* values, int first,
                                 int last) {
  const Tag<T> d;
  Vector<T> sum = weights[first] == 1
                      ? values[first]
                      : hn::Mul(hn::Set(d, static_cast<T>(weights[first])), values[first]);
  FLOWSTONE_UNROLLED for (int k = first + 2; k < last; k += 2) {
    sum = hn::MulAdd(hn::Set(d, static_cast<T>(weights[k])), values[k], sum);
  }
  return sum;
}

// The values at the points of the polynomial with these coefficients.
template <class T, int kTerms, int kCount>
struct Evaluate {
  static constexpr int kIn = kTerms;
  static constexpr int kOut = kCount;

  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    out[0] = in[0];
    FLOWSTONE_UNROLLED for (int i = 1; i + 1 < kCount; i += 2) {
      const Vector<T> even = every_other<T>(Points<kCount>::kPowers[i], in, 0, kTerms);
      const Vector<T> odd = every_other<T>(Points<kCount>::kPowers[i], in, 1, kTerms);
      out[i] = hn::Add(even, odd);
      out[i + 1] = hn::Sub(even, odd);
    }
    out[kCount - 1] = in[kTerms - 1];
  }
};

// The transpose of Evaluate.
template <class T, int kTerms, int kCount>
struct Collect {
  static constexpr int kIn = kCount;
  static constexpr int kOut = kTerms;

  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    FLOWSTONE_UNROLLED for (int i = 1; i + 1 < kCount; i += 2) {
      const Vector<T> by_parity[2] = {hn::Add(in[i], in[i + 1]), hn::Sub(in[i], in[i + 1])};
      FLOWSTONE_UNROLLED for (int k = 0; k < kTerms; ++k) {
        const double power = Points<kCount>::kPowers[i][k];
        const Vector<T> weight = hn::Set(Tag<T>(), static_cast<T>(power));
        if (i > 1) {
          out[k] = hn::MulAdd(weight, by_parity[k % 2], out[k]);
        } else {
          out[k] = power == 1 ? by_parity[k % 2] : hn::Mul(weight, by_parity[k % 2]);
        }
      }
    }
    out[0] = hn::Add(out[0], in[0]);
    out[kTerms - 1] = hn::Add(out[kTerms - 1], in[kCount - 1]);
  }
};

// The transpose of interpolating a polynomial from its values at the points.
template <class T, int kCount>
struct Spread {
  static constexpr int kIn = kCount;
  static constexpr int kOut = kCount;

  static HWY_INLINE void apply(const Vector<T>* in, Vector<T>* out) {
    constexpr auto& kBasis = Points<kCount>::kLagrange;
    out[0] = every_other<T>(kBasis[0], in, 0, kCount);
    FLOWSTONE_UNROLLED for (int i = 1; i + 1 < kCount; i += 2) {
      const Vector<T> even = every_other<T>(kBasis[i], in, 2, kCount - 1);
      const Vector<T> odd = every_other<T>(kBasis[i], in, 1, kCount - 1);
      out[i] = hn::Add(even, odd);
      out[i + 1] = hn::Sub(even, odd);
    }
    out[kCount - 1] = every_other<T>(kBasis[kCount - 1], in, 1, kCount);
  }
};

// Applies Line along the rows of a patch and then along its columns.
template <class T, class Line>
void to_points(const T* data, const Patch& patch_in_memory, int64_t channels, T* points,
               int64_t point_step) {
  const Tag<T> d;
  const Patch patch = patch_in_memory;
  Vector<T> half[Line::kIn][Line::kOut];
  Vector<T> in[Line::kIn];
  Vector<T> out[Line::kOut];
  for (int i = 0; i < Line::kIn; ++i) {
    if (i >= patch.top && i < patch.bottom) continue;
    FLOWSTONE_UNROLLED for (int j = 0; j < Line::kOut; ++j) half[i][j] = hn::Zero(d);
  }
  const unsigned columns = (1U << patch.right) - (1U << patch.left);
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    for (int i = patch.top; i < patch.bottom; ++i) {
      int64_t at = patch.corner + i * patch.row_step + c;
      FLOWSTONE_UNROLLED for (int j = 0; j < Line::kIn; ++j, at += patch.column_step) {
        in[j] = HWY_LIKELY(columns >> j & 1U) ? load_up_to(channels - c, data + at) : hn::Zero(d);
      }
      Line::apply(in, out);
      FLOWSTONE_UNROLLED for (int j = 0; j < Line::kOut; ++j) half[i][j] = out[j];
    }
    for (int j = 0; j < Line::kOut; ++j) {
      FLOWSTONE_UNROLLED for (int i = 0; i < Line::kIn; ++i) in[i] = half[i][j];
      Line::apply(in, out);
      FLOWSTONE_UNROLLED for (int i = 0; i < Line::kOut; ++i) {
        hn::StoreU(out[i], d, points + (i * Line::kOut + j) * point_step + c);
      }
    }
  }
}

template <class T, class Line>
bool from_points(const T* points, int64_t point_step, int64_t channels, T* data,
                 const Patch& patch_in_memory) {
  const Tag<T> d;
  const Patch patch = patch_in_memory;
  Vector<T> half[Line::kOut][Line::kIn];
  Vector<T> in[Line::kIn];
  Vector<T> out[Line::kOut];
  Vector<T> poison = hn::Zero(d);  // turns into NaN with the first result that is not finite
  for (int64_t c = 0; c < channels; c += kLanes<T>) {
    for (int j = 0; j < Line::kIn; ++j) {
      FLOWSTONE_UNROLLED for (int i = 0; i < Line::kIn; ++i) {
        in[i] = hn::LoadU(d, points + (i * Line::kIn + j) * point_step + c);
      }
      Line::apply(in, out);
      FLOWSTONE_UNROLLED for (int i = 0; i < Line::kOut; ++i) half[i][j] = out[i];
    }
    for (int i = 0; i < patch.bottom; ++i) {
      Line::apply(half[i], out);
      Vector<T> total = out[0];
      FLOWSTONE_UNROLLED for (int j = 0; j < Line::kOut; ++j) {
        if (j > 0) total = hn::Add(total, out[j]);
        if (j < patch.right)
          store_up_to(channels - c, out[j],
                      data + patch.corner + i * patch.row_step + j * patch.column_step + c);
      }
      poison = hn::MulAdd(total, hn::Zero(d), poison);
    }
  }
  return hn::AllTrue(d, hn::Eq(poison, poison));
}

template <class T, int kSize, int kCount = kWinogradTile + kSize - 1>
constexpr WinogradTransforms<T> kTransforms = {
    .from_input = to_points<T, Spread<T, kCount>>,
    .from_filter = to_points<T, Evaluate<T, kSize, kCount>>,
    .from_output = to_points<T, Evaluate<T, kWinogradTile, kCount>>,
    .to_output = from_points<T, Collect<T, kWinogradTile, kCount>>,
    .to_filter = from_points<T, Collect<T, kSize, kCount>>,
};

const WinogradTransforms<float>* float_transforms(int64_t size) {
  return size == 3 ? &kTransforms<float, 3> : &kTransforms<float, 5>;
}

const WinogradTransforms<double>* double_transforms(int64_t size) {
  return size == 3 ? &kTransforms<double, 3> : &kTransforms<double, 5>;
}

}  // namespace
}  // namespace flowstone::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::products {

HWY_EXPORT(float_transforms);
HWY_EXPORT(double_transforms);

template <>
const WinogradTransforms<float>& winograd_transforms(int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(float_transforms)(size);
}

template <>
const WinogradTransforms<double>& winograd_transforms(int64_t size) {
  return *HWY_DYNAMIC_DISPATCH(double_transforms)(size);
}

}  // namespace flowstone::products
#endif
