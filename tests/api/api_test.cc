// Sees only what a user does: the public headers and the shared library.

#include <flowstone/flowstone.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <thread>

namespace {

using namespace flowstone;
using Floats = std::vector<float>;

void expect_error(Code code, const std::string& words, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error about " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

void expect_invalid(const std::string& words, const std::function<void()>& action) {
  expect_error(Code::kInvalidArgument, words, action);
}

Floats floats(const Tensor& x) { return Session(x.graph()).run(x).to_vector<float>(); }

std::filesystem::path empty_folder() {
  std::string name = testing::TempDir() + "flowstone_XXXXXX";
  return mkdtemp(name.data());
}

TEST(Array, OwnsAndChecksItsElements) {
  Array array({2, 2}, {1.0F, 2.0F, 3.0F, 4.0F});
  const std::span<float> values = array.values<float>();
  const Array copy = array;
  values[0] = 9;
  EXPECT_EQ(copy.to_vector<float>(), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(copy.shape(), (Shape{2, 2}));
  EXPECT_EQ(Array("text").item<std::string>(), "text");
  expect_invalid("holds float32, not int32", [&] { array.values<int>(); });
  expect_invalid("not one item", [&] { array.item<float>(); });
  expect_invalid("3 elements, but 2", [] { Array({3}, {1, 2}); });
  expect_invalid("[?]", [] { Array::zeros({kAny}); });
  expect_invalid("no value", [] { Array().size(); });
}

TEST(Ops, ComputeWhatTheyAreNamedFor) {
  const Graph graph;
  const Tensor x = graph.constant(Array({2, 2}, {1.0F, -2.0F, 3.0F, 4.0F}));
  EXPECT_EQ(floats(1 - 2 * x / 4), (Floats{0.5, 2, -0.5, -1}));
  EXPECT_EQ(floats(where((x > 1) & !(x >= 4), -x, 0)), (Floats{0, 0, -3, 0}));
  EXPECT_EQ(floats(matmul(x, transpose(x))), (Floats{5, -5, -5, 25}));
  EXPECT_EQ(floats(matmul(stack({x, -x}), x)), (Floats{-5, -10, 15, 10, 5, 10, -15, -10}));
  EXPECT_EQ(floats(reduce_sum(relu(x))), (Floats{8}));
  EXPECT_EQ(floats(reduce_max(x, {1})), (Floats{1, 4}));
  EXPECT_EQ(floats(slice(concat({x, abs(x)}, 1), {0, 1}, {1, kAny})), (Floats{-2, 1, 2}));
  EXPECT_EQ(floats(one_hot(argmax(x, 1), 2)), (Floats{1, 0, 0, 1}));
  const Tensor image = reshape(x, {1, 2, 2, 1});
  EXPECT_EQ(floats(conv2d(image, reshape(x, {2, 2, 1, 1}), 1, Padding::kValid)), (Floats{30}));
  EXPECT_EQ(floats(max_pool(image, 2, 2) + avg_pool(image, 2, 2)), (Floats{5.5}));
  EXPECT_EQ(Session(graph).run(graph.constant(-7) / 2), Array(-3));
  const std::int64_t big = (std::int64_t{1} << 62) + 1;
  EXPECT_EQ(Session(graph).run(graph.constant(std::int64_t{0}) + big), Array(big));
}

TEST(Ops, AnyOpIsReachableByName) {
  const Graph graph;
  const Tensor x = graph.constant(Array({3}, {2.0F, 7.0F, 5.0F}));
  const Operation top = graph.op("TopKV2", {x, graph.constant(2)}, {{"sorted", true}}, "top");
  EXPECT_EQ(floats(top.output(0)), (Floats{7, 5}));
  EXPECT_EQ(Session(graph).run("top:1"), Array({2}, {1, 2}));
  expect_error(Code::kNotFound, "Nothing", [&] { graph.op("Nothing", {}); });
  expect_invalid("no attr 'colour'", [&] { graph.op("Neg", {x}, {{"colour", "red"}}); });
  expect_invalid("no output 2", [&] { top.output(2); });
}

TEST(Ops, MistakesAreErrors) {
  const Graph graph;
  const Tensor x = graph.placeholder("x", {2});
  expect_invalid("another graph", [&] { x + Graph().constant(1.0F); });
  expect_invalid("empty", [&] { x + Tensor(); });
  expect_invalid("empty", [&] { Tensor().name(); });
  expect_invalid("int32 cannot hold 0.5", [&] { graph.constant(1) * 0.5; });
  expect_invalid("must be float32", [&] { x + graph.constant(1); });
  expect_invalid("already has", [&] { graph.placeholder("x", {}); });
  expect_invalid("not a name", [&] { graph.placeholder("a b", {}); });
  expect_invalid("dropout", [&] { dropout(x, 1); });
  const Session session(graph);
  expect_invalid("'x'", [&] { session.run(x + 1); });
  expect_invalid("cannot feed", [&] { session.run(x, {{x, 1.0F}}); });
  expect_invalid("twice", [&] { session.run(x, {{x, 1.0F}, {"x:0", 1.0F}}); });
  expect_error(Code::kNotFound, "'y'", [&] { session.run("y"); });
}

TEST(Session, SharesNothingWithItsCaller) {
  const Graph graph;
  const Variable v = graph.variable("v", {1}, zeros());
  const Tensor x = graph.placeholder("x", {1});
  const Session session(graph);
  expect_error(Code::kFailedPrecondition, "v", [&] { session.run(v); });
  Array fed({1}, {3.0F});
  session.run(assign(v, x), {{x, fed}});
  fed.values<float>()[0] = 4;
  Array fetched = session.run(v);
  fetched.values<float>()[0] = 5;
  EXPECT_EQ(session.run(v).item<float>(), 3);
}

TEST(Session, ThreadsShareOne) {
  const Graph graph;
  const Variable count = graph.variable("count", 0);
  const Tensor step = assign_add(count, 1);
  const Session session(graph);
  session.initialize();
  const auto work = [&] {
    for (int i = 0; i < 500; ++i) session.run(step);
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(session.run(count), Array(1000));
}

TEST(Initializers, FollowTheSeedAndHaveTheirVariance) {
  const auto draw = [](int seed, const Initializer& initializer) {
    const Graph graph(seed);
    const Variable v = graph.variable("v", {2, 50, 150}, initializer);
    const Session session(graph);
    session.initialize();
    return session.run(reduce_mean(square(v))).item<float>();
  };
  EXPECT_EQ(draw(0, normal(1)), draw(0, normal(1)));
  EXPECT_NE(draw(0, normal(1)), draw(1, normal(1)));
  EXPECT_NEAR(draw(0, glorot_uniform()), 2.0 / 400, 2e-4);
  EXPECT_NEAR(draw(0, he_normal()), 2.0 / 100, 1e-3);
  const Tensor kept = dropout(Graph().constant(Array({4000}, Floats(4000, 1))), 0.75);
  EXPECT_EQ(floats(reduce_max(kept))[0], 4);
  EXPECT_NEAR(floats(reduce_mean(kept))[0], 1, 0.1);
}

TEST(Gradients, AreDenseAndDifferentiable) {
  const Graph graph;
  const Tensor x = graph.constant(Array({3}, {1.0F, 2.0F, 3.0F}));
  const Tensor picked = gather(x, graph.constant(Array({3}, {2, 0, 2})));
  const Tensors first = gradients(picked * picked * picked, {x, graph.constant(1.0F)});
  EXPECT_EQ(floats(first[0]), (Floats{3, 0, 54}));
  EXPECT_EQ(floats(first[1]), (Floats{0}));
  EXPECT_EQ(floats(gradients(first[0], {x})[0]), (Floats{6, 0, 36}));
}

TEST(ControlFlow, RunsOneBranchAndDifferentiatesLoops) {
  const Graph graph;
  const Variable calls = graph.variable("calls", 0);
  const Tensor x = graph.placeholder("x", {});
  const Tensors results =
      while_loop([](const Tensors& v) { return v[0] < 3; },
                 [&](const Tensors& v) -> Tensors {
                   const auto counted = [&] {
                     return after({assign_add(calls, 1).operation()}, [&] { return v[1] * x; });
                   };
                   return {v[0] + 1, cond(v[0] > 0, counted, [&] { return identity(x); })};
                 },
                 {graph.constant(0), graph.constant(1.0F)});
  const Session session(graph);
  session.initialize();
  const auto [cube, slope] = session.run({results[1], gradients(results[1], {x})[0]}, {{x, 2.0F}});
  EXPECT_EQ(cube, Array(8.0F));
  EXPECT_EQ(slope, Array(12.0F));
  EXPECT_EQ(session.run(calls), Array(2));
  expect_invalid("one bool", [&] { cond(x, {}, {}); });
  expect_invalid("body returns", [&] {
    while_loop([](const Tensors& v) { return v[0] < 3; },
               [](const Tensors& v) -> Tensors { return {stack(v)}; }, {x});
  });
  EXPECT_EQ(session.run(x + 1, {{x, 2.0F}}), Array(3.0F));
}

TEST(ControlFlow, AnEndlessLoopTimesOut) {
  const Graph graph;
  const Tensors endless = while_loop([](const Tensors& v) { return v[0] < 1; },
                                     [](const Tensors& v) { return v; }, {graph.constant(0)});
  const Session session(graph, {.timeout = std::chrono::milliseconds(1)});
  expect_error(Code::kDeadlineExceeded, "", [&] { session.run(endless[0]); });
}

// The answers are TensorFlow 1.14's, after three steps on v^2 from v = 1.
TEST(Optimizers, StepAsTensorFlowsDo) {
  const std::vector<std::pair<Optimizer, double>> cases = {
      {GradientDescent{0.1}, 0.5120000},
      {Momentum{0.1}, 0.0620000},
      {Momentum{0.1, 0.5, true}, 0.2480000},
      {Adam{0.1}, 0.7015873},
      {RMSProp{0.1, 0.8, 0.5}, 0.4423249},
      {Adagrad{0.1}, 0.7822992},
      {Adadelta{50}, 0.9330009},
      {Ftrl{.learning_rate = 0.1, .l1 = 0.1, .l2 = 0.2}, 0.6218119},
  };
  for (const auto& [optimizer, expected] : cases) {
    const Graph graph;
    const Variable v = graph.variable("v", 1.0F);
    graph.variable("unused", 1.0F);
    const Operation step = minimize(square(v), optimizer);
    const Session session(graph);
    session.initialize();
    for (int i = 0; i < 3; ++i) session.run(step);
    EXPECT_NEAR(session.run(v).item<float>(), expected, 1e-6) << optimizer.index();
    EXPECT_EQ(graph.trainable_variables().size(), 2);
  }
  expect_invalid("none of", [] { minimize(Graph().constant(1.0F), Adam{}); });
}

TEST(Checkpoints, RestoreAllOrNothing) {
  const auto folder = empty_folder();
  const auto session_with = [](float a, const Array& b) {
    const Graph graph;
    graph.variable("a", a);
    graph.variable("b", b);
    Session session(graph);
    session.initialize();
    return session;
  };
  session_with(1, "one").save(folder / "model-1");
  session_with(2, "two").save(folder / "model-2");
  const Session session = session_with(0, "");
  session.restore(folder);
  EXPECT_EQ(session.run_all({"a", "b"}), (std::vector<Array>{2.0F, "two"}));
  session.restore(folder / "model-1");
  EXPECT_EQ(session.run("a"), Array(1.0F));

  const Session other = session_with(7, 0);
  expect_invalid("variable 'b' is int32", [&] { other.restore(folder); });
  expect_error(Code::kNotFound, "absent", [&] { other.restore(folder / "absent"); });
  EXPECT_EQ(other.run("a"), Array(7.0F));
  std::filesystem::remove_all(folder);
}

TEST(Model, RunsAFrozenGraph) {
  const auto folder = empty_folder();
  const Graph graph;
  identity(graph.placeholder("x", {kAny}) * 2, "y");
  graph.write(folder / "frozen.pb");
  const Model model(folder / "frozen.pb");
  EXPECT_EQ(model.run("y", {{"x", Array({2}, {1.0F, 2.0F})}}), Array({2}, {2.0F, 4.0F}));
  expect_error(Code::kNotFound, "no signature", [&] { model.predict({}); });
  expect_error(Code::kNotFound, "saved_model.pb", [&] { Model{folder}; });
  std::ofstream(folder / "junk.pb") << "not a graph";
  expect_error(Code::kDataLoss, "junk.pb", [&] { Model{folder / "junk.pb"}; });
  std::filesystem::remove_all(folder);
}

}  // namespace
