#include <tuple>

#include "backend/cpu/products/convolution.h"
#include "product_checks.h"

namespace flowstone::product_checks {
namespace {

struct Geometry {
  Window window;
  Shape in;
  Shape out;

  Shape filter() const { return {window.size[0], window.size[1], window.size[2], in[4], out[4]}; }
  std::string describe() const {
    const auto dims = [](const std::array<int64_t, 3>& values) { return Dims(values); };
    return text("{} to {}, size {}, stride {}, dilation {}, padding {}", in, out, dims(window.size),
                dims(window.stride), dims(window.dilation), dims(window.pad_before));
  }

  // Calls visit(tap, input pixel) for the taps of an output pixel that are not over padding.
  void for_taps(int64_t pixel, FunctionRef<void(int64_t, int64_t)> visit) const {
    const auto& size = window.size;
    const int64_t place[] = {pixel / out[3] / out[2] % out[1], pixel / out[3] % out[2],
                             pixel % out[3]};
    for (int64_t tap = 0; tap < size[0] * size[1] * size[2]; ++tap) {
      const int64_t offset[] = {tap / size[2] / size[1], tap / size[2] % size[1], tap % size[2]};
      int64_t source = pixel / (out[1] * out[2] * out[3]);
      bool inside = true;
      for (int i = 0; i < 3; ++i) {
        const int64_t at =
            place[i] * window.stride[i] + offset[i] * window.dilation[i] - window.pad_before[i];
        inside = inside && at >= 0 && at < in[i + 1];
        source = source * in[i + 1] + at;
      }
      if (inside) visit(tap, source);
    }
  }
};

Geometry random_geometry(Draws& draws, bool pooling) {
  const auto channels = [&] { return draws.between(1, draws.between(0, 3) == 0 ? 70 : 5); };
  Geometry g = {{}, {draws.between(1, 3), 1, 1, 1, channels()}, {1, 1, 1, 1, channels()}};
  g.out[0] = g.in[0];
  if (pooling) g.out[4] = g.in[4];
  const int64_t axes = draws.between(1, 3);
  for (int64_t i = 3 - axes; i < 3; ++i) {
    g.window.size[i] = draws.between(1, 6 - axes);
    g.window.stride[i] = pooling && draws.coin() ? g.window.size[i] : draws.between(1, 4);
    g.window.dilation[i] = pooling || draws.coin() ? 1 : draws.between(2, 4);
    const int64_t reach = (g.window.size[i] - 1) * g.window.dilation[i] + 1;
    const int64_t most_padding = pooling ? reach - 1 : reach + 1;
    g.window.pad_before[i] = draws.between(0, most_padding);
    const int64_t padding = g.window.pad_before[i] + draws.between(0, most_padding);
    g.in[i + 1] = std::max(draws.between(1, 24 / axes), reach - padding);
    g.out[i + 1] = (g.in[i + 1] + padding - reach) / g.window.stride[i] + 1;
  }
  return g;
}

Geometry square(int64_t batch, int64_t height, int64_t width, int64_t in, int64_t out, int64_t size,
                int64_t padding, int64_t stride = 1) {
  const auto outputs = [&](int64_t inputs) { return (inputs + 2 * padding - size) / stride + 1; };
  return {
      {.size = {1, size, size}, .stride = {1, stride, stride}, .pad_before = {0, padding, padding}},
      {batch, 1, height, width, in},
      {batch, 1, outputs(height), outputs(width), out}};
}

// The epilogue must give the bits of its steps done one by one, wherever the addend lies, and
// whether or not the filter has kept a form.
template <class T>
void check_epilogue(const Shape& shape, const Tensor& filter,
                    FunctionRef<void(const Tensor&, Tensor&, const Epilogue&)> compute) {
  Draws draws(shape.size());
  const DType dtype = kDTypeOf<T>;
  const auto row = [&] { return draws.floats(dtype, {shape[4]}); };
  const std::array operands = {row(), row(), row(), draws.floats(dtype, shape),
                               draws.floats(dtype, shape)};
  const Tensor lasting = filter.clone();
  lasting.mark_lasting();
  Tensor expected(dtype, shape);
  compute(filter, expected, {});
  for (int64_t i = 0; i < expected.size(); ++i) {
    const auto at = [&](int k) { return operands[k].template data<T>()[k < 3 ? i % shape[4] : i]; };
    T& value = expected.data<T>()[i];
    value = (value - at(0)) * at(1) + at(2) + at(3);
    if (value < 0 || at(4) <= 0) value = 0;
  }
  for (const bool in_place : {false, true, true}) {
    Tensor out = in_place ? operands[3].clone() : Tensor(dtype, shape);
    compute(lasting, out,
            {operands.data(), &operands[1], &operands[2], in_place ? &out : &operands[3], true,
             &operands[4]});
    expect_close(out, doubles_of(expected), 0);
  }
}

void check_convolution(const Geometry& g, const Tensor& x, const Tensor& filter, const Tensor& dy) {
  SCOPED_TRACE(g.describe());
  const std::vector<double> xs = doubles_of(x);
  const std::vector<double> weights = doubles_of(filter);
  const std::vector<double> dys = doubles_of(dy);
  std::vector<double> y(dys.size());
  std::vector<double> dx(xs.size());
  std::vector<double> dfilter(weights.size());
  const int64_t ins = g.in[4];
  const int64_t outs = g.out[4];
  for (int64_t pixel = 0; pixel * outs < dy.size(); ++pixel) {
    g.for_taps(pixel, [&](int64_t tap, int64_t source) {
      for (int64_t i = 0; i < ins; ++i) {
        for (int64_t o = 0; o < outs; ++o) {
          const int64_t weight = (tap * ins + i) * outs + o;
          y[pixel * outs + o] += xs[source * ins + i] * weights[weight];
          dx[source * ins + i] += dys[pixel * outs + o] * weights[weight];
          dfilter[weight] += xs[source * ins + i] * dys[pixel * outs + o];
        }
      }
    });
  }
  const Backend& cpu = cpu_backend();
  expect_everywhere(x.dtype(), g.out, y,
                    [&](Tensor& out) { cpu.convolve(g.window, x, filter, out, {}); });
  expect_everywhere(x.dtype(), g.in, dx, [&](Tensor& out) {
    cpu.convolve_input_gradient(g.window, filter, dy, out, {});
  });
  expect_everywhere(x.dtype(), g.filter(), dfilter,
                    [&](Tensor& out) { cpu.convolve_filter_gradient(g.window, x, dy, out); });
  const auto check = x.dtype() == DType::kFloat32 ? check_epilogue<float> : check_epilogue<double>;
  check(g.out, filter, [&](const Tensor& kept, Tensor& out, const Epilogue& epilogue) {
    cpu.convolve(g.window, x, kept, out, epilogue);
  });
  check(g.in, filter, [&](const Tensor& kept, Tensor& out, const Epilogue& epilogue) {
    cpu.convolve_input_gradient(g.window, kept, dy, out, epilogue);
  });
}

void check_convolution(Draws& draws, const Geometry& g, DType dtype) {
  const Tensor x = draws.floats(dtype, g.in);
  const Tensor filter = draws.floats(dtype, g.filter());
  check_convolution(g, x, filter, draws.floats(dtype, g.out));
}

TEST(Convolution, MatchesLoopsOnRandomWindows) {
  Draws draws(3);
  for (int i = 0; i < 200; ++i) {
    const Geometry g = random_geometry(draws, false);
    check_convolution(draws, g, draws.floating_type());
  }
}

TEST(Convolution, MatchesLoopsWhereWorkIsBlockedAndShared) {
  Draws draws(4);
  for (const Geometry& g : {square(9, 28, 27, 1, 16, 5, 2), square(2, 19, 21, 3, 70, 7, 3, 2),
                            square(1, 7, 7, 150, 70, 3, 1, 2), square(3, 9, 9, 40, 50, 1, 0),
                            square(4, 17, 16, 37, 2, 4, 2), square(3, 30, 29, 13, 9, 3, 1, 2),
                            square(1, 2, 1300, 9, 18, 2, 0, 2), square(2, 23, 21, 3, 11, 3, 1, 2),
                            square(2, 19, 20, 11, 45, 4, 3, 2), square(0, 5, 5, 2, 2, 3, 1),
                            square(2, 5, 5, 0, 2, 3, 1)}) {
    check_convolution(draws, g, DType::kFloat32);
  }
}

TEST(Convolution, MatchesLoopsOnLongSumsOverThreeAxes) {
  Draws draws(11);
  const Window window = {
      .size = {2, 3, 2}, .stride = {2, 1, 1}, .dilation = {1, 2, 3}, .pad_before = {1, 2, 1}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64})
    check_convolution(draws, {window, {2, 5, 6, 9, 9}, {2, 3, 6, 9, 19}}, dtype);
}

TEST(Convolution, WinogradMatchesLoops) {
  Draws draws(5);
  for (const Geometry& g : {square(2, 14, 14, 32, 64, 5, 2), square(2, 15, 18, 19, 21, 5, 0),
                            square(2, 11, 12, 29, 70, 3, 1), square(2, 14, 14, 140, 30, 3, 0),
                            square(1, 12, 16, 110, 90, 3, 1), square(2, 8, 11, 24, 24, 3, 4),
                            square(33, 16, 16, 14, 14, 3, 1), square(1, 8, 8, 64, 64, 3, 1),
                            square(2, 6, 5, 61, 47, 3, 1), square(1, 8, 8, 171, 19, 5, 2)}) {
    Tensor y(DType::kFloat32, g.out);
    ASSERT_TRUE(products::try_winograd<float>(products::Direction::kForward, g.window,
                                              Tensor::zeros(y.dtype(), g.in),
                                              Tensor::zeros(y.dtype(), g.filter()), y, {}))
        << g.describe();
    check_convolution(draws, g, DType::kFloat32);
  }
  check_convolution(draws, square(2, 12, 11, 17, 19, 5, 2), DType::kFloat64);
  check_convolution(draws, square(2, 12, 11, 23, 21, 3, 1), DType::kFloat64);
}

TEST(Convolution, MatchesLoopsAroundWinogradsThreshold) {
  Draws draws(8);
  for (int i = 0; i < 10; ++i) {
    const std::array sizes = {draws.between(1, 3),  draws.between(5, 20),
                              draws.between(5, 20), draws.between(3, 40),
                              draws.between(3, 70), 3 + 2 * draws.between(0, 1),
                              draws.between(0, 5)};
    const Geometry g = std::apply([](auto... size) { return square(size...); }, sizes);
    check_convolution(draws, g, draws.floating_type());
  }
}

// The filter is checked against a dense one that has zeros between its groups.
TEST(Convolution, GroupsMatchADenseFilter) {
  Draws draws(10);
  for (int i = 0; i < 40; ++i) {
    Geometry g =
        i % 2 == 0 ? random_geometry(draws, false) : square(2, 7, 25, 1, 1, 3 + i % 4 / 2 * 2, 1);
    const int64_t groups = draws.between(2, 37);
    const int64_t ins = i % 5 == 0 ? 2 : 1;
    const int64_t outs = i % 3 == 0 ? 2 : 1;
    g.in[4] = groups * ins;
    g.out[4] = groups * outs;
    Shape shape = g.filter();
    shape[3] = ins;
    const Tensor filter = draws.floats(DType::kFloat32, shape);
    Tensor dense = Tensor::zeros(filter.dtype(), g.filter());
    for (int64_t k = 0; k < filter.size(); ++k) {
      const int64_t out = k % g.out[4];
      const int64_t row = k / g.out[4];
      dense.data<float>()[(row / ins * g.in[4] + out / outs * ins + row % ins) * g.out[4] + out] =
          filter.data<float>()[k];
    }
    SCOPED_TRACE(g.describe());
    for (const bool is_forward : {true, false}) {
      const Tensor in = draws.floats(filter.dtype(), is_forward ? g.in : g.out);
      const auto compute = [&](const Tensor& weights, Tensor& out, const Epilogue& epilogue) {
        if (is_forward) return cpu_backend().convolve(g.window, in, weights, out, epilogue);
        cpu_backend().convolve_input_gradient(g.window, weights, in, out, epilogue);
      };
      Tensor expected(filter.dtype(), is_forward ? g.out : g.in);
      compute(dense, expected, {});
      expect_everywhere(filter.dtype(), expected.shape(), doubles_of(expected),
                        [&](Tensor& out) { compute(filter, out, {}); });
      check_epilogue<float>(expected.shape(), filter, compute);
    }
  }
}

TEST(Convolution, AVastDilationNeedsNoVastMemory) {
  Draws draws(9);
  Geometry g = square(2, 6, 6, 3, 4, 3, 1);
  g.window.dilation = {1, 1000000, 1000000};
  g.window.pad_before = {0, 1000000, 1000000};
  check_convolution(draws, g, DType::kFloat32);
}

TEST(Convolution, NanAndInfinityReachOnlyTheirWindows) {
  Draws draws(6);
  const Geometry g = square(2, 16, 16, 16, 16, 5, 2);
  for (const float special : {NAN, INFINITY}) {
    Tensor x = draws.floats(DType::kFloat32, g.in);
    Tensor dy = draws.floats(DType::kFloat32, g.out);
    x.data<float>()[(5 * 16 + 6) * 16 + 3] = special;
    dy.data<float>()[(25 * 16 + 9) * 16 + 7] = -special;
    check_convolution(g, x, draws.floats(DType::kFloat32, g.filter()), dy);
  }
}

void check_pooling(Draws& draws, const Geometry& g, Pooling how, DType dtype) {
  SCOPED_TRACE(g.describe());
  // Few distinct values, so that maxima tie.
  Tensor x = draws.floats(dtype, g.in);
  if (dtype == DType::kFloat32) {
    for (float& value : x.elements<float>()) value = std::round(3 * value);
  }
  const Tensor dy = draws.floats(dtype, g.out);
  const std::vector<double> xs = doubles_of(x);
  std::vector<double> y(dy.size());
  std::vector<double> dx(xs.size());
  const int64_t channels = g.in[4];
  std::vector<int64_t> sources;
  for (int64_t i = 0; i < dy.size(); ++i) {
    sources.clear();
    g.for_taps(i / channels, [&](int64_t /*tap*/, int64_t source) {
      sources.push_back(source * channels + i % channels);
    });
    if (how == Pooling::kMax) {
      sources = {*std::max_element(sources.begin(), sources.end(),
                                   [&](int64_t a, int64_t b) { return xs[a] < xs[b]; })};
    }
    for (const int64_t source : sources) {
      y[i] += xs[source] / static_cast<double>(sources.size());
      dx[source] += dy.double_at(i) / static_cast<double>(sources.size());
    }
  }
  expect_everywhere(dtype, g.out, y,
                    [&](Tensor& out) { cpu_backend().pool(how, g.window, x, out); });
  expect_everywhere(dtype, g.in, dx, [&](Tensor& out) {
    cpu_backend().pool_gradient(how, g.window, how == Pooling::kMax ? x : Tensor(), dy, out, {});
  });
  if (how != Pooling::kMax) return;
  for (int64_t i = 0; i < x.size(); ++i) dx[i] = xs[i] > 0 ? dx[i] : 0;
  for (const Tensor& gate : {x, x.clone()}) {
    expect_everywhere(dtype, g.in, dx, [&](Tensor& out) {
      cpu_backend().pool_gradient(Pooling::kMax, g.window, x, dy, out, {.gate = &gate});
    });
  }
}

TEST(Pooling, MatchesLoops) {
  Draws draws(7);
  for (const Pooling how : {Pooling::kMax, Pooling::kAverage}) {
    for (int i = 0; i < 100; ++i) {
      const Geometry g = random_geometry(draws, true);
      check_pooling(draws, g, how, draws.floating_type());
    }
    check_pooling(draws, square(7, 28, 28, 19, 19, 2, 0, 2), how, DType::kFloat32);
    check_pooling(draws, square(7, 27, 27, 20, 20, 3, 1, 2), how, DType::kFloat32);
  }
}

TEST(Pooling, IntegerMaximaAreExact) {
  const int64_t big = (int64_t{1} << 60) + 1;
  const Window pairs = {.size = {1, 1, 2}, .stride = {1, 1, 2}};
  Tensor y(DType::kInt64, {1, 1, 1, 2, 1});
  cpu_backend().pool(Pooling::kMax, pairs,
                     Tensor::of_ints(y.dtype(), {1, 1, 1, 4, 1}, Dims{big - 1, big, -5, -7}), y);
  EXPECT_EQ(y.to_ints(), (Dims{big, -5}));
}

}  // namespace
}  // namespace flowstone::product_checks
