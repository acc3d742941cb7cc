"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import flowstone as tf
from flowstone._variables.graph_state import state_of
from flowstone._variables.variable import Variable
from flowstone.train._slots import create_slot, create_zeros_slot

__all__ = ["ExponentialMovingAverage"]


def assign_moving_average(
    variable: Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """variable = decay * variable + (1 - decay) * value

    `zero_debias` corrects for having started at zero, as Adam does, with two more variables.
    """
    with tf.name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        rate = tf.cast(tf.convert_to_tensor(1.0 - decay, name="decay"), variable.dtype.base_dtype)
        if not zero_debias:
            return tf.assign_sub(variable, (variable - value) * rate, name=scope)
        biased, steps = _debiasing_variables(variable)
        average = tf.assign_sub(biased, (biased - value) * rate)
        count = steps.assign_add(1)
        return tf.assign(variable, average / (1 - tf.pow(1.0 - rate, count)), name=scope)


def _debiasing_variables(variable: Variable) -> list[Variable]:
    def zeros(name: str, shape: Any) -> Any:
        # Several updates of one average each keep their own count.
        taken = state_of(variable.graph).shared
        unique, number = name, 0
        while scope._full_name(unique) in taken:
            number += 1
            unique = f"{name}_{number}"
        return tf.get_variable(
            unique, shape, variable.dtype, tf.zeros_initializer(), trainable=False
        )

    with tf.variable_scope(variable.op.name) as scope, tf.colocate_with(variable):
        return [zeros("biased", variable.shape), zeros("local_step", [])]


class ExponentialMovingAverage:
    """Keeps a shadow variable for each variable or tensor that it is applied to.

    With `num_updates`, the decay is at most (1 + num_updates) / (10 + num_updates). A variable's
    average starts at its initial value, and a tensor's at zero, which `zero_debias` corrects for.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay = decay
        self._num_updates = num_updates
        self._zero_debias = zero_debias
        self._name = name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """An op that moves the averages of `var_list`, by default the trainable variables."""
        sources = tf.trainable_variables() if var_list is None else list(var_list)
        # As in TensorFlow, only the call that creates an average corrects it.
        new_tensors = {
            x for x in sources if not isinstance(x, Variable) and x not in self._averages
        }
        for source in sources:
            if not source.dtype.base_dtype.is_floating:
                raise TypeError(f"Cannot average {source.name}, of type {source.dtype.name}.")
            if source not in self._averages:
                with tf.init_scope():
                    self._averages[source] = self._create_average(source)
        with tf.name_scope(self.name) as scope:
            decay = tf.convert_to_tensor(self._decay, name="decay")
            if self._num_updates is not None:
                count = tf.cast(self._num_updates, tf.float32, name="num_updates")
                decay = tf.minimum(decay, (1.0 + count) / (10.0 + count))
            updates = [
                assign_moving_average(
                    self._averages[source],
                    source,
                    decay,
                    self._zero_debias and source in new_tensors,
                )
                for source in sources
            ]
            return tf.group(*updates, name=scope)

    def _create_average(self, source: Any) -> Variable:
        if not isinstance(source, Variable):
            return create_zeros_slot(source, self.name, colocate=source.op.type == "VariableV2")
        average = create_slot(source, source.initialized_value(), self.name)
        tf.add_to_collection(tf.GraphKeys.MOVING_AVERAGE_VARIABLES, source)
        return average

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the average of `var` has, or would be given."""
        if var in self._averages:
            return self._averages[var].op.name
        return str(var.graph.unique_name(f"{var.op.name}/{self.name}", mark_as_used=False))

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Variable] | None = None
    ) -> dict[str, Variable]:
        """For a Saver: loads these variables from their averages, and all others as they are."""
        if moving_avg_variables is None:
            moving_avg_variables = tf.trainable_variables() + tf.moving_average_variables()
        by_name = {self.average_name(variable): variable for variable in moving_avg_variables}
        averaged = set(by_name.values())
        for variable in tf.global_variables():
            if variable not in averaged:
                by_name.setdefault(variable.op.name, variable)
        return by_name
