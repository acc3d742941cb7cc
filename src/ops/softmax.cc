// Softmax, and the losses and the test of accuracy that classifiers end in.

#include "backend/arithmetic_type.h"
#include "graph/row_context.h"
#include "ops/views.h"

namespace flowstone {
namespace {

// exp(-80) is a normal float32.
constexpr double kLargestLossFromProbability = 80;

void softmax_shape(ShapeContext& c) { c.set_output(0, c.with_rank_at_least(0, 1)); }

template <bool kLogarithm>
void softmax(KernelContext& k) {
  k.backend().softmax(k.input(0), kLogarithm, k.allocate());
}

Term row_sums(Term x) { return reduce_sum(x, x.builder->integer(-1), true); }
Term through_softmax(Term gradient, Term p) { return (gradient - row_sums(gradient * p)) * p; }

void log_softmax_gradient(GradientContext& g) {
  g.set(0, g.grad() - row_sums(g.grad()) * g.op("Exp", {g.output()}));
}

void set_loss_shapes(ShapeContext& c, const Shape& logits) {
  c.set_output(0, {logits[0]});
  c.set_output(1, logits);
}

void dense_shape(ShapeContext& c) {
  const Shape both = broadcast(c.input(0), c.input(1));
  require(!both.has_rank() || both.rank() == 2, "Logits and labels must broadcast to a matrix");
  set_loss_shapes(c, both.has_rank() ? both : Shape::of_rank(2));
}

// Input 0 with the batch that it shares with the classes in input 1.
Shape scores_shape(const ShapeContext& c) {
  Shape scores = c.with_rank(0, 2);
  const int64_t count = c.with_rank(1, 1)[0];
  require(scores[0] == count || scores[0] == kUnknown || count == kUnknown,
          "There are {} rows of scores, but {} labels", scores[0], count);
  scores[0] = merge_dim(scores[0], count);
  return scores;
}

void dense_cross_entropy(KernelContext& k) {
  const Shape& shape = k.output_shape(1);
  Tensor logits = k.input(0);
  if (logits.shape() != shape) {
    logits = k.temporary(logits.dtype(), shape);
    k.map_into(
        {&logits}, [](Expr x) { return x; }, k.input(0));
  }
  Tensor terms = k.temporary(logits.dtype(), shape);
  k.backend().softmax(logits, true, terms);
  k.map_into(
      {&terms, &k.allocate(1)},
      [](Expr log_p, Expr label) {
        return std::array{label * (0 - log_p), exp(log_p) - label};
      },
      terms, k.input(1));
  k.backend().reduce(Combine::kSum, terms, {1}, k.allocate(0));
}

void check_labels(const Tensor& labels, int64_t classes) {
  for (int64_t row = 0, count = labels.size(); row < count; ++row) {
    const int64_t label = labels.int_at(row);
    require(label >= 0 && label < classes,
            "Received a label value of {} in row {}, outside the valid range of [0, {})", label,
            row, classes);
  }
}

// Where each row's class lies in the flattened matrix.
Tensor positions_of(KernelContext& k, const Tensor& labels, int64_t classes) {
  if (labels.device() != nullptr) {
    require_range(k, labels, 0, classes, check_labels);
    return k.map([](Expr start, Expr label) { return start + cast(label, DType::kInt64); },
                 multiples_of(classes, labels.shape()), labels);
  }
  Tensor positions(DType::kInt64, labels.shape());
  for (int64_t row = 0, count = labels.size(); row < count; ++row) {
    const int64_t label = labels.int_at(row);
    if (label < 0 || label >= classes) check_labels(labels, classes);
    positions.data<int64_t>()[row] = row * classes + label;
  }
  return positions;
}

// Works the losses out from the logits, for the rows whose class is too unlikely for its
// probability to have kept all its digits.
void redo_large_losses(KernelContext& k, const Tensor& positions, Tensor& loss) {
  const Tensor& logits = k.input(0);
  const int64_t classes = logits.dim(1);
  const bool is_narrow = size_of(logits.dtype()) < sizeof(float);
  Dims rows;
  Dims places;
  for (int64_t row = 0, count = loss.size(); row < count; ++row) {
    if (!is_narrow && loss.double_at(row) < kLargestLossFromProbability) continue;
    places.push_back(std::ssize(rows) * classes + positions.data<int64_t>()[row] % classes);
    rows.push_back(row);
  }
  if (rows.empty()) return;
  const Tensor chosen = positions_tensor(rows);
  Tensor log_p(logits.dtype(), {chosen.size(), classes});
  k.backend().gather(logits, 0, chosen, log_p);
  k.backend().softmax(log_p, true, log_p);
  Tensor own(logits.dtype(), chosen.shape());
  k.backend().gather(log_p.reshaped({log_p.size()}), 0, positions_tensor(places), own);
  k.backend().scatter(Combine::kReplace, chosen, k.map([](Expr x) { return 0 - x; }, own), loss);
}

// A device has exponentials to spare, but cannot be asked which rows to redo.
void cross_entropy_from_logarithms(KernelContext& k, const Tensor& positions) {
  const Tensor& logits = k.input(0);
  const Tensor like = Tensor::zeros(logits.dtype(), {});
  Tensor log_p = k.temporary(arithmetic_type(logits.dtype()), logits.shape());
  k.backend().softmax(k.cast(logits, log_p.dtype()), true, log_p);
  Tensor own = k.temporary(log_p.dtype(), positions.shape());
  k.backend().gather(log_p.reshaped({log_p.size()}), 0, positions, own);
  k.set_output(0,
               k.map([](Expr x, Expr result) { return cast(0 - x, result.dtype()); }, own, like));
  k.set_output(1, k.map(
                      [](Expr x, Expr label, Expr place, Expr result) {
                        const Expr is_own = equal(cast(label, DType::kInt64), place);
                        return cast(exp(x) - cast(is_own, x.dtype()), result.dtype());
                      },
                      log_p, k.input(1).reshaped({logits.dim(0), 1}),
                      multiples_of(1, {logits.dim(1)}), like));
}

void sparse_cross_entropy(KernelContext& k) {
  const Tensor& logits = k.input(0);
  const Tensor positions = positions_of(k, k.input(1), logits.dim(1));
  if (k.backend().device() != nullptr) return cross_entropy_from_logarithms(k, positions);
  Tensor& loss = k.allocate(0);
  Tensor& backprop = k.allocate(1);
  k.backend().softmax(logits, false, backprop);
  Tensor flat = backprop.reshaped({backprop.size()});
  Tensor own(logits.dtype(), loss.shape());
  k.backend().gather(flat, 0, positions, own);
  k.map_into(
      {&loss, &own},
      [](Expr p) {
        return std::array{0 - log(p), p - 1};
      },
      own);
  k.backend().scatter(Combine::kReplace, positions, own, flat);
  redo_large_losses(k, positions, loss);
}

Term loss_weights(GradientContext& g) { return g.op("ExpandDims", {g.grad(0), g.integer(-1)}); }

// Output 1 is the loss's gradient already. Only a second derivative sends it a gradient of its own.
Term logits_gradient(GradientContext& g) {
  const Term direct = loss_weights(g) * g.output(1);
  if (!g.incoming(1)) return direct;
  return direct + through_softmax(g.grad(1), g.op("Softmax", {g.input(0)}));
}

void dense_gradient(GradientContext& g) {
  if (g.needs(0)) g.set_unbroadcast(0, logits_gradient(g));
  if (!g.needs(1)) return;
  const Term logits = g.input(0) + zeros_like(g.input(1));
  const Term direct = loss_weights(g) * -g.op("LogSoftmax", {logits});
  g.set_unbroadcast(1, g.incoming(1) ? direct - g.grad(1) : direct);
}

void in_top_k_shape(ShapeContext& c) {
  if (c.num_inputs() == 3) c.with_rank(2, 0);
  c.set_output(0, {scores_shape(c)[0]});
}

void in_top_k(KernelContext& k) {
  const Tensor& scores = k.input(0);
  const int64_t rows = scores.dim(0);
  const int64_t classes = scores.dim(1);
  if (classes == 0) {
    k.fill(k.allocate(), Tensor::scalar(false));
    return;
  }
  // A target that is no class is in nobody's top: its row gets a limit of 0.
  const Tensor limit = Tensor::scalar(
      static_cast<double>(k.num_inputs() == 3 ? k.input(2).int_at(0) : k.attr("k").as_int()));
  Tensor limits;
  Tensor positions;
  k.map_into(
      {&limits, &positions},
      [](Expr given, Expr start, Expr count, Expr most) {
        const Expr target = cast(given, DType::kInt64);
        const Expr exists = (target >= 0) & (target < count);
        return std::array{select(exists, most, most.like(0)),
                          start + select(exists, target, target.like(0))};
      },
      k.input(1), multiples_of(classes, {rows}), Tensor::scalar(classes), limit);
  Tensor own = k.temporary(scores.dtype(), {rows});
  k.backend().gather(scores.reshaped({scores.size()}), 0, positions, own);
  // A score that is not finite makes its row's count NaN, which is below no limit.
  const Tensor ahead = k.map(
      [](Expr score, Expr target) {
        return cast(score > target, DType::kFloat64) + cast(score - score, DType::kFloat64);
      },
      scores, own.reshaped({rows, 1}));
  k.map_into(
      {&k.allocate()}, [](Expr count, Expr most) { return count < most; },
      k.reduced(Combine::kSum, ahead, {1}).reshaped({rows}), limits);
}

void l2_loss(KernelContext& k) {
  const Tensor halves = k.map([](Expr x) { return x * 0.5 * x; }, k.input(0));
  k.backend().reduce(Combine::kSum, halves.reshaped({halves.size()}), {0}, k.allocate());
}

void dense_rows(RowContext& c) {
  if (c.input(0) == c.input(1)) c.cut(0, 2);
}

const OpDef kOps[] = {
    {.signature = "Softmax(logits: T) -> (softmax: T); T: floating",
     .shape = softmax_shape,
     .gradient = [](GradientContext& g) { g.set(0, through_softmax(g.grad(), g.output())); },
     .kernel = softmax<false>,
     .rows = rows_of_first_input,
     .runs_on_device = true},
    {.signature = "LogSoftmax(logits: T) -> (logsoftmax: T); T: floating",
     .shape = softmax_shape,
     .gradient = log_softmax_gradient,
     .kernel = softmax<true>,
     .rows = rows_of_first_input,
     .runs_on_device = true},
    {.signature = "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> "
                  "(loss: T, backprop: T); T: floating",
     .shape = dense_shape,
     .gradient = dense_gradient,
     .kernel = dense_cross_entropy,
     .rows = dense_rows,
     .runs_on_device = true},
    {.signature = "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> "
                  "(loss: T, backprop: T); T: floating; Tlabels: index = int64",
     .shape = [](ShapeContext& c) { set_loss_shapes(c, scores_shape(c)); },
     .gradient = [](GradientContext& g) { g.set(0, logits_gradient(g)); },
     .kernel = sparse_cross_entropy,
     .rows = [](RowContext& c) { c.cut(0, 2); },
     .runs_on_device = true},
    {.signature = "InTopK(predictions: float32, targets: T) -> (precision: bool); k: int; "
                  "T: index = int32",
     .shape = in_top_k_shape,
     .gradient = no_gradient,
     .kernel = in_top_k,
     .runs_on_device = true},
    {.signature = "InTopKV2(predictions: float32, targets: T, k: T) -> (precision: bool); "
                  "T: index = int32",
     .shape = in_top_k_shape,
     .gradient = no_gradient,
     .kernel = in_top_k,
     .runs_on_device = true},
    {.signature = "L2Loss(t: T) -> (output: T); T: floating",
     .shape = scalar_outputs,
     .gradient = [](GradientContext& g) { g.set(0, g.input(0) * g.grad()); },
     .kernel = l2_loss,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
