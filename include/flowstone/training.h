#pragma once

#include "flowstone/ops.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

Initializer zeros();
Initializer filled(double value);
Initializer uniform(double low, double high);
Initializer normal(double stddev);
Initializer truncated_normal(double stddev);
// These take the last axis for the outputs and the one before for the inputs.
Initializer glorot_uniform();
Initializer he_normal();

// d(sum of y)/dx for each x, and zeros where y does not depend on x. They are dense, and can be
// differentiated again.
Tensors gradients(const Tensor& y, const Tensors& xs);

// The rules, defaults and variable names are those of tf.train's optimizers.
struct GradientDescent {
  Operand learning_rate;
};
struct Momentum {
  Operand learning_rate;
  Operand momentum = 0.9;
  bool nesterov = false;
};
struct Adam {
  Operand learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};
struct RMSProp {
  Operand learning_rate;
  double decay = 0.9;
  double momentum = 0;
  double epsilon = 1e-10;
};
struct Adagrad {
  Operand learning_rate;
  double initial_accumulator = 0.1;
};
struct Adadelta {
  Operand learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-8;
};
struct Ftrl {
  Operand learning_rate;
  double learning_rate_power = -0.5;
  double initial_accumulator = 0.1;
  double l1 = 0;
  double l2 = 0;
};
using Optimizer = std::variant<GradientDescent, Momentum, Adam, RMSProp, Adagrad, Adadelta, Ftrl>;

// One step of training, for those of the variables that the loss depends on. Each call adds the
// optimizer's own variables to the graph.
Operation minimize(const Tensor& loss, const Optimizer& optimizer);  // all trainable ones
Operation minimize(const Tensor& loss, const Optimizer& optimizer,
                   const std::vector<Variable>& variables);
Operation apply_gradients(const Tensors& gradients, const Optimizer& optimizer,
                          const std::vector<Variable>& variables);

}  // namespace flowstone::api
#pragma GCC visibility pop
