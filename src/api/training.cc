#include "flowstone/training.h"

#include "api/access.h"
#include "autodiff/gradients.h"

namespace flowstone::api {
namespace {

Tensor densified(const Graph& graph, const Gradient& gradient, const Tensor& x) {
  Tensor values = Access::tensor(graph, gradient.values);
  if (!gradient.is_sparse()) return values;
  const Tensor rows = gather(shape_of(x), graph.constant(0));
  return add_op("UnsortedSegmentSum", {values, Access::tensor(graph, gradient.indices), rows});
}

std::vector<std::optional<Tensor>> connected_gradients(const Tensor& y, const Tensors& xs) {
  const Graph graph = y.graph();
  GradientRequest request{.ys = {Access::output(graph, y)}, .gate = true};
  for (const Tensor& x : xs) request.xs.push_back(Access::output(graph, x));
  detail::GraphState& state = *Access::state(graph);
  request.site = state.site;
  request.site.scope = state.graph.unique_name(state.site.scope + "gradients") + "/";
  const std::vector<Gradient> found = guarded([&] { return add_gradients(state.graph, request); });
  std::vector<std::optional<Tensor>> dense(xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (found[i]) dense[i] = densified(graph, found[i], xs[i]);
  }
  return dense;
}

// Builds one optimizer's updates, a variable at a time.
class Updates {
 public:
  explicit Updates(Graph graph) : graph_(std::move(graph)) {}

  void add(const Optimizer& optimizer, const Variable& variable, const Tensor& gradient) {
    variable_ = variable;
    gradient_ = gradient;
    std::visit([this](const auto& rule) { add(rule); }, optimizer);
  }

  Operation finish(const Optimizer& optimizer) {
    if (const auto* adam = std::get_if<Adam>(&optimizer)) {
      const std::vector<Operation> steps = updates_;
      const auto advance = [&](const Variable& power, double beta) {
        updates_.push_back(after(steps, [&] { return assign(power, power * beta); }).operation());
      };
      advance(powers_[0], adam->beta1);
      advance(powers_[1], adam->beta2);
    }
    return group(updates_);
  }

 private:
  void add(const GradientDescent& rule) {
    update("GradientDescent", {rule.learning_rate, gradient_});
  }

  void add(const Momentum& rule) {
    update("Momentum", {slot("Momentum"), rule.learning_rate, gradient_, rule.momentum},
           {{"use_nesterov", rule.nesterov}});
  }

  void add(const Adam& rule) {
    if (powers_.empty()) {
      powers_ = {state("beta1_power", {}, rule.beta1, DType::kFloat32),
                 state("beta2_power", {}, rule.beta2, DType::kFloat32)};
    }
    update("Adam", {slot("Adam"), slot("Adam"), powers_[0], powers_[1], rule.learning_rate,
                    rule.beta1, rule.beta2, rule.epsilon, gradient_});
  }

  void add(const RMSProp& rule) {
    update("RMSProp", {slot("RMSProp", 1), slot("RMSProp"), rule.learning_rate, rule.decay,
                       rule.momentum, rule.epsilon, gradient_});
  }

  void add(const Adagrad& rule) {
    check(rule.initial_accumulator > 0, "Adagrad's initial_accumulator must be positive");
    update("Adagrad", {slot("Adagrad", rule.initial_accumulator), rule.learning_rate, gradient_});
  }

  void add(const Adadelta& rule) {
    update("Adadelta", {slot("Adadelta"), slot("Adadelta"), rule.learning_rate, rule.rho,
                        rule.epsilon, gradient_});
  }

  void add(const Ftrl& rule) {
    check(rule.initial_accumulator >= 0 && rule.l1 >= 0 && rule.l2 >= 0 &&
              rule.learning_rate_power <= 0,
          "Ftrl needs initial_accumulator, l1 and l2 >= 0, and learning_rate_power <= 0");
    update("Ftrl", {slot("Ftrl", rule.initial_accumulator), slot("Ftrl"), gradient_,
                    rule.learning_rate, rule.l1, rule.l2, rule.learning_rate_power});
  }

  Variable state(const std::string& name, const Shape& shape, double value, DType dtype) const {
    return graph_.variable(Access::state(graph_)->graph.unique_name(name), shape, filled(value),
                           {.dtype = dtype, .trainable = false});
  }

  Variable slot(const std::string& name, double value = 0) const {
    return state(variable_.operation().name() + "/" + name, variable_.shape().value_or(Shape()),
                 value, variable_.dtype());
  }

  void update(const std::string& rule, std::initializer_list<Operand> operands,
              const std::vector<Attr>& attrs = {}) {
    Tensors inputs = {variable_};
    for (const Operand& operand : operands) {
      const Tensor input = operand.like(variable_);
      inputs.push_back(input.dtype() == variable_.dtype() ? input : cast(input, variable_.dtype()));
    }
    updates_.push_back(graph_.op("Apply" + rule, inputs, attrs));
  }

  Graph graph_;
  Variable variable_;
  Tensor gradient_;
  std::vector<Variable> powers_;  // of Adam's two betas
  std::vector<Operation> updates_;
};

}  // namespace

Tensors gradients(const Tensor& y, const Tensors& xs) {
  Tensors all;
  for (const std::optional<Tensor>& gradient : connected_gradients(y, xs)) {
    all.push_back(gradient ? *gradient : add_op("ZerosLike", {xs[all.size()]}));
  }
  return all;
}

Operation minimize(const Tensor& loss, const Optimizer& optimizer) {
  return minimize(loss, optimizer, loss.graph().trainable_variables());
}

Operation minimize(const Tensor& loss, const Optimizer& optimizer,
                   const std::vector<Variable>& variables) {
  const auto found = connected_gradients(loss, {variables.begin(), variables.end()});
  std::vector<Variable> connected;
  Tensors slopes;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (const std::optional<Tensor>& gradient = found[i]) {
      connected.push_back(variables[i]);
      slopes.push_back(*gradient);
    }
  }
  check(!connected.empty(), "'{}' has a gradient for none of the {} variables", loss.name(),
        variables.size());
  return apply_gradients(slopes, optimizer, connected);
}

Operation apply_gradients(const Tensors& gradients, const Optimizer& optimizer,
                          const std::vector<Variable>& variables) {
  check(!variables.empty() && gradients.size() == variables.size(),
        "{} gradients were given for {} variables", gradients.size(), variables.size());
  Updates updates(variables[0].graph());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    updates.add(optimizer, variables[i], gradients[i]);
  }
  return updates.finish(optimizer);
}

}  // namespace flowstone::api
