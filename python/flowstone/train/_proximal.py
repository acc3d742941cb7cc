"""Optimizers with L1 and L2 terms built into the step, so that weights can become exactly zero."""

from typing import Any

import flowstone as tf
from flowstone._variables.variable import Variable
from flowstone.train._optimizers import Step, _FusedOptimizer

__all__ = ["AdagradDAOptimizer", "ProximalAdagradOptimizer", "ProximalGradientDescentOptimizer"]


class _Regularizing(_FusedOptimizer):
    def __init__(self, rate: Any, l1: Any, l2: Any, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = rate
        self._l1_regularization_strength = l1
        self._l2_regularization_strength = l2

    def _prepare(self) -> None:
        self._settings = [
            self._setting(self._learning_rate, "learning_rate"),
            self._setting(self._l1_regularization_strength, "l1_regularization_strength"),
            self._setting(self._l2_regularization_strength, "l2_regularization_strength"),
        ]

    def _make_slots(self, var_list: list[Variable], **starts: float) -> None:
        for var in var_list:
            with tf.colocate_with(var):
                values = [tf.constant(x, var.dtype.base_dtype, var.shape) for x in starts.values()]
            for name, value in zip(starts, values):
                self._get_or_make_slot(var, value, name, self._name)


def _positive(start: float) -> float:
    if start <= 0:
        raise ValueError(f"The accumulator's initial value must be positive, but is {start}.")
    return start


class ProximalGradientDescentOptimizer(_Regularizing):
    """Forward-backward splitting (Duchi and Singer, 2009)."""

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        strengths = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *strengths, use_locking, name)

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        return "ProximalGradientDescent", [*self._settings, *grad], {}


class ProximalAdagradOptimizer(_Regularizing):
    """Forward-backward splitting with Adagrad's rate for each weight."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        strengths = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *strengths, use_locking, name)
        self._start = _positive(initial_accumulator_value)

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, accumulator=self._start)

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        inputs = [*self._slots_of(var, "accumulator"), *self._settings, *grad]
        return "ProximalAdagrad", inputs, {}


class AdagradDAOptimizer(_Regularizing):
    """Adagrad by dual averaging (Duchi et al., 2011), for sparse linear models."""

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        strengths = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *strengths, use_locking, name)
        self._start = _positive(initial_gradient_squared_accumulator_value)
        self._global_step = global_step

    def _create_slots(self, var_list: list[Variable]) -> None:
        self._make_slots(var_list, gradient_accumulator=0, gradient_squared_accumulator=self._start)

    def _prepare(self) -> None:
        self._rate = self._setting(self._learning_rate, "learning_rate")
        self._steps = tf.identity(self._global_step) + 1

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        slots = self._slots_of(var, "gradient_accumulator", "gradient_squared_accumulator")
        steps = tf.identity(self._steps)
        settings = self._rate, self._l1_regularization_strength, self._l2_regularization_strength
        cast = [tf.cast(setting, var.dtype.base_dtype) for setting in settings]
        return "AdagradDA", [*slots, *grad, *cast, steps], {}
