"""Dropout around a cell."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.convert import constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import as_shape
from flowstone.nn.rnn_cell._base import LSTMStateTuple
from flowstone.nn.rnn_cell._wrappers import Wrapper

__all__ = ["DropoutWrapper"]

Visitor = Callable[[Any], Any]


class DropoutWrapper(Wrapper):
    """Drops elements of a cell's inputs, outputs and next state.

    With `variational_recurrent`, one mask serves every step and example of a run (Gal and
    Ghahramani, 2016). `dropout_state_filter_visitor` is shown the state and then its parts, and
    says of each whether to drop from it: a bool, or one for each child. By default an LSTM's `c`
    is spared.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Visitor | None = None,
    ) -> None:
        super().__init__(cell)
        self._state_filter = dropout_state_filter_visitor or _spare_memory
        if not callable(self._state_filter):
            raise TypeError(f"dropout_state_filter_visitor is not callable: {self._state_filter!r}")
        self._seed = seed
        with name_scope("DropoutWrapperInit"):
            self._input_keep_prob = _probability("input_keep_prob", input_keep_prob)
            self._state_keep_prob = _probability("state_keep_prob", state_keep_prob)
            self._output_keep_prob = _probability("output_keep_prob", output_keep_prob)
        self._noise: dict[str, Any] = {}
        if not variational_recurrent:
            return
        if dtype is None:
            raise ValueError("variational_recurrent needs a dtype.")
        if _drops(self._input_keep_prob):
            if input_size is None:
                raise ValueError("variational_recurrent needs an input_size to drop from inputs.")
            self._draw_noise("input", input_size, dtype)
        self._draw_noise("state", cell.state_size, dtype)
        self._draw_noise("output", cell.output_size, dtype)

    @property
    def wrapped_cell(self) -> Any:
        return self.cell

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        inputs = self._drop("input", inputs, self._input_keep_prob)
        output, state = self.cell(inputs, state, scope)
        state = self._drop("state", state, self._state_keep_prob, self._state_filter)
        return self._drop("output", output, self._output_keep_prob), state

    def _seed_of(self, role: str, index: int) -> int | None:
        if self._seed is None:
            return None
        import hashlib

        digest = hashlib.md5(f"{self._seed}{role}_{index}".encode(), usedforsecurity=False)
        return int(digest.hexdigest()[:8], 16) & 0x7FFFFFFF

    def _draw_noise(self, role: str, sizes: Any, dtype: Any) -> None:
        noise = [
            tf.random_uniform(
                tf.concat([[1], as_shape(size).as_list()], 0),
                dtype=dtype,
                seed=self._seed_of(role, index),
            )
            for index, size in enumerate(nest.flatten(sizes))
        ]
        self._noise[role] = noise

    def _drop(self, role: str, values: Any, keep: Any, visitor: Visitor = lambda _: True) -> Any:
        if not _drops(keep):
            return values
        leaves = nest.flatten(values)
        for index in itertools.compress(itertools.count(), _chosen(values, visitor)):
            if self._noise:
                leaves[index] = _masked(leaves[index], self._noise[role][index], keep)
            else:
                seed = self._seed_of(role, index)
                leaves[index] = tf.nn.dropout(leaves[index], rate=1.0 - keep, seed=seed)
        return nest.pack_sequence_as(values, leaves)


def _probability(name: str, value: Any) -> Any:
    """A float if the value is known, and otherwise a tensor."""
    tensor = convert_to_tensor(value)
    known = constant_value(tensor)
    if known is None:
        return tensor
    if not 0 <= float(known) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {known}.")
    return float(known)


def _drops(keep: Any) -> bool:
    return not isinstance(keep, float) or keep < 1


def _spare_memory(state: Any) -> Any:
    if isinstance(state, LSTMStateTuple):
        return LSTMStateTuple(c=False, h=True)
    return not isinstance(state, tf.TensorArray)


def _chosen(values: Any, visitor: Visitor) -> list[bool]:
    """For each leaf, whether the visitor lets it be reached."""
    answer = visitor(values)
    if not nest.is_nested(values):
        return [bool(answer)]
    children = nest.children(values)
    answers = nest.children(answer) if nest.is_nested(answer) else [answer] * len(children)
    chosen = []
    for child, entered in zip(children, answers, strict=True):
        chosen += _chosen(child, visitor) if entered else [False] * len(nest.flatten(child))
    return chosen


def _masked(value: Tensor, noise: Tensor, keep: Any) -> Tensor:
    mask = tf.floor(keep + noise)
    result = tf.div(value, keep) * mask
    result.set_shape(value.shape)
    return result
