#pragma once

// What each ScalarOp means, as rows of X(op, expression). The operands are a and b, their type is
// T, and U is T without a sign. Expressions call only <cmath> and scalar_functions.h, so a back end
// may compile them or turn them into source text. kCast is convert(), and kSelect is a ? b : c.

// clang-format off
#define FLOWSTONE_COMPARISONS(X) \
  X(kLess, a < b)                \
  X(kLessEqual, a <= b)          \
  X(kEqual, a == b)              \
  X(kNotEqual, a != b)

#define FLOWSTONE_FLOATING_OPS(X)            \
  X(kNeg, -a)                                \
  X(kAbs, fabs(a))                           \
  X(kSign, T((a > 0) - (a < 0)))             \
  X(kAdd, a + b)                             \
  X(kSub, a - b)                             \
  X(kMul, a * b)                             \
  X(kMin, b < a || isnan(b) ? b : a)         \
  X(kMax, a < b || isnan(b) ? b : a)         \
  X(kDiv, a / b)                             \
  X(kMod, fmod(a, b))                        \
  X(kFloorDiv, floor(a / b))                 \
  X(kFloorMod, with_sign_of(fmod(a, b), b))  \
  X(kPow, floating_power(a, b))              \
  X(kFloor, floor(a))                        \
  X(kCeil, ceil(a))                          \
  X(kRound, rint(a))                         \
  X(kSqrt, sqrt(a))                          \
  X(kExp, exp(a))                            \
  X(kExpm1, expm1(a))                        \
  X(kLog, log(a))                            \
  X(kLog1p, log1p(a))                        \
  X(kTanh, tanh(a))                          \
  X(kSigmoid, sigmoid(a))                    \
  X(kErf, erf(a))                            \
  X(kErfc, erfc(a))                          \
  X(kLgamma, T(log_gamma(a)))                \
  X(kDigamma, T(digamma(a)))                 \
  X(kSin, sin(a))                            \
  X(kCos, cos(a))                            \
  X(kTan, tan(a))                            \
  X(kAsin, asin(a))                          \
  X(kAcos, acos(a))                          \
  X(kAtan, atan(a))                          \
  X(kAtan2, atan2(a, b))                     \
  X(kSinh, sinh(a))                          \
  X(kCosh, cosh(a))                          \
  X(kAsinh, asinh(a))                        \
  X(kAcosh, acosh(a))                        \
  X(kAtanh, atanh(a))

// The back end first refuses a zero divisor and a negative exponent.
#define FLOWSTONE_INTEGER_OPS(X)                                               \
  X(kNeg, T(-U(a)))                                                            \
  X(kAbs, a < 0 ? T(-U(a)) : a)                                                \
  X(kSign, T((a > 0) - (a < 0)))                                               \
  X(kAdd, T(U(a) + U(b)))                                                      \
  X(kSub, T(U(a) - U(b)))                                                      \
  X(kMul, T(U(a) * U(b)))                                                      \
  X(kMin, b < a ? b : a)                                                       \
  X(kMax, a < b ? b : a)                                                       \
  X(kDiv, b == -1 ? T(-U(a)) : a / b)                                          \
  X(kMod, b == -1 ? T(0) : a % b)                                              \
  X(kFloorDiv, b == -1 ? T(-U(a)) : a / b - T(a % b != 0 && (a < 0) != (b < 0))) \
  X(kFloorMod, b == -1 ? T(0) : with_sign_of(a % b, b))                        \
  X(kPow, T(unsigned_power(U(a), U(b))))                                       \
  X(kNot, ~a)                                                                  \
  X(kAnd, a & b)                                                               \
  X(kOr, a | b)                                                                \
  X(kXor, a ^ b)

#define FLOWSTONE_BOOL_OPS(X) \
  X(kNot, !a)                 \
  X(kAnd, a && b)             \
  X(kOr, a || b)              \
  X(kXor, a != b)             \
  X(kEqual, a == b)           \
  X(kNotEqual, a != b)
// clang-format on
