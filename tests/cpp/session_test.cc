// The engine without Python.

#include "runtime/session.h"

#include <gtest/gtest.h>

#include <thread>

#include "autodiff/gradients.h"
#include "core/denormals.h"
#include "graph/op.h"

namespace flowstone {
namespace {

class SessionTest : public testing::Test {
 protected:
  Term placeholder() { return b.op("Placeholder", {}, {{"dtype", DType::kFloat32}}); }
  Term variable() {
    return b.op("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  }
  Term number(float value) { return b.constant(Tensor::scalar(value)); }

  float run(Output fetch, Output fed = {}, float value = 0) {
    Request request{.fetches = {fetch}};
    std::vector<Tensor> feeds;
    if (fed) {
      request.feeds.push_back(fed);
      feeds.push_back(Tensor::scalar(value));
    }
    Tensor result;
    session.run(request, feeds, {&result, 1});
    return *result.data<float>();
  }

  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Builder b{*graph, {}};
  Session session{graph, {}};
};

TEST_F(SessionTest, DescendsAGradient) {
  const Term w = variable();
  const Term target = placeholder();
  const Term loss = (w - target) * (w - target);
  const Term slope = b.term(add_gradients(*graph, {.ys = {loss}, .xs = {w}})[0].values);
  const Term step = b.op("ApplyGradientDescent", {w, number(0.25), slope});
  run(b.op("Assign", {w, number(0)}));
  EXPECT_EQ(run(step, target, 8), 4);
  EXPECT_EQ(run(step, target, 8), 6);
  EXPECT_EQ(run(w), 6);
}

TEST_F(SessionTest, ErrorsNameTheirNodeAndLeaveTheSessionUsable) {
  const Term w = variable();
  const Term doubled = w * 2;
  try {
    run(doubled);
    FAIL() << "an uninitialised variable was read";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kFailedPrecondition);
    EXPECT_EQ(error.node(), doubled.node->id);
  }
  run(b.op("Assign", {w, number(3)}));
  EXPECT_EQ(run(doubled), 6);
}

TEST_F(SessionTest, RefusesMixedTypesWhenBuilding) {
  EXPECT_THROW(placeholder() + b.integer(1), TypeError);
}

TEST_F(SessionTest, ThreadsLoseNoUpdates) {
  const Term counter = variable();
  const Term bump = b.op("AssignAdd", {counter, number(1)});
  run(b.op("Assign", {counter, number(0)}));
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 500; ++i) run(bump);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(run(counter), 2000);
}

TEST_F(SessionTest, RestoresTheCallersDenormalMode) {
  const Term x = placeholder();
  EXPECT_EQ(run(x * 1e-30, x, 1e-10F), 0);
  EXPECT_FALSE(denormals_are_flushed());
}

TEST(Registry, EverySignatureParses) {
  for (const std::string& name : op_names()) EXPECT_EQ(find_op(name)->name, name);
}

}  // namespace
}  // namespace flowstone
