// Trains a small network to tell three spirals apart, and leaves a checkpoint and TensorBoard's
// files in a folder. Run again, it goes on from there.
//
//   train_mlp FOLDER

#include <flowstone/flowstone.h>

#include <cmath>
#include <iostream>
#include <numbers>

namespace fs = flowstone;

namespace {

constexpr int kClasses = 3;
constexpr int kPoints = 600;
constexpr int kSteps = 500;

std::pair<fs::Array, fs::Array> spirals() {
  std::vector<float> points;
  std::vector<int> labels;
  for (int i = 0; i < kPoints; ++i) {
    const int label = i % kClasses;
    const double radius = 0.1 + 0.9 * i / kPoints;
    const double angle = 6 * radius + 2 * std::numbers::pi * label / kClasses;
    points.push_back(static_cast<float>(radius * std::cos(angle)));
    points.push_back(static_cast<float>(radius * std::sin(angle)));
    labels.push_back(label);
  }
  return {fs::Array({kPoints, 2}, points), fs::Array({kPoints}, labels)};
}

fs::Tensor dense(const std::string& name, const fs::Tensor& x, int inputs, int outputs) {
  const auto kernel = x.graph().variable(name + "/kernel", {inputs, outputs}, fs::glorot_uniform());
  const auto bias = x.graph().variable(name + "/bias", {outputs}, fs::zeros());
  return matmul(x, kernel) + bias;
}

void train(const std::filesystem::path& folder) {
  const fs::Graph graph;
  const auto x = graph.placeholder("x", {fs::kAny, 2});
  const auto y = graph.placeholder("y", {fs::kAny}, fs::DType::kInt32);
  const auto logits = dense("output", relu(dense("hidden", x, 2, 64)), 64, kClasses);
  const auto loss = reduce_mean(softmax_cross_entropy(logits, y));
  const auto hits = equal(cast(argmax(logits, 1), fs::DType::kInt32), y);
  const auto accuracy = reduce_mean(cast(hits, fs::DType::kFloat32));
  const auto update = minimize(loss, fs::Adam{.learning_rate = 0.02});
  const auto counted = assign_add(graph.variable("global_step", std::int64_t{0}), 1);

  const fs::Session session(graph);
  if (fs::latest_checkpoint(folder)) {
    session.restore(folder);
  } else {
    session.initialize();
  }

  const fs::SummaryWriter summaries(folder);
  summaries.graph(graph);
  const auto [points, labels] = spirals();
  const fs::Feeds batch = {{x, points}, {y, labels}};
  for (int i = 0; i < kSteps; ++i) {
    const auto [value, step, _] = session.run({loss, counted, update}, batch);
    summaries.scalar("loss", value.item<float>(), step.item<std::int64_t>());
    if (i % 100 == 0) std::cout << "step " << step << ": loss " << value << '\n';
  }
  session.save(folder / "model");
  std::cout << "accuracy " << session.run(accuracy, batch) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: train_mlp FOLDER");
  train(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
