// From random words to numbers, shared by the CPU and GPUs as scalar_formulas.h is. Only + - * /
// and sqrt go into them, so every device gives the same bits.

FLOWSTONE_SHARED constexpr double factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }

// 1 / n! - z / (n + 2)! + ...: with z the square of x, cos x for n = 0 and sin(x) / x for n = 1.
template <int kN, int kTerms>
FLOWSTONE_SHARED double wave_series(double z) {
  constexpr double kFirst = 1 / factorial(kN);
  if constexpr (kTerms == 1) {
    return kFirst;
  } else {
    return kFirst - z * wave_series<kN + 2, kTerms - 1>(z);
  }
}

// 1 / n + z / (n + 2) + z^2 / (n + 4) + ...
template <int kN, int kTerms>
FLOWSTONE_SHARED double odd_series(double z) {
  if constexpr (kTerms == 1) {
    return 1.0 / kN;
  } else {
    return 1.0 / kN + z * odd_series<kN + 2, kTerms - 1>(z);
  }
}

// The logarithm of a positive normal number, to the precision of T.
template <class T>
FLOWSTONE_SHARED T repeatable_log(double x) {
  // x = 2^exponent (1 + f), with 1 + f between the roots of 1/2 and 2.
  const uint64_t bits = bit_cast<uint64_t>(x);
  const int32_t exponent = (int32_t(bits >> 32) - 0x3FE6A09E) >> 20;
  const double f = bit_cast<double>(bits - (uint64_t(exponent) << 52)) - 1;
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const double s = f / (2 + f);
  const double rest = f - 2 * s * s * odd_series < 3, sizeof(T) == 4 ? 6 : 10 > (s * s);
  const double twos = double(exponent);
  return T(twos * 0x1.62e42feep-1 + (f - (s * rest - twos * 0x1.a39ef35793c76p-33)));
}

// A number in [0, 1) from as many bytes of a random stream as T has.
template <class T>
FLOWSTONE_SHARED T fraction(const uint32_t* words) {
  if constexpr (sizeof(T) == 4) {
    return float(int32_t(words[0] & 0x7FFFFFU)) * 0x1p-23F;
  } else {
    return double(int64_t(words[0] & 0xFFFFFU) << 32 | words[1]) * 0x1p-52;
  }
}

// The Box-Muller transform comes in parts without branches, which the CPU runs on vectors.

template <class T>
FLOWSTONE_SHARED T squared_radius(const uint32_t* words) {
  // Only zero is less among floats, so there an exact sum serves as the maximum.
  const T least = T(1e-7);
  const T x = fraction<T>(words);
  if constexpr (sizeof(T) == 4) {
    return -2 * repeatable_log<T>(x + T(int32_t((words[0] & 0x7FFFFFU) == 0)) * least);
  } else {
    return -2 * repeatable_log<T>(x < least ? least : x);
  }
}

template <class T>
FLOWSTONE_SHARED void direction(const uint32_t* words, T& sine, T& cosine) {
  constexpr double kPi = 3.14159265358979323846;
  const double angle = T(2 * kPi * fraction<T>(words));
  // pi / 2 in two parts. The first ends in zeros, so its product with `quarters` is exact.
  const int quarters = (int(angle * (4 / kPi)) + 1) >> 1;
  const double x = angle - quarters * 0x1.921fb54442d18p0 - quarters * 0x1.1a62633145c07p-54;
  constexpr int kTerms = sizeof(T) == 4 ? 6 : 9;
  const T odd = T(x * wave_series<1, kTerms>(x * x));
  const T even = T(wave_series<0, kTerms>(x * x));
  const T quarters_sine = T((quarters & 1) * (2 - (quarters & 3)));
  const T quarters_cosine = T((~quarters & 1) * (1 - (quarters & 3)));
  sine = odd * quarters_cosine + even * quarters_sine;
  cosine = even * quarters_cosine - odd * quarters_sine;
}

// From the two fractions at `words`.
template <class T>
FLOWSTONE_SHARED void normal_pair(const uint32_t* words, T* pair) {
  const T radius = sqrt(squared_radius<T>(words));
  direction(words + sizeof(T) / 4, pair[0], pair[1]);
  pair[0] *= radius;
  pair[1] *= radius;
}
