#include "backend/cuda/gpu.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <thread>

namespace flowstone::cuda {
namespace {

constexpr std::string_view kAdd = R"(
struct Arguments { char tag; const int* x; int* total; int count; unsigned long long* offender; };
extern "C" __global__ void __launch_bounds__(64) run(Arguments a) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= a.count || a.tag != 'a') return;
  a.total[i] += a.x[i];
  if (a.offender != nullptr && a.x[i] < 0) atomicMin(a.offender, (unsigned long long)i);
}
)";

Tensor ints(std::vector<int> values) {
  Tensor tensor(DType::kInt32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.data<int>());
  return tensor;
}

template <class Action>
std::optional<Code> code_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

// Each test has a queue, a pool and graphs of its own.
class GpuTest : public ::testing::Test {
 protected:
  ~GpuTest() override { unsetenv("CUDA_DOUBLE_FAIL"); }

  void add(const Tensor& x, const Tensor& total, bool checks = false, int64_t threads = 64) {
    Arguments arguments(gpu);
    arguments.value('a').input(x).output(total).value(static_cast<int>(x.size()));
    if (checks) {
      arguments.check([x](std::uint64_t at) { require(false, "{}", x.int_at(at)); });
    } else {
      arguments.pointer(nullptr);
    }
    gpu.launch(gpu.kernel(kAdd), {(x.size() + threads - 1) / threads}, {threads}, arguments);
  }

  // Adds 3 * amount, in one batch.
  void step(int amount, const Tensor& total) {
    const Tensor twice = ints({amount}).on(&gpu);
    add(twice.clone(), twice);
    add(twice, total);
    add(ints({amount}), total);
    gpu.submit();
  }

  Tensor zero() { return ints({0}).on(&gpu); }
  Tensor megabytes(int64_t count) { return {DType::kUInt8, {count << 20}, &gpu}; }

  Gpu& gpu = *new Gpu(0, gpu_info(0));
};

class GpuDoubleTest : public GpuTest {
 protected:
  void SetUp() override {
    if (std::getenv("CUDA_DOUBLE") == nullptr) GTEST_SKIP() << "only the double fails on request";
  }
  static void make_fail(const char* call) { setenv("CUDA_DOUBLE_FAIL", call, 1); }
};

TEST_F(GpuTest, StepsReplayWithTheirOwnOperandsAndWithoutWaiting) {
  const Tensor total = zero();
  for (int i = 1; i <= 20; ++i) step(i, total);
  EXPECT_EQ(gpu.counters().waits, 0);
  EXPECT_EQ(gpu.counters().graph_replays, 18);
  EXPECT_EQ(total.int_at(0), 3 * 210);
}

TEST_F(GpuTest, TransfersOfAnySizeArrive) {
  for (const int count : {1, 1 << 19, (1 << 19) + 1, (5 << 20) + 3}) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), count);
    const Tensor first = ints(values).on(&gpu);
    const Tensor second = Tensor::zeros(DType::kInt32, {count}).on(&gpu);
    const Tensor third = ints(values).on(&gpu);
    EXPECT_TRUE(first.is_identical_to(ints(values)) && third.is_identical_to(first)) << count;
    EXPECT_EQ(second.int_at(count - 1), 0);
  }
}

TEST_F(GpuTest, StagedBytesMayExceedTheStagingArea) {
  std::vector<int> values(2 << 20, 7);
  const Tensor total = zero();
  Arguments arguments(gpu);
  arguments.value('a').staged(values.data(), values.size() * sizeof(int));
  values[0] = 0;
  gpu.launch(gpu.kernel(kAdd), {}, {}, arguments.output(total).value(1).pointer(nullptr));
  EXPECT_EQ(total.int_at(0), 7);
}

TEST_F(GpuTest, ThreadsShareTheQueueButNotTheirChecks) {
  std::vector<std::thread> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.emplace_back([this, id] {
      const Tensor total = zero();
      for (int i = 0; i < 50; ++i) {
        step(id, total);
        add(ints({id % 2 == 0 ? id : -id}), zero(), true);
        const std::optional<LateError> late = gpu.settle_checks();
        EXPECT_EQ(late ? late->error.what() : "", id % 2 == 0 ? "" : std::to_string(-id));
      }
      EXPECT_EQ(total.int_at(0), 150 * id);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(gpu.counters().bytes_in_use, 0);
}

TEST_F(GpuTest, TheFirstOffenderOfManyChecksIsReportedOnce) {
  const Tensor total = ints({0, 0, 0}).on(&gpu);
  for (int i = 0; i < 1100; ++i) add(ints({1, i < 600 ? 1 : -i, i < 600 ? 1 : -1}), total, true);
  EXPECT_EQ(gpu.unsettled_checks(), 1100);
  const std::optional<LateError> late = gpu.settle_checks();
  ASSERT_TRUE(late);
  EXPECT_EQ(late->check, 600);
  EXPECT_STREQ(late->error.what(), "-600");
  add(ints({1}), total, true);
  EXPECT_EQ(gpu.unsettled_checks(), 1);
  EXPECT_FALSE(gpu.settle_checks());
}

TEST_F(GpuTest, SpareBlocksAndTheirGraphsGiveWayAtTheLimit) {
  gpu.set_memory_limit(9 << 20);
  const Tensor total = zero();
  for (int i = 0; i < 4; ++i) step(1, total);
  megabytes(6);
  const Tensor held = megabytes(5);
  EXPECT_LT(gpu.counters().bytes_reserved, 6 << 20);
  EXPECT_EQ(code_of([&] { megabytes(5); }), Code::kResourceExhausted);
  for (int i = 0; i < 4; ++i) step(1, total);
  EXPECT_EQ(total.int_at(0), 24);
}

TEST_F(GpuTest, MoreThanTheCardHasIsRefused) {
  const Tensor total = zero();
  EXPECT_EQ(code_of([&] { megabytes(1 << 20); }), Code::kResourceExhausted);
  step(1, total);
  EXPECT_EQ(total.int_at(0), 3);
}

TEST_F(GpuTest, ARefusedCommandHarmsNoOther) {
  const Tensor total = zero();
  add(ints({1}), total);
  add(ints({1}), total);
  EXPECT_EQ(code_of([&] { add(ints({1}), total, false, 128); }), Code::kInternal);
  EXPECT_EQ(code_of([&] { gpu.call(Identity("odd"), [] { fail(Code::kUnimplemented, "no"); }); }),
            Code::kUnimplemented);
  EXPECT_EQ(total.int_at(0), 2);
}

TEST_F(GpuTest, ACallThatCannotBeCapturedRunsWithoutAGraph) {
  const Tensor total = zero();
  int issues = 0;
  for (int i = 0; i < 6; ++i) {
    gpu.call(Identity("shy"), [&] { require(++issues != 3, "not in a capture"); });
    step(1, total);
  }
  EXPECT_EQ(issues, 7);
  EXPECT_EQ(gpu.counters().graph_replays, 0);
  EXPECT_EQ(total.int_at(0), 18);
}

TEST_F(GpuTest, AFullGraphCacheKeepsItsGraphsUntilTheyAreStale) {
  const Tensor bytes = megabytes(1);
  const auto replays_of = [&](int first, int count) {
    const int64_t before = gpu.counters().graph_replays;
    for (int size = first; size < first + count; ++size) {
      gpu.fill(bytes.address(), 0, size);
      gpu.fill(bytes.address(), 1, size);
      gpu.submit();
    }
    return gpu.counters().graph_replays - before;
  };
  EXPECT_EQ(replays_of(1, 300), 0);
  EXPECT_EQ(replays_of(1, 300), 256);
  EXPECT_EQ(replays_of(1, 300), 256);
  EXPECT_EQ(replays_of(301, 4100), 0);
  EXPECT_EQ(replays_of(291, 10), 10);
}

TEST_F(GpuTest, ADetourWritesOnlyItsViewsElements) {
  const Tensor from = ints({1, 2, 3, 4, 5}).on(&gpu);
  const Tensor to = ints({0, 9, 0, 9, 0, 9}).on(&gpu);
  Detour detour(gpu);
  cpu_backend().copy(detour.input(View(from).narrow(0, 3, 3, -1)),
                     detour.in_place(View(to).narrow(0, 0, 3, 2)));
  detour.finish();
  EXPECT_TRUE(to.is_identical_to(ints({4, 9, 3, 9, 2, 9})));
  EXPECT_EQ(gpu.counters().detours, 1);
}

TEST_F(GpuTest, AForkedChildIsRefusedAndMayFreeTensors) {
  Tensor total = zero();
  step(1, total);
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = code_of([&] { total.on_host(); }) == Code::kFailedPrecondition &&
                            code_of([&] { zero(); }) == Code::kFailedPrecondition &&
                            gpu_count() == 0 && why_no_gpu().find("spawn") != std::string::npos;
    total.reset();
    _exit(is_refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(total.int_at(0), 3);
}

TEST_F(GpuDoubleTest, StepsRunWhenNoGraphCanBeMade) {
  for (const char* call : {"cuStreamBeginCapture", "cuGraphInstantiateWithFlags"}) {
    make_fail(call);
    const Tensor total = zero();
    for (int i = 0; i < 5; ++i) step(1, total);
    EXPECT_EQ(total.int_at(0), 15) << call;
    EXPECT_EQ(gpu.counters().graph_replays, 0) << call;
  }
}

TEST_F(GpuDoubleTest, LostWorkIsNeverMistakenForAResult) {
  const Tensor total = zero();
  step(1, total);
  make_fail("cuLaunchKernel:2");
  EXPECT_EQ(code_of([&] { step(1, total); }), Code::kInternal);
  EXPECT_EQ(code_of([&] { total.on_host(); }), Code::kInternal);
}

}  // namespace
}  // namespace flowstone::cuda
