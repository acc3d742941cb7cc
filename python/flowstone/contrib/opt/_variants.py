"""Variations on the optimizers of `tf.train`."""

from collections.abc import Iterable
from typing import Any

import flowstone as tf
from flowstone._variables.variable import Variable
from flowstone.train._optimizer import Optimizer
from flowstone.train._optimizers import AdamOptimizer, MomentumOptimizer, Step

__all__ = [
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "LazyAdamOptimizer",
    "MomentumWOptimizer",
    "NadamOptimizer",
    "extend_with_decoupled_weight_decay",
]


class LazyAdamOptimizer(AdamOptimizer):
    """Adam that leaves alone the rows which a sparse gradient lacks, and their moments."""

    def _apply_rows(self, values: Any, var: Variable, rows: Any) -> Any:
        beta1_power, beta2_power, rate, beta1, beta2, epsilon = self._settings_for(var)
        rate = rate * tf.sqrt(1 - beta2_power) / (1 - beta1_power)
        m_slot, v_slot = self.get_slot(var, "m"), self.get_slot(var, "v")
        m = beta1 * tf.gather(m_slot, rows) + (1 - beta1) * values
        v = beta2 * tf.gather(v_slot, rows) + (1 - beta2) * tf.square(values)
        return tf.group(
            tf.scatter_update(m_slot, rows, m, self._use_locking),
            tf.scatter_update(v_slot, rows, v, self._use_locking),
            tf.scatter_sub(var, rows, rate * m / (tf.sqrt(v) + epsilon), self._use_locking),
        )


class NadamOptimizer(AdamOptimizer):
    """Adam with Nesterov's momentum (Dozat, 2016)."""

    def _step(self, var: Variable, grad: list[Any]) -> Step:
        rule, inputs, _ = super()._step(var, grad)
        return rule, inputs, {"use_nesterov": True}

    def _apply_rows(self, values: Any, var: Variable, rows: Any) -> Any:
        # Every row's moments decay, but only the rows with a gradient move.
        beta1_power, beta2_power, rate, beta1, beta2, epsilon = self._settings_for(var)
        rate = rate * tf.sqrt(1 - beta2_power) / (1 - beta1_power)
        m = tf.gather(self._update_moment(var, "m", beta1, rows, values), rows)
        v = tf.gather(self._update_moment(var, "v", beta2, rows, values * values), rows)
        ahead = beta1 * m + (1 - beta1) * values
        step = rate * ahead / (tf.sqrt(v) + epsilon)
        return tf.group(tf.scatter_sub(var, rows, step, self._use_locking))


class DecoupledWeightDecayExtension(Optimizer):
    """Mixed in before an optimizer, shrinks variables ahead of each step (Loshchilov and Hutter).

    The decay is not scaled by the learning rate. A `decay_var_list` limits it to those variables.
    """

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decayed: set[Variable] = set()

    def minimize(self, loss: Any, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Any:
        self._decayed = set(decay_var_list or ())
        return super().minimize(loss, *args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Any = None,
    ) -> Any:
        self._decayed = set(decay_var_list or self._decayed)
        try:
            return super().apply_gradients(grads_and_vars, global_step, name)
        finally:
            self._decayed = set()

    def _update(self, gradient: Any, variable: Variable) -> Any:
        if self._decayed and variable not in self._decayed:
            return super()._update(gradient, variable)
        rate = tf.cast(self._call_if_callable(self._weight_decay), variable.dtype.base_dtype)
        sparse = isinstance(gradient, tf.IndexedSlices)
        # The gradient is that of the weights before they shrink.
        with tf.control_dependencies([gradient.values if sparse else gradient]):
            if sparse:
                rows, _ = tf.unique(gradient.indices)
                decay = tf.scatter_sub(variable, rows, rate * tf.gather(variable, rows))
            else:
                decay = tf.assign_sub(variable, rate * variable)
        with tf.control_dependencies([decay]):
            return super()._update(gradient, variable)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass whose first argument is `weight_decay`."""
    bases = (DecoupledWeightDecayExtension, base_optimizer)
    return type("OptimizerWithDecoupledWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
