// Times matmul, convolution and pooling by themselves. Configure with -DFLOWSTONE_BENCHMARKS=ON and
// run `kernel_benchmarks [Google Benchmark's flags] [SIMD target]`. Rates on one thread count its
// CPU time. For convolution they count the direct method's operations, whichever method runs.

#include <benchmark/benchmark.h>

#include <functional>
#include <random>

#include "backend/backend.h"
#include "backend/cpu/simd_targets.h"
#include "core/denormals.h"
#include "core/thread_pool.h"

namespace flowstone {
namespace {

Tensor random_floats(const Shape& shape) {
  static std::minstd_rand engine;
  std::uniform_real_distribution<float> uniform(-1, 1);
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.elements<float>()) value = uniform(engine);
  return tensor;
}

using Kernel = std::function<void(const Tensor&, const Tensor&, Tensor&)>;

void add(const std::string& name, const char* unit, int64_t amount,
         const std::array<Shape, 3>& shapes, const Kernel& kernel) {
  for (const int threads : {1, 0}) {
    const auto measure = [=](benchmark::State& state) {
      const ThreadLimit limit(threads);
      const DenormalMode mode(true);
      const Tensor a = random_floats(shapes[0]);
      const Tensor b = random_floats(shapes[1]);
      Tensor out(DType::kFloat32, shapes[2]);
      kernel(a, b, out);
      while (state.KeepRunning()) kernel(a, b, out);
      state.counters[unit] = {static_cast<double>(amount),
                              benchmark::Counter::kIsIterationInvariantRate};
    };
    auto* entry =
        benchmark::RegisterBenchmark((name + (threads == 1 ? "/one" : "/all")).c_str(), measure);
    entry->Unit(benchmark::kMicrosecond);
    if (threads != 1) entry->UseRealTime();
  }
}

// A dense layer's product and those of its two gradients.
void add_dense(int64_t batch, int64_t in, int64_t out) {
  const Shape x = {batch, in};
  const Shape weights = {in, out};
  const Shape y = {batch, out};
  const auto add_product = [&](const char* part, const std::array<Shape, 3>& shapes,
                               bool transpose_a, bool transpose_b) {
    add(text("matmul/{}x{}x{}/{}", batch, in, out, part), "FLOP", 2 * batch * in * out, shapes,
        [=](const Tensor& a, const Tensor& b, Tensor& c) {
          cpu_backend().matmul(a, transpose_a, b, transpose_b, c, {});
        });
  };
  add_product("y", {x, weights, y}, false, false);
  add_product("dx", {y, weights, x}, false, true);
  add_product("dw", {x, y, weights}, true, false);
}

Window square_window(int64_t size, int64_t stride) {
  return {.size = {1, size, size},
          .stride = {1, stride, stride},
          .pad_before = {0, (size - 1) / 2, (size - 1) / 2}};
}

void add_convolution(int64_t batch, int64_t side, int64_t in, int64_t out, int64_t size,
                     int64_t stride = 1) {
  const Window window = square_window(size, stride);
  const Shape x = {batch, 1, side, side, in};
  const Shape filter = {1, size, size, in, out};
  const Shape y = {batch, 1, side / stride, side / stride, out};
  const auto add_part = [&](const char* part, const std::array<Shape, 3>& shapes, auto primitive,
                            auto... epilogue) {
    add(text("conv/{}x{}x{}x{}/k{}s{}/{}", batch, side, in, out, size, stride, part), "FLOP",
        2 * y.size() * size * size * in, shapes, [=](const Tensor& a, const Tensor& b, Tensor& c) {
          (cpu_backend().*primitive)(window, a, b, c, epilogue...);
        });
  };
  add_part("y", {x, filter, y}, &Backend::convolve, Epilogue{});
  add_part("dx", {filter, y, x}, &Backend::convolve_input_gradient, Epilogue{});
  add_part("dw", {x, y, filter}, &Backend::convolve_filter_gradient);
}

void add_max_pool(int64_t batch, int64_t side, int64_t channels, int64_t size) {
  const Window window = square_window(size, 2);
  const Shape x = {batch, 1, side, side, channels};
  const Shape y = {batch, 1, side / 2, side / 2, channels};
  const std::string name = text("pool/{}x{}x{}/k{}", batch, side, channels, size);
  add(name + "/y", "bytes", 4 * (x.size() + y.size()), {x, {}, y},
      [=](const Tensor& in, const Tensor&, Tensor& out) {
        cpu_backend().pool(Pooling::kMax, window, in, out);
      });
  add(name + "/dx", "bytes", 4 * (2 * x.size() + y.size()), {x, y, x},
      [=](const Tensor& in, const Tensor& dy, Tensor& dx) {
        cpu_backend().pool_gradient(Pooling::kMax, window, in, dy, dx, {});
      });
}

void add_all() {
  add_dense(1, 1, 1);
  add_dense(48, 128, 64);
  add_dense(1, 1024, 1024);
  add_dense(7, 1024, 1024);
  add_dense(1000, 1000, 1);
  add_dense(100, 500, 10);
  add_dense(2000, 20, 20);
  add_dense(50, 256, 512);
  add_dense(100, 784, 500);
  add_dense(100, 3136, 512);
  add_dense(1024, 128, 512);
  add_dense(1024, 1024, 1024);
  add_convolution(100, 28, 1, 32, 5);
  add_convolution(100, 14, 32, 64, 5);
  add_convolution(32, 32, 3, 16, 3);
  add_convolution(32, 32, 16, 16, 3);
  add_convolution(32, 32, 16, 32, 3, 2);
  add_convolution(32, 16, 32, 32, 3);
  add_convolution(32, 8, 64, 64, 3);
  add_convolution(1, 32, 16, 16, 3);
  add_convolution(1, 8, 64, 64, 3);
  add_convolution(7, 30, 37, 51, 3);
  add_convolution(8, 28, 256, 256, 3);
  add_convolution(1, 28, 512, 512, 3);
  add_convolution(32, 32, 32, 3, 3);
  add_convolution(4, 7, 512, 512, 3);
  add_convolution(32, 16, 64, 128, 4, 2);
  add_convolution(4, 224, 3, 64, 7, 2);
  add_max_pool(100, 28, 32, 2);
  add_max_pool(100, 14, 64, 2);
  add_max_pool(32, 32, 64, 3);
}

}  // namespace
}  // namespace flowstone

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    if (argc > 1) flowstone::use_simd_target(argv[1]);
  } catch (const flowstone::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  flowstone::add_all();
  benchmark::RunSpecifiedBenchmarks();
}
