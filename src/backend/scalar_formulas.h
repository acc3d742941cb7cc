// Functions that the CPU compiles, through scalar_functions.h, and GPUs too, as text after their
// prelude. So this file includes nothing and names nothing in std.

// Turns the remainder of a truncating division into that of a flooring one.
template <class T>
FLOWSTONE_SHARED T with_sign_of(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

// The short cuts are within 1.5 ULP. They go by value, so a fed exponent acts as a constant does.
template <class T>
FLOWSTONE_SHARED T floating_power(T base, T exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == T(0.5) && base > 0) return sqrt(base);
  if (exponent == T(-0.5) && base > 0) return 1 / sqrt(base);
  return pow(base, exponent);
}

template <class U>
FLOWSTONE_SHARED U unsigned_power(U base, U exponent) {
  U result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

template <class T>
FLOWSTONE_SHARED T sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// Infinity at the poles, as in TensorFlow.
FLOWSTONE_SHARED double digamma(double x) {
  constexpr double kPi = 3.14159265358979323846;
  double shift = 0;
  if (x <= 0) {
    if (x == floor(x)) return bit_cast<double>(uint64_t(0x7FF) << 52);
    shift = kPi / tan(kPi * (x - rint(x)));
    x = 1 - x;
  }
  // From 12 on, the asymptotic series below is good to 1e-17.
  while (x < 12) {
    shift += 1 / x;
    x += 1;
  }
  const double z = 1 / (x * x);
  const double tail = 1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760 - z / 12));
  const double series = 0.5 / x + z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * tail)));
  // The large terms cancel first, so that the result does not hang on a logarithm's last bit.
  constexpr double kLog12 = 2.48490664978800031023;
  return (kLog12 - shift) + (log1p((x - 12) / 12) - series);
}

// What a cast needs to know of a type. 'f': floating, 'i': signed, 'u': uint64, 0: any other.
template <class T>
inline constexpr char kNumberKind = 0;
template <>
inline constexpr char kNumberKind<float> = 'f';
template <>
inline constexpr char kNumberKind<double> = 'f';
template <>
inline constexpr char kNumberKind<int32_t> = 'i';
template <>
inline constexpr char kNumberKind<int64_t> = 'i';
template <>
inline constexpr char kNumberKind<uint64_t> = 'u';

// NaN and floats out of range give the least signed integer, as TensorFlow's casts do on x86.
template <class To, class From>
FLOWSTONE_SHARED To convert(From x) {
  if constexpr (kNumberKind<From> == 'f' && kNumberKind<To> == 'u') {
    return x >= 0 && x < From(0x1p64) ? To(x) : To(convert<int64_t>(x));
  } else if constexpr (kNumberKind<From> == 'f' && kNumberKind<To> == 'i') {
    constexpr To kLeast = To(uint64_t(1) << (8 * sizeof(To) - 1));
    return x >= From(kLeast) && x < -From(kLeast) ? To(x) : kLeast;
  } else {
    return static_cast<To>(x);
  }
}
