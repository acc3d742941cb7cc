// The GPU's maps, copies and random streams against the CPU's.

#include <cmath>
#include <numeric>

#include "backend/cpu/widen.h"
#include "backend/cuda/cuda.h"
#include "core/denormals.h"
#include "primitive_testing.h"

namespace flowstone {
namespace {

using cpu::cast_to;
using primitive_testing::message_of;
using primitive_testing::noise;
using primitive_testing::vector_of;
using enum DType;
using enum ScalarOp;
using Exprs = std::vector<Expr>;
using Tensors = std::vector<Tensor>;
using Formula = FunctionRef<Exprs(const Exprs&)>;

constexpr DType kRealTypes[] = {kFloat32, kFloat64, kFloat16, kBFloat16, kInt8,   kUInt8, kInt16,
                                kUInt16,  kInt32,   kUInt32,  kInt64,    kUInt64, kBool};

Tensor special_numbers() {
  return vector_of<double>({0,     -0.0,  1,    -1,   2,      3,     0.5,      -0.5,      2.5,
                            -7.25, 0.3,   -129, 257,  65520., 1e-6,  0x1p31,   -0x1p31,   0x1p32,
                            1e19,  -1e19, 1e30, 20.1, -88,    1e-20, INFINITY, -INFINITY, NAN});
}

Tensor random_bytes(DType dtype, const Shape& shape, unsigned seed) {
  const auto bytes = static_cast<int64_t>(shape.size() * size_of(dtype));
  return noise<std::uint8_t>({bytes}, 0, 255, seed).bitcast(dtype, shape);
}

void expect_near(const Tensor& found, const Tensor& expected, double tolerance) {
  if (!is_floating(expected.dtype())) {
    EXPECT_TRUE(found.is_identical_to(expected)) << found.summarize(30);
    return;
  }
  for (int64_t i = 0, size = found.size(); i < size; ++i) {
    const double p = found.double_at(i);
    const double q = expected.double_at(i);
    if ((p == q && std::signbit(p) == std::signbit(q)) || (std::isnan(p) && std::isnan(q)))
      continue;
    // A GPU cannot flush float64 denormals.
    if (q == 0 && std::fpclassify(p) == FP_SUBNORMAL) continue;
    ASSERT_LE(std::abs(p / q - 1), tolerance) << p << " for " << q << " at " << i;
  }
}

class GpuMaps : public testing::Test {
 protected:
  static const Backend& gpu() { return cuda::gpu_backend(0); }

  static Tensors on_gpu(Tensors tensors) {
    for (Tensor& x : tensors) x = x.on(gpu().device());
    return tensors;
  }

  // Results that `outputs` lacks are allocated on the back end's device.
  static Tensors evaluate(const Backend& backend, const Tensors& inputs, Formula formula,
                          Tensors outputs = {}) {
    ScalarProgram program;
    Exprs args;
    Shape shape;
    std::vector<const Tensor*> from;
    for (const Tensor& x : inputs) {
      args.push_back(Expr::input(program, x.dtype()));
      shape = broadcast(shape, x.shape());
      from.push_back(&x);
    }
    for (const Expr& result : formula(args)) {
      result.emit();
      if (outputs.size() < program.results.size()) {
        outputs.emplace_back(result.dtype(), shape, backend.device());
      }
    }
    std::vector<Tensor*> to;
    for (Tensor& y : outputs) to.push_back(&y);
    backend.compile(program)->run(from, to);
    return outputs;
  }

  static void compare(const Tensors& inputs, Formula formula, double tolerance = 0,
                      const Tensors& outputs = {}) {
    Tensors expected;
    for (const Tensor& x : inputs) expected.push_back(x.on_host());
    {
      const DenormalMode flushed(true);
      expected = evaluate(cpu_backend(), expected, formula);
    }
    const int64_t detours = cuda::gpu_counters(0).detours;
    const Tensors found = evaluate(gpu(), inputs, formula, outputs);
    EXPECT_EQ(cuda::gpu_counters(0).detours, detours);
    EXPECT_FALSE(gpu().settle_checks());
    for (std::size_t i = 0; i < found.size(); ++i) {
      SCOPED_TRACE(text("result {} from {} {}", i, inputs[0].dtype(), inputs[0].shape()));
      expect_near(found[i].on_host(), expected[i], tolerance);
    }
  }

  // With each view on the GPU or on the host. Bytes outside the target's view must stay.
  static void compare_copies(DType dtype, const Shape& source_shape, const Shape& target_shape,
                             FunctionRef<void(View& from, View& to)> arrange) {
    const auto copied = [&](const Backend& backend, Device* from_device, Device* to_device) {
      const Tensor source = random_bytes(dtype, source_shape, 1).on(from_device);
      const Tensor target = random_bytes(dtype, target_shape, 2).on(to_device);
      View from(source);
      View to(target);
      arrange(from, to);
      backend.copy(from, to);
      return target.on_host();
    };
    const Tensor expected = copied(cpu_backend(), nullptr, nullptr);
    Device* const device = gpu().device();
    SCOPED_TRACE(text("{} {} to {}", dtype, source_shape, target_shape));
    EXPECT_TRUE(copied(gpu(), device, device).is_identical_to(expected));
    EXPECT_TRUE(copied(gpu(), nullptr, device).is_identical_to(expected));
    EXPECT_TRUE(copied(gpu(), device, nullptr).is_identical_to(expected));
  }
};

// Each op in [first, last], with as many of x as it takes.
Exprs ops_between(ScalarOp first, ScalarOp last, const Exprs& x, Exprs results = {}) {
  for (int number = static_cast<int>(first); number <= static_cast<int>(last); ++number) {
    const auto op = static_cast<ScalarOp>(number);
    const bool is_binary = (op >= kAdd && op <= kLessEqual) || op == kAtan2 || op >= kAnd;
    results.push_back(apply(op, x[0], is_binary ? x[1] : Expr()));
  }
  return results;
}

TEST_F(GpuMaps, GivesTheCpusFloatingResults) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor numbers = cast_to(dtype, special_numbers());
    const Tensors pairs = on_gpu({numbers.reshaped({numbers.size(), 1}), numbers});
    compare(pairs, [](const Exprs& x) {
      Exprs results = ops_between(kLess, kSqrt, x, ops_between(kNeg, kFloorMod, x));
      results.push_back(select(x[0] < x[1], x[0] * x[1] + 0.1, x[1]));
      return ops_between(kEqual, kNotEqual, x, results);
    });
    const auto inexact = [](const Exprs& x) {
      return ops_between(kExp, kAtanh, x, {pow(x[0], x[1]), pow(x[0], 3)});
    };
    compare(pairs, inexact, dtype == kFloat32 ? 1e-6 : 1e-14);
  }
}

TEST_F(GpuMaps, GivesTheCpusIntegerAndLogicalResults) {
  for (const DType dtype : {kInt32, kInt64, kUInt8}) {
    const Tensor dividends = cast_to(dtype, special_numbers());
    const Tensor divisors = cast_to(dtype, vector_of<int32_t>({1, -1, 2, -3, 7, INT32_MAX}));
    compare(on_gpu({dividends, divisors.reshaped({6, 1})}), [](const Exprs& x) {
      const Exprs more = {pow(x[0], abs(x[1])), x[0] / 3, pow(x[0], 2), x[0] < x[1], x[0] <= x[1]};
      return ops_between(kNot, kNotEqual, x, ops_between(kNeg, kFloorMod, x, more));
    });
  }
  const Tensor bools = vector_of<bool>({false, true});
  compare(on_gpu({bools, bools.reshaped({2, 1})}), [](const Exprs& x) {
    return ops_between(kNot, kNotEqual, x, {select(x[0], x[1], x[0].like(1))});
  });
}

TEST_F(GpuMaps, CastsBetweenAllTypes) {
  Tensors inputs;
  for (const DType dtype : kRealTypes) inputs.push_back(cast_to(dtype, special_numbers()));
  compare(on_gpu(inputs), [](const Exprs& inputs) {
    Exprs results;
    for (const Expr& x : inputs) {
      for (const DType dtype : kRealTypes) results.push_back(cast(x, dtype));
    }
    return results;
  });

  Tensor patterns(kUInt16, {1 << 16});
  std::iota(patterns.data<std::uint16_t>(), patterns.data<std::uint16_t>() + (1 << 16), 0);
  compare({patterns.bitcast(kFloat16, {1 << 16}), patterns.bitcast(kBFloat16, {1 << 16})},
          [](const Exprs& x) {
            return Exprs{x[0] * 0.75, x[1] * 0.75};
          });
}

TEST_F(GpuMaps, BroadcastsFromAnywhereAndWritesInPlace) {
  const auto formula = [](const Exprs& x) { return Exprs{x[0] * x[1] - x[2], x[0] < x[2], x[0]}; };
  const std::vector<Shape> cases[] = {
      {{}, {}, {1, 1}},
      {{0, 3}, {3}, {}},
      {{3, 4, 5, 7}, {3, 1, 5, 1}, {4, 1, 7}},
      {{1 << 17}, {}, {1 << 17}},
      {{(1 << 17) + 1}, {}, {(1 << 17) + 1}},
      {{41, 50, 64}, {64}, {41, 50, 1}},
      {{41, 50, 65}, {65}, {41, 50, 1}},
  };
  for (const std::vector<Shape>& shapes : cases) {
    const Tensors host = {noise(shapes[0]), noise(shapes[1], 1, 2, 2), noise(shapes[2], 0, 1, 3)};
    compare(host, formula);
    const Tensors inputs = on_gpu(host);
    compare(inputs, formula, 0, {inputs[0]});
  }
  const Tensor misaligned = noise({(1 << 17) + 1}).on(gpu().device()).rows(1, (1 << 17) + 1);
  compare({misaligned, noise({}), misaligned}, formula);
}

TEST_F(GpuMaps, ReportsBadDivisorsAndExponentsAsTheCpuDoes) {
  const auto formula = [](const Exprs& x) { return Exprs{x[0] / x[1] + pow(x[0], x[2])}; };
  const Tensor good = vector_of<int64_t>({4, 5, 6});
  for (const Tensors& inputs : {Tensors{good, vector_of<int64_t>({1, 0, 2}), good},
                                Tensors{good, good, vector_of<int64_t>({1, -7, -2})},
                                Tensors{good, good, vector_of<int64_t>({1, 2, INT64_MIN})}}) {
    const std::string expected = message_of([&] { evaluate(cpu_backend(), inputs, formula); });
    EXPECT_EQ(message_of([&] { evaluate(gpu(), inputs, formula); }), expected);
    evaluate(gpu(), on_gpu(inputs), formula);
    const std::optional<LateError> late = gpu().settle_checks();
    EXPECT_EQ(late ? late->error.what() : "none", expected);
  }
  evaluate(gpu(), {good.on(gpu().device()), good, good}, formula);
  EXPECT_EQ(gpu().unsettled_checks(), 0);
}

TEST_F(GpuMaps, ComputesOnTheCpuForAnOutputOnTheHost) {
  const auto formula = [](const Exprs& x) { return Exprs{-x[0]}; };
  const Tensors found =
      evaluate(gpu(), on_gpu({vector_of<float>({1, -2})}), formula, {Tensor(kFloat32, {2})});
  EXPECT_TRUE(found[0].is_identical_to(vector_of<float>({-1, 2})));
}

TEST_F(GpuMaps, CopiesViews) {
  const auto reverse_axes = [](View& from, View& /*to*/) {
    std::reverse(from.dims.begin(), from.dims.end());
    std::reverse(from.strides.begin(), from.strides.end());
  };
  for (const DType dtype : {kUInt8, kFloat16, kFloat32, kInt64, kComplex128}) {
    compare_copies(dtype, {}, {}, [](View& /*from*/, View& /*to*/) {});
    compare_copies(dtype, {37, 3, 70}, {70, 3, 37}, reverse_axes);
    compare_copies(dtype, {9, 48}, {20, 64}, [](View& from, View& to) {
      from.narrow(0, 8, 9, -1);
      to.narrow(0, 1, 9, 2).narrow(1, 16, 48);
    });
    compare_copies(dtype, {50, 31}, {50, 40}, [](View& from, View& to) {
      from.narrow(1, 30, 11, -3);
      to.narrow(1, 3, 11);
    });
    compare_copies(dtype, {7}, {100, 7, 5}, [](View& from, View& to) {
      from.dims = to.dims;
      from.strides = {0, 1, 0};
    });
  }
  compare_copies(kFloat32, {2, 3, 2, 2, 2, 2, 2, 2, 2, 4}, {4, 2, 2, 2, 2, 2, 2, 2, 3, 2},
                 reverse_axes);
  compare_copies(kFloat32, {0, 3}, {3, 0}, reverse_axes);
}

TEST_F(GpuMaps, DrawsTheCpusBits) {
  using enum Distribution;
  const std::pair<Distribution, DType> cases[] = {{kBits, kInt32},
                                                  {kBits, kInt64},
                                                  {kUniform, kFloat32},
                                                  {kUniform, kFloat64},
                                                  {kUniform, kFloat16},
                                                  {kUniform, kBFloat16},
                                                  {kNormal, kFloat32},
                                                  {kNormal, kFloat64},
                                                  {kNormal, kFloat16},
                                                  {kTruncatedNormal, kFloat32},
                                                  {kTruncatedNormal, kFloat64}};
  const RandomStream stream = {0x123456789ABCDEFU, ~std::uint64_t{0} - 300, 5};
  for (const auto& [distribution, dtype] : cases) {
    for (const int64_t size : {0, 1, 20'003}) {
      Tensor expected(dtype, {size});
      cpu_backend().random(distribution, stream, expected);
      Tensor found(dtype, {size}, gpu().device());
      gpu().random(distribution, stream, found);
      EXPECT_TRUE(found.on_host().is_identical_to(expected))
          << text("{} {} of distribution {}", size, dtype, static_cast<int>(distribution));
    }
  }
}

TEST_F(GpuMaps, ReplaysDrawsFromNewPlaces) {
  Tensor expected(kFloat32, {100});
  Tensor found(kFloat32, {100}, gpu().device());
  const int64_t replays = cuda::gpu_counters(0).graph_replays;
  for (std::uint64_t step = 0; step < 8; ++step) {
    cpu_backend().random(Distribution::kNormal, {1, step}, expected);
    for (int i = 0; i < 8; ++i) gpu().random(Distribution::kNormal, {1, step}, found);
    EXPECT_TRUE(found.on_host().is_identical_to(expected));
  }
  EXPECT_GT(cuda::gpu_counters(0).graph_replays, replays);
}

}  // namespace
}  // namespace flowstone
