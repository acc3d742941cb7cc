#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "backend/cpu/map_kernel.h"
#include "primitive_testing.h"

namespace flowstone::primitive_testing {
namespace {

using enum ScalarOp;
using Exprs = std::vector<Expr>;

Tensor evaluate(const std::vector<Tensor>& inputs, FunctionRef<Expr(const Exprs&)> formula) {
  ScalarProgram program;
  Exprs args;
  std::vector<const Tensor*> pointers;
  Shape shape;
  for (const Tensor& x : inputs) {
    args.push_back(Expr::input(program, x.dtype()));
    pointers.push_back(&x);
    shape = broadcast(shape, x.shape());
  }
  const Expr result = formula(args);
  result.emit();
  Tensor out(result.dtype(), shape);
  cpu_backend().compile(program)->run(pointers, std::array{&out});
  return out;
}

Tensor unary(ScalarOp op, const Tensor& a) {
  return evaluate({a}, [&](const Exprs& x) { return apply(op, x[0]); });
}

Tensor binary(ScalarOp op, const Tensor& a, const Tensor& b) {
  return evaluate({a, b}, [&](const Exprs& x) { return apply(op, x[0], x[1]); });
}

Tensor converted(const Tensor& a, DType dtype) {
  return evaluate({a}, [&](const Exprs& x) { return cast(x[0], dtype); });
}

const std::vector<float> kSpecial = {0.F,    -0.F,   1,     -1,      2,        3,         0.5,
                                     -0.5,   -2.5,   1e-40, FLT_MIN, -FLT_MIN, FLT_MAX,   -FLT_MAX,
                                     88.72F, 88.73F, -87.4, -104,    INFINITY, -INFINITY, NAN};

// Infinite if the two differ in kind, or in the sign of a zero.
template <class T>
double ulps(T actual, long double exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0) {
    return actual == rounded && std::signbit(actual) == std::signbit(rounded) ? 0 : INFINITY;
  }
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::abs(actual - exact) /
                             std::ldexp(1.0L, exponent - Limits::digits + 1));
}

TEST(ScalarProgram, ReusesStepsAndWidensNarrowTypes) {
  ScalarProgram program;
  const Expr x = Expr::input(program, DType::kUInt8);
  (x * x + x * x).emit();
  EXPECT_EQ(program.to_string(),
            "t0: uint8 = input 0; t1: int32 = cast(t0); t2: int32 = mul(t1, t1); "
            "t3: uint8 = cast(t2); t4: int32 = cast(t3); t5: int32 = add(t4, t4); "
            "t6: uint8 = cast(t5); return t6");
  EXPECT_EQ(message_of([&] { exp(x); }), "exp is not supported for uint8");
  EXPECT_EQ(message_of([&] { cast(x, DType::kString); }),
            "a cast from uint8 to string is not supported");
}

// Exact is a wider type than T.
template <class T, class Exact>
void check_error_bounds(std::vector<T> values) {
  struct Case {
    ScalarOp op;
    Exact (*exact)(Exact);
    double bound;
  };
  const Case cases[] = {{kSqrt, std::sqrt, 0.5},
                        {kExp, std::exp, 1.5},
                        {kExpm1, std::expm1, 2.5},
                        {kLog, std::log, 1.5},
                        {kLog1p, std::log1p, 2},
                        {kTanh, std::tanh, 3},
                        {kErf, std::erf, 2},
                        {kSin, std::sin, 2},
                        {kCos, std::cos, 2},
                        {kFloor, std::floor, 0},
                        {kSigmoid, [](Exact x) { return 1 / (1 + std::exp(-x)); }, 3}};
  values.insert(values.end(), kSpecial.begin(), kSpecial.end());
  for (int i = -20'000; i < 20'000; ++i) values.push_back(static_cast<T>(i) / 4001);
  for (int i = 1; i < 45'000; i += 7) values.push_back(static_cast<T>(i * std::numbers::pi / 2));
  const Tensor x = vector_of(values);
  for (const Case& test : cases) {
    std::vector<Exact> exact(values.size());
    std::transform(values.begin(), values.end(), exact.begin(), test.exact);
    on_every_target([&] {
      const Tensor y = unary(test.op, x);
      double worst = 0;
      T at = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double error = ulps(y.data<T>()[i], exact[i]);
        if (error > worst) at = values[i];
        worst = std::max(worst, error);
      }
      EXPECT_LE(worst, test.bound) << "op " << static_cast<int>(test.op) << " at " << at;
      for (int64_t i = 0; i < x.size(); i += 211) {
        ASSERT_TRUE(unary(test.op, x.rows(i, i + 1)).is_identical_to(y.rows(i, i + 1)))
            << values[i];
      }
    });
  }
}

TEST(Map, Float32FunctionsKeepTheirErrorBounds) {
  std::vector<float> values;
  for (std::uint64_t bits = 0; bits < 1ULL << 32; bits += 200'003) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  check_error_bounds<float, double>(values);
}

TEST(Map, Float64FunctionsKeepTheirErrorBounds) {
  if (sizeof(long double) == sizeof(double)) GTEST_SKIP() << "there is no wider type";
  std::vector<double> values = {709.78, 709.79, -745.1, -745.2, DBL_MAX, DBL_MIN, 5e-324};
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) values.push_back(std::bit_cast<double>(random()));
  for (int i = -2500; i < 2500; ++i) values.push_back(i * 0.3);
  check_error_bounds<double, long double>(values);
}

// Runs of 16 equal second operands reach the short cuts of pow.
TEST(Map, VectorKernelsAgreeWithTheScalarTable) {
  std::vector<float> left;
  std::vector<float> right;
  for (const float b : kSpecial) {
    for (const float a : kSpecial) left.push_back(a);
    for (int i = 1; i < 33; ++i) left.push_back(static_cast<float>(i) / 7);
    right.resize(left.size(), b);
  }
  const auto agree = [&](ScalarOp op, DType dtype, DType result) {
    const cpu::MapKernel fast = cpu::vector_kernel(op, dtype, result);
    if (fast.run == nullptr) return 0;
    const Tensor a = converted(vector_of(left), dtype);
    const Tensor b = converted(vector_of(right), dtype);
    const cpu::Operand x = {a.data(), cpu::Operand::kVarying};
    const cpu::Operand y = {b.data(), cpu::Operand::kVarying};
    Tensor actual(result, a.shape());
    Tensor expected(result, a.shape());
    fast.run(x, y, y, actual.data(), a.size());
    cpu::scalar_kernel(op, dtype, result).run(x, y, y, expected.data(), a.size());
    EXPECT_EQ(actual.summarize(-1), expected.summarize(-1))
        << static_cast<int>(op) << name_of(dtype);
    return 1;
  };
  on_every_target([&] {
    int compared = 0;
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                              DType::kBool, DType::kUInt8}) {
      for (const ScalarOp op :
           {kNeg, kAbs, kSign, kAdd, kSub, kMul, kMin, kMax, kDiv, kPow, kSqrt, kNot, kAnd, kOr}) {
        compared += agree(op, dtype, dtype);
      }
      for (const ScalarOp op : {kLess, kLessEqual, kEqual, kNotEqual})
        compared += agree(op, dtype, DType::kBool);
      for (const DType to : {DType::kFloat32, DType::kFloat64, DType::kInt32})
        compared += agree(kCast, dtype, to);
    }
    EXPECT_GT(compared, 35);
  });
}

TEST(Map, IntegerEdgesAreDefined) {
  const Tensor a = vector_of<int32_t>({INT32_MIN, -7, 7, INT32_MAX});
  const Tensor b = vector_of<int32_t>({-1, 2, -2, 1});
  EXPECT_EQ(binary(kDiv, a, b).to_ints(), Dims({INT32_MIN, -3, -3, INT32_MAX}));
  EXPECT_EQ(binary(kFloorDiv, a, b).to_ints(), Dims({INT32_MIN, -4, -4, INT32_MAX}));
  EXPECT_EQ(binary(kMod, a, b).to_ints(), Dims({0, -1, 1, 0}));
  EXPECT_EQ(binary(kFloorMod, a, b).to_ints(), Dims({0, 1, -1, 0}));
  EXPECT_EQ(binary(kAdd, a, b).to_ints(), Dims({INT32_MAX, -5, 5, INT32_MIN}));
  EXPECT_EQ(binary(kPow, b, Tensor::scalar(3)).to_ints(), Dims({-1, 8, -8, 1}));
  EXPECT_EQ(message_of([&] { binary(kDiv, a, Tensor::scalar(0)); }), "Integer division by zero");
  EXPECT_THROW(binary(kPow, a, b), Error);
  EXPECT_EQ(converted(vector_of<float>({NAN, 3e9, -1.9, 300}), DType::kInt32).to_ints(),
            Dims({INT32_MIN, INT32_MIN, -1, 300}));
  EXPECT_EQ(converted(vector_of<float>({-1.9, 300}), DType::kUInt8).to_ints(), Dims({255, 44}));
}

template <class T>
void check_broadcast(const Shape& first, const Shape& second) {
  SCOPED_TRACE(first.to_string() + second.to_string());
  const Tensor a = noise<T>(first, 0, 100, 1);
  const Tensor b = noise<T>(second, 0, 100, 2);
  Tensor expected(kDTypeOf<T>, broadcast(first, second));
  const std::vector<int64_t> in_a = broadcast_positions(first, expected.shape());
  const std::vector<int64_t> in_b = broadcast_positions(second, expected.shape());
  for (std::size_t i = 0; i < in_a.size(); ++i) {
    const T x = a.data<T>()[in_a[i]];
    const T y = b.data<T>()[in_b[i]];
    expected.data<T>()[i] = x < y ? T(x * 3) + y : y * y;
  }
  const auto formula = [](const Exprs& x) {
    return select(x[0] < x[1], x[0] * 3 + x[1], x[1] * x[1]);
  };
  on_every_target([&] {
    EXPECT_TRUE(with_any_threads([&] {
                  return evaluate({a, b}, formula);
                }).is_identical_to(expected));
  });
}

TEST(Map, Broadcasts) {
  check_broadcast<float>({9001, 10}, {10});
  check_broadcast<float>({9001, 10}, {9001, 1});
  check_broadcast<float>({70, 1}, {1301});
  check_broadcast<float>({0, 3}, {3});
  std::minstd_rand random(5);
  constexpr int64_t kSizes[] = {1, 2, 3, 10, 33, 512, 700};
  for (int trial = 0; trial < 100; ++trial) {
    Shape first;
    Shape second;
    for (int64_t axis = 0, total = 1; axis < trial % 6; ++axis) {
      const int64_t size = kSizes[random() % std::size(kSizes)];
      if (total * size > 8000) continue;
      total *= size;
      first.dims().push_back(random() % 3 == 0 ? 1 : size);
      second.dims().push_back(random() % 2 == 0 ? 1 : size);
    }
    second = second.slice(trial % 2);
    check_broadcast<float>(first, second);
    trial % 3 == 0 ? check_broadcast<double>(first, second)
                   : check_broadcast<std::uint8_t>(first, second);
  }
}

TEST(Map, OutputsInPlaceSeeTheOldValues) {
  ScalarProgram program;
  const Expr x = Expr::input(program, DType::kFloat32);
  const Expr y = Expr::input(program, DType::kFloat32);
  const Expr sum = x + y;
  for (const Expr result : {sum, x, sum, x.like(4)}) result.emit();
  for (const int64_t size : {1, 5, 100'001}) {
    Tensor a = noise({size}, -2, 2, 1);
    Tensor b = noise({size}, -2, 2, 2);
    Tensor again(DType::kFloat32, {size});
    Tensor fours(DType::kFloat32, {size});
    const Tensor old = a.clone();
    const Tensor expected = binary(kAdd, a, b);
    cpu_backend().compile(program)->run(std::array<const Tensor*, 2>{&a, &b},
                                        std::array{&a, &b, &again, &fours});
    EXPECT_TRUE(a.is_identical_to(expected) && again.is_identical_to(expected));
    EXPECT_TRUE(b.is_identical_to(old));
    EXPECT_TRUE(fours.is_identical_to(noise({size}, 4, 4)));
  }
}

TEST(Map, FusingChangesNoBit) {
  for (const int64_t size : {1, 777}) {
    const Tensor x = noise({size});
    constexpr int kTerms = 300;  // all alive at once, which overflows the stack's scratch space
    Tensor expected = x;
    for (int i = 0; i < kTerms; ++i) {
      expected = binary(kAdd, expected, binary(kMul, x, Tensor::scalar(DType::kFloat32, 0.1 * i)));
    }
    const Tensor fused = evaluate({x}, [](const Exprs& args) {
      Exprs terms(kTerms);
      for (int i = 0; i < kTerms; ++i) terms[i] = args[0] * (0.1 * i);
      Expr total = args[0];
      for (const Expr term : terms) total = total + term;
      return total;
    });
    EXPECT_TRUE(fused.is_identical_to(expected));
  }
}

}  // namespace
}  // namespace flowstone::primitive_testing
