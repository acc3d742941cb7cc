"""The built-in optimizers. Their fields have TensorFlow's names, which programs read."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._variables.variable import Variable
from flowstone.train._optimizer import Optimizer

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "FtrlOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "RMSPropOptimizer",
]

Step = tuple[str, list[Any], dict[str, Any]]


def _cast_like(var: Variable, *settings: Any) -> list[Any]:
    dtype = var.dtype.base_dtype
    return [x if x.dtype.base_dtype == dtype else tf.cast(x, dtype) for x in settings]


class _FusedOptimizer(Optimizer):
    """An optimizer whose update is one op: Apply<Rule>, or SparseApply<Rule> for some rows."""

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        """The rule's name, its inputs after `var`, and its attrs.

        `grad` holds the gradient, and after it any indices.
        """
        raise NotImplementedError

    def _apply(self, prefix: str, var: Variable, grad: list[Any]) -> Any:
        rule, inputs, attrs = self._step(var, grad)
        return var._write_op(prefix + rule, *inputs, use_locking=self._use_locking, **attrs)

    def _apply_dense(self, grad: Any, var: Variable) -> Any:
        return self._apply("Apply", var, [grad])

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply("SparseApply", var, [grad.values, grad.indices])

    def _resource_apply_dense(self, grad: Any, handle: Variable) -> Any:
        return self._apply("Apply", handle, [grad])

    def _resource_apply_sparse(self, grad: Any, handle: Variable, indices: Any) -> Any:
        return self._apply("SparseApply", handle, [grad, indices])

    def _setting(self, value: Any, name: str) -> Any:
        return tf.convert_to_tensor(self._call_if_callable(value), name=name)

    def _slots_of(self, var: Variable, *names: str) -> list[Any]:
        slots: list[Any] = [self.get_slot(var, name) for name in names]
        return [slot.handle for slot in slots] if var._is_resource else slots


class GradientDescentOptimizer(_FusedOptimizer):
    """var -= learning_rate * gradient"""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._learning_rate_tensor = None

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._setting(self._learning_rate, "learning_rate")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        return "GradientDescent", [*_cast_like(var, self._learning_rate_tensor), *grad], {}

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        # The step is linear in the gradient, so repeated rows need no summing first.
        (rate,) = _cast_like(var, self._learning_rate_tensor)
        return tf.scatter_sub(var, grad.indices, grad.values * rate, self._use_locking)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, handle: Variable, indices: Any
    ) -> Any:
        rate = self._learning_rate
        if not isinstance(rate, int | float):
            (rate,) = _cast_like(handle, self._learning_rate_tensor)
        return handle._write_op("ScatterAdd", indices, -grad * rate)


class MomentumOptimizer(_FusedOptimizer):
    """Descends along a running sum of gradients, which decays by `momentum` each step."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._momentum = momentum
        self._use_nesterov = use_nesterov

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._setting(self._learning_rate, "learning_rate")
        self._momentum_tensor = self._setting(self._momentum, "momentum")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        rate, momentum = _cast_like(var, self._learning_rate_tensor, self._momentum_tensor)
        inputs = [*self._slots_of(var, "momentum"), rate, *grad, momentum]
        return "Momentum", inputs, {"use_nesterov": self._use_nesterov}


class AdamOptimizer(_FusedOptimizer):
    """Adam (Kingma and Ba, 2015), with epsilon added before the correction for bias."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr = learning_rate
        self._beta1 = beta1
        self._beta2 = beta2
        self._epsilon = epsilon
        self._lr_t = self._beta1_t = self._beta2_t = self._epsilon_t = None

    def _get_beta_accumulators(self) -> tuple[Any, Any]:
        graph = tf.get_default_graph()
        return (
            self._get_non_slot_variable("beta1_power", graph),
            self._get_non_slot_variable("beta2_power", graph),
        )

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        self._create_non_slot_variable(self._beta1, "beta1_power", first)
        self._create_non_slot_variable(self._beta2, "beta2_power", first)
        for var in var_list:
            self._zeros_slot(var, "m", self._name)
            self._zeros_slot(var, "v", self._name)

    def _prepare(self) -> None:
        self._lr_t = self._setting(self._lr, "learning_rate")
        self._beta1_t = self._setting(self._beta1, "beta1")
        self._beta2_t = self._setting(self._beta2, "beta2")
        self._epsilon_t = self._setting(self._epsilon, "epsilon")

    def _settings_for(self, var: Variable) -> list[Any]:
        powers = self._get_beta_accumulators()
        return _cast_like(var, *powers, self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        return "Adam", [*self._slots_of(var, "m", "v"), *self._settings_for(var), *grad], {}

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply_rows(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: Any, handle: Variable, indices: Any) -> Any:
        return self._apply_rows(grad, handle, indices)

    def _apply_rows(self, values: Any, var: Variable, rows: Any) -> Any:
        # Every row's moments decay, and every row moves, also those without a gradient.
        beta1_power, beta2_power, rate, beta1, beta2, epsilon = self._settings_for(var)
        rate = rate * tf.sqrt(1 - beta2_power) / (1 - beta1_power)
        m = self._update_moment(var, "m", beta1, rows, values)
        v = self._update_moment(var, "v", beta2, rows, values * values)
        spread = tf.sqrt(v)
        step = tf.assign_sub(var, rate * m / (spread + epsilon), self._use_locking)
        return tf.group(step, m, v)

    def _update_moment(self, var: Variable, name: str, beta: Any, rows: Any, values: Any) -> Any:
        moment: Any = self.get_slot(var, name)
        share = values * (1 - beta)
        decayed = tf.assign(moment, moment * beta, use_locking=self._use_locking)
        with tf.control_dependencies([decayed]):
            if not var._is_resource:
                return tf.scatter_add(moment, rows, share, self._use_locking)
            with tf.control_dependencies([moment._write_op("ScatterAdd", rows, share)]):
                return moment.value()

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        powers = self._get_beta_accumulators()
        with tf.control_dependencies(update_ops), tf.colocate_with(powers[0]):
            advanced = [
                power.assign(power * beta, self._use_locking)
                for power, beta in zip(powers, (self._beta1_t, self._beta2_t), strict=True)
            ]
        return tf.group(*update_ops, *advanced, name=name_scope)


class RMSPropOptimizer(_FusedOptimizer):
    """Divides by the gradient's recent root mean square or, if centered, standard deviation."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._decay = decay
        self._momentum = momentum
        self._epsilon = epsilon
        self._centered = centered

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            ones = tf.ones_initializer() if var.shape.is_fully_defined() else tf.ones_like(var)
            self._get_or_make_slot_with_initializer(
                var, ones, var.shape, var.dtype.base_dtype, "rms", self._name
            )
            if self._centered:
                self._zeros_slot(var, "mg", self._name)
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._setting(self._learning_rate, "learning_rate")
        self._decay_tensor = self._setting(self._decay, "decay")
        self._momentum_tensor = self._setting(self._momentum, "momentum")
        self._epsilon_tensor = self._setting(self._epsilon, "epsilon")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        settings = _cast_like(
            var,
            self._learning_rate_tensor,
            self._decay_tensor,
            self._momentum_tensor,
            self._epsilon_tensor,
        )
        inputs = [*self._slots_of(var, "rms", "momentum"), *settings, *grad]
        if self._centered:
            return "CenteredRMSProp", [*self._slots_of(var, "mg"), *inputs], {}
        return "RMSProp", inputs, {}


class AdagradOptimizer(_FusedOptimizer):
    """Divides by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(
                f"initial_accumulator_value must be positive, but is {initial_accumulator_value}."
            )
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._get_or_make_slot_with_initializer(
                var, self._start(var), var.shape, var.dtype.base_dtype, "accumulator", self._name
            )

    def _start(self, var: Variable) -> Any:
        value = self._initial_accumulator_value
        if var.shape.is_fully_defined():
            return tf.constant_initializer(value)
        return lambda: tf.cast(tf.fill(tf.shape(var), value), var.dtype.base_dtype)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._setting(self._learning_rate, "learning_rate")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        (rate,) = _cast_like(var, self._learning_rate_tensor)
        return "Adagrad", [*self._slots_of(var, "accumulator"), rate, *grad], {}


class AdadeltaOptimizer(_FusedOptimizer):
    """Adadelta (Zeiler, 2012), which is the case learning_rate=1."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr = learning_rate
        self._rho = rho
        self._epsilon = epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "accum", self._name)
            self._zeros_slot(var, "accum_update", self._name)

    def _prepare(self) -> None:
        self._lr_t = self._setting(self._lr, "lr")
        self._rho_t = self._setting(self._rho, "rho")
        self._epsilon_t = self._setting(self._epsilon, "epsilon")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        settings = _cast_like(var, self._lr_t, self._rho_t, self._epsilon_t)
        return "Adadelta", [*self._slots_of(var, "accum", "accum_update"), *settings, *grad], {}


class FtrlOptimizer(_FusedOptimizer):
    """FTRL-Proximal (McMahan et al., 2013), whose L1 term makes weights exactly zero."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
    ) -> None:
        super().__init__(use_locking, name)
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power must not be positive: {learning_rate_power}.")
        for label, value in {
            "initial_accumulator_value": initial_accumulator_value,
            "l1_regularization_strength": l1_regularization_strength,
            "l2_regularization_strength": l2_regularization_strength,
            "l2_shrinkage_regularization_strength": l2_shrinkage_regularization_strength,
        }.items():
            if value < 0:
                raise ValueError(f"{label} must not be negative: {value}.")
        self._learning_rate = learning_rate
        self._learning_rate_power = learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        self._l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
        self._accum_name = accum_name
        self._linear_name = linear_name

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            with tf.colocate_with(var):
                start = tf.constant(
                    self._initial_accumulator_value, var.dtype.base_dtype, var.shape
                )
                self._get_or_make_slot(var, start, "accum", self._accum_name or self._name)
                self._zeros_slot(var, "linear", self._linear_name or self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._setting(self._learning_rate, "learning_rate")
        self._strengths = [
            self._setting(self._l1_regularization_strength, "l1_regularization_strength"),
            self._setting(self._l2_regularization_strength, "l2_regularization_strength"),
            self._setting(
                self._l2_shrinkage_regularization_strength, "l2_shrinkage_regularization_strength"
            ),
        ]
        self._power_tensor = self._setting(self._learning_rate_power, "learning_rate_power")

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        shrinks = self._l2_shrinkage_regularization_strength > 0
        strengths = self._strengths if shrinks else self._strengths[:2]
        settings = _cast_like(var, self._learning_rate_tensor, *strengths, self._power_tensor)
        inputs = [*self._slots_of(var, "accum", "linear"), *grad, *settings]
        return "FtrlV2" if shrinks else "Ftrl", inputs, {}
