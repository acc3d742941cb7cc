// The optimizers' steps. Each is one formula, which runs as a single pass over the variable and its
// slots, or over some of their rows.

#include <deque>
#include <string>
#include <vector>

#include "ops/common.h"

namespace flowstone {
namespace {

// A formula takes the op's inputs in order, without `indices`, and gives the variables' new values.

std::array<Expr, 1> gradient_descent(Expr var, Expr alpha, Expr delta) {
  return {var - delta * alpha};
}

template <bool kNesterov>
std::array<Expr, 2> momentum_step(Expr var, Expr accum, Expr lr, Expr grad, Expr momentum) {
  accum = accum * momentum + grad;
  return {var - (kNesterov ? grad * lr + accum * momentum * lr : accum * lr), accum};
}

template <bool kNesterov>
std::array<Expr, 3> adam(Expr var, Expr m, Expr v, Expr beta1_power, Expr beta2_power, Expr lr,
                         Expr beta1, Expr beta2, Expr epsilon, Expr grad) {
  const Expr rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power);
  m = m + (grad - m) * (1 - beta1);
  v = v + (grad * grad - v) * (1 - beta2);
  const Expr direction = kNesterov ? grad * (1 - beta1) + beta1 * m : m;
  return {var - direction * rate / (sqrt(v) + epsilon), m, v};
}

std::array<Expr, 3> rms_prop(Expr var, Expr ms, Expr mom, Expr lr, Expr rho, Expr momentum,
                             Expr epsilon, Expr grad) {
  ms = ms + (grad * grad - ms) * (1 - rho);
  mom = mom * momentum + grad * lr / sqrt(ms + epsilon);
  return {var - mom, ms, mom};
}

std::array<Expr, 4> centered_rms_prop(Expr var, Expr mg, Expr ms, Expr mom, Expr lr, Expr rho,
                                      Expr momentum, Expr epsilon, Expr grad) {
  ms = ms + (grad * grad - ms) * (1 - rho);
  mg = mg + (grad - mg) * (1 - rho);
  mom = mom * momentum + grad * lr / sqrt(ms - mg * mg + epsilon);
  return {var - mom, mg, ms, mom};
}

template <bool kUpdateSlots>
std::array<Expr, 2> adagrad(Expr var, Expr accum, Expr lr, Expr grad) {
  if (kUpdateSlots) accum = accum + grad * grad;
  return {var - grad * lr / sqrt(accum), accum};
}

std::array<Expr, 3> adadelta(Expr var, Expr accum, Expr accum_update, Expr lr, Expr rho,
                             Expr epsilon, Expr grad) {
  accum = accum * rho + grad * grad * (1 - rho);
  const Expr update = sqrt(accum_update + epsilon) / sqrt(accum + epsilon) * grad;
  return {var - update * lr, accum, accum_update * rho + update * update * (1 - rho)};
}

// `pull` is the gradient with any shrinkage added. kRoot: lr_power is its default, -0.5.
template <bool kRoot>
std::array<Expr, 3> ftrl_step(Expr var, Expr accum, Expr linear, Expr grad, Expr pull, Expr lr,
                              Expr l1, Expr l2, Expr lr_power) {
  const auto scale = [&](Expr x) { return kRoot ? sqrt(x) : pow(x, -lr_power); };
  const Expr total = accum + grad * grad;
  linear = linear + (pull - (scale(total) - scale(accum)) / lr * var);
  const Expr solved = (l1 * sign(linear) - linear) / (scale(total) / lr + 2 * l2);
  return {select(abs(linear) > l1, solved, var.like(0)), total, linear};
}

template <bool kRoot>
std::array<Expr, 3> ftrl(Expr var, Expr accum, Expr linear, Expr grad, Expr lr, Expr l1, Expr l2,
                         Expr lr_power) {
  return ftrl_step<kRoot>(var, accum, linear, grad, grad, lr, l1, l2, lr_power);
}

template <bool kRoot>
std::array<Expr, 3> ftrl_v2(Expr var, Expr accum, Expr linear, Expr grad, Expr lr, Expr l1, Expr l2,
                            Expr l2_shrinkage, Expr lr_power) {
  const Expr pull = grad + 2 * l2_shrinkage * var;
  return ftrl_step<kRoot>(var, accum, linear, grad, pull, lr, l1, l2, lr_power);
}

// x moved towards zero by `amount`, and no further.
Expr shrunk(Expr x, Expr amount) {
  return select(abs(x) <= amount, x.like(0), x - sign(x) * amount);
}

std::array<Expr, 1> proximal_descent(Expr var, Expr alpha, Expr l1, Expr l2, Expr delta) {
  return {shrunk(var - delta * alpha, alpha * l1) / (1 + l2 * alpha)};
}

std::array<Expr, 2> proximal_adagrad(Expr var, Expr accum, Expr lr, Expr l1, Expr l2, Expr grad) {
  accum = accum + grad * grad;
  return {proximal_descent(var, lr / sqrt(accum), l1, l2, grad)[0], accum};
}

std::array<Expr, 3> adagrad_da(Expr var, Expr sum, Expr squares, Expr grad, Expr lr, Expr l1,
                               Expr l2, Expr global_step) {
  const Expr steps = cast(global_step, var.dtype());
  sum = sum + grad;
  squares = squares + grad * grad;
  return {-lr * shrunk(sum, l1 * steps) / (l2 * steps * lr + sqrt(squares)), sum, squares};
}

// Where an op's inputs are. The variables come first, and any indices follow the gradient.
struct Layout {
  explicit Layout(const Node& node) {
    for (int i = 0; const Signature::Argument& argument : node.op->arguments) {
      if (argument.is_ref || argument.is_var) ++variables;
      if (argument.name == "grad" || argument.name == "delta") grad = i;
      if (argument.name == "indices") indices = i;
      ++i;
    }
  }
  bool is_sparse() const { return indices >= 0; }

  int variables = 0;
  int grad = -1;
  int indices = -1;
};

void step_shape(ShapeContext& c) {
  const Layout layout(c.node());
  const auto name = [&](int i) -> const std::string& { return c.node().op->arguments[i].name; };
  Shape shape = c.input(0);
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (i < layout.variables) {
      require(c.dtype(i) == c.dtype(layout.grad) || c.dtype(i) == DType::kInvalid,
              "{} holds {}, but the gradient is {}", name(i), c.dtype(i), c.dtype(layout.grad));
      require(shape.is_compatible_with(c.input(i)), "var has shape {}, but {} has shape {}", shape,
              name(i), c.input(i));
      shape = merge(shape, c.input(i));
    } else if (i != layout.grad && i != layout.indices) {
      require(c.input(i).rank() <= 0, "{} must be a scalar, but has shape {}", name(i), c.input(i));
    }
  }
  Shape expected = shape;
  if (layout.is_sparse()) {
    c.with_rank_at_least(0, 1);
    expected = c.with_rank(layout.indices, 1) + shape.slice(1);
  }
  require(expected.is_compatible_with(c.input(layout.grad)),
          "the gradient must have shape {}, not {}", expected, c.input(layout.grad));
  if (c.num_outputs() > 0) c.set_output(0, shape);
}

// The ends of consecutive stretches of `indices` within which no row repeats.
Dims distinct_stretches(const Tensor& indices, int64_t rows) {
  Dims ends;
  std::vector<bool> seen(rows);
  int64_t first = 0;
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t row = indices.int_at(i);
    require(row >= 0 && row < rows, "indices[{}] = {} is not in [0, {})", i, row, rows);
    if (seen[row]) {
      ends.push_back(i);
      for (; first < i; ++first) seen[indices.int_at(first)] = false;
    }
    seen[row] = true;
  }
  ends.push_back(indices.size());
  return ends;
}

constexpr int kMaxVariables = 4;
constexpr int kMaxOperands = 10;

// One evaluation of a formula: the first operands are the variables, which it overwrites.
struct Pass {
  std::array<Tensor*, kMaxVariables> variables{};
  std::array<const Tensor*, kMaxOperands> operands{};
};
using RunPass = void (*)(KernelContext&, const Pass&);

void step_rows(KernelContext& k, const Layout& layout, const Tensor& all_grads, const Pass& whole,
               RunPass run) {
  const Tensor indices = k.input(layout.indices).on_host();
  int64_t first = 0;
  for (const int64_t last : distinct_stretches(indices, k.input(0).dim(0))) {
    const Tensor some = indices.rows(first, last);
    const Tensor grad = all_grads.rows(first, last);
    std::array<Tensor, kMaxVariables> rows;
    Pass pass = whole;
    pass.operands[layout.grad] = &grad;
    for (int i = 0; i < layout.variables; ++i) {
      rows[i] = k.temporary(grad.dtype(), grad.shape());
      k.backend().gather(*whole.variables[i], 0, some, rows[i]);
      pass.operands[i] = pass.variables[i] = &rows[i];
    }
    run(k, pass);
    for (int i = 0; i < layout.variables; ++i) {
      k.backend().scatter(Combine::kReplace, some, rows[i], *whole.variables[i]);
    }
    first = last;
  }
}

void run_step(KernelContext& k, RunPass run) {
  const Layout layout(k.node());
  // The gradient may be the variable itself. Rows are written in turn, so those need it copied.
  const Tensor rows_grad = layout.is_sparse() ? k.input(layout.grad) : Tensor();
  Pass pass;
  for (int i = 0, next = 0; i < k.num_inputs(); ++i) {
    if (i < layout.variables) {
      pass.operands[next++] = pass.variables[i] = &k.variable(i);
    } else if (i != layout.indices) {
      pass.operands[next++] = &k.input(i);
    }
  }
  if (layout.is_sparse()) {
    step_rows(k, layout, rows_grad, pass, run);
  } else {
    run(k, pass);
  }
}

template <auto kFormula, std::size_t... kVariable, std::size_t... kOperand>
void map_pass(KernelContext& k, const Pass& pass, std::index_sequence<kVariable...> /*unused*/,
              std::index_sequence<kOperand...> /*unused*/) {
  k.map_into(
      {std::get<kVariable>(pass.variables)...}, [](auto... x) { return kFormula(x...); },
      *std::get<kOperand>(pass.operands)...);
}

template <auto kFormula, std::size_t kVariables, class... Operands>
constexpr RunPass pass_of(std::array<Expr, kVariables> (* /*formula*/)(Operands...)) {
  return [](KernelContext& k, const Pass& pass) {
    map_pass<kFormula>(k, pass, std::make_index_sequence<kVariables>(),
                       std::index_sequence_for<Operands...>());
  };
}

template <auto kFormula>
void step(KernelContext& k) {
  run_step(k, pass_of<kFormula>(kFormula));
}

template <auto kIfTrue, auto kIfFalse>
void step_by(KernelContext& k, bool condition) {
  condition ? step<kIfTrue>(k) : step<kIfFalse>(k);
}

bool is_nesterov(const KernelContext& k) { return k.attr("use_nesterov").as_bool(); }
// A power on a device is not worth waiting for: the general formula serves.
bool takes_root(const KernelContext& k) {
  const Tensor& power = k.input(k.num_inputs() - 1);
  return power.device() == nullptr && power.double_at(0) == -0.5;
}

struct Optimizer {
  std::string_view name;
  // {0} is a variable's type, {1} the place of any indices, and {2} "delta" or, if sparse, "grad".
  std::string_view arguments;
  void (*kernel)(KernelContext&);
  std::string_view attrs;
  bool has_sparse_form = true;
};

const Optimizer kOptimizers[] = {
    {"GradientDescent", "var: {0}, alpha: T, delta: T", step<gradient_descent>, "", false},
    {"Momentum", "var: {0}, accum: {0}, lr: T, grad: T{1}, momentum: T",
     [](KernelContext& k) {
       step_by<momentum_step<true>, momentum_step<false>>(k, is_nesterov(k));
     },
     "; use_nesterov: bool = false"},
    {"Adam",
     "var: {0}, m: {0}, v: {0}, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, "
     "epsilon: T, grad: T",
     [](KernelContext& k) { step_by<adam<true>, adam<false>>(k, is_nesterov(k)); },
     "; use_nesterov: bool = false", false},
    {"RMSProp", "var: {0}, ms: {0}, mom: {0}, lr: T, rho: T, momentum: T, epsilon: T, grad: T{1}",
     step<rms_prop>},
    {"CenteredRMSProp",
     "var: {0}, mg: {0}, ms: {0}, mom: {0}, lr: T, rho: T, momentum: T, epsilon: T, grad: T{1}",
     step<centered_rms_prop>},
    {"Adagrad", "var: {0}, accum: {0}, lr: T, grad: T{1}",
     [](KernelContext& k) {
       step_by<adagrad<true>, adagrad<false>>(k, k.attr("update_slots").as_bool());
     },
     "; update_slots: bool = true"},
    {"Adadelta", "var: {0}, accum: {0}, accum_update: {0}, lr: T, rho: T, epsilon: T, grad: T{1}",
     step<adadelta>},
    {"Ftrl", "var: {0}, accum: {0}, linear: {0}, grad: T{1}, lr: T, l1: T, l2: T, lr_power: T",
     [](KernelContext& k) { step_by<ftrl<true>, ftrl<false>>(k, takes_root(k)); }},
    {"FtrlV2",
     "var: {0}, accum: {0}, linear: {0}, grad: T{1}, lr: T, l1: T, l2: T, l2_shrinkage: T, "
     "lr_power: T",
     [](KernelContext& k) { step_by<ftrl_v2<true>, ftrl_v2<false>>(k, takes_root(k)); }},
    {"ProximalGradientDescent", "var: {0}, alpha: T, l1: T, l2: T, {2}: T{1}",
     step<proximal_descent>},
    {"ProximalAdagrad", "var: {0}, accum: {0}, lr: T, l1: T, l2: T, grad: T{1}",
     step<proximal_adagrad>},
    {"AdagradDA",
     "var: {0}, gradient_accumulator: {0}, gradient_squared_accumulator: {0}, grad: T{1}, lr: T, "
     "l1: T, l2: T, global_step: int64",
     step<adagrad_da>},
};

std::string signature_of(const Optimizer& optimizer, bool resource, bool sparse) {
  return text("{}{}Apply{}({}) -> ({}); T: number{}; use_locking: bool = false{}",
              resource ? "Resource" : "", sparse ? "Sparse" : "", optimizer.name,
              text(optimizer.arguments, resource ? "Var" : "Ref(T)",
                   sparse ? ", indices: Tindices" : "", sparse ? "grad" : "delta"),
              resource ? "" : "out: Ref(T)", sparse ? "; Tindices: index" : "", optimizer.attrs);
}

// The registry keeps views of these.
std::span<const OpDef> every_spelling() {
  static std::deque<std::string> signatures;
  static std::vector<OpDef> definitions;
  for (const Optimizer& optimizer : kOptimizers) {
    for (const bool sparse : {false, true}) {
      if (sparse && !optimizer.has_sparse_form) continue;
      for (const bool resource : {false, true}) {
        definitions.push_back(
            {.signature = signatures.emplace_back(signature_of(optimizer, resource, sparse)),
             .shape = step_shape,
             .kernel = optimizer.kernel,
             .effect = Effect::kUpdate,
             .runs_on_device = true});
      }
    }
  }
  return definitions;
}

const OpRegistration kRegistration(every_spelling());

}  // namespace
}  // namespace flowstone
