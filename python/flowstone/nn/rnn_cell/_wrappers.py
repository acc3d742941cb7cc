"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._variables.scope import variable_scope
from flowstone.layers._base import Layer
from flowstone.nn.rnn_cell._base import RNNCell, check_cell, zero_state_scope

__all__ = ["DeviceWrapper", "MultiRNNCell", "ResidualWrapper"]


class MultiRNNCell(RNNCell):
    """A stack: each cell's output is the input of the next."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell.")
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or a tuple, not {cells!r}.")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            sizes = [cell.state_size for cell in cells]
            raise ValueError(f"Nested states, here of sizes {sizes}, need state_is_tuple=True.")
        self._cells = cells
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    @property
    def trainable_weights(self) -> list[Any]:
        return self._of_cells("trainable_weights") if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        frozen = [] if self.trainable else self._of_cells("trainable_weights")
        return frozen + self._of_cells("non_trainable_weights")

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            if self._state_is_tuple:
                return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)
            return super().zero_state(batch_size, dtype)

    def call(self, inputs: Any, state: Any) -> Any:
        if self._state_is_tuple and not (nest.is_nested(state) and len(state) >= len(self._cells)):
            raise ValueError(f"The state must be a tuple of {len(self._cells)}, but is {state!r}.")
        states, start = [], 0
        for index, cell in enumerate(self._cells):
            with variable_scope(f"cell_{index}"):
                if self._state_is_tuple:
                    part = state[index]
                else:
                    part = tf.slice(state, [0, start], [-1, cell.state_size])
                    start += cell.state_size
                inputs, part = cell(inputs, part)
                states.append(part)
        return inputs, tuple(states) if self._state_is_tuple else tf.concat(states, 1)

    def _of_cells(self, kind: str) -> list[Any]:
        layers = (cell for cell in self._cells if isinstance(cell, Layer))
        return [weight for layer in layers for weight in getattr(layer, kind, ())]


class Wrapper(RNNCell):
    """Has the sizes of its cell. It opens no scope, so the names of variables do not change."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_cell("cell", cell)
        self.cell = self._cell = cell

    @property
    def state_size(self) -> Any:
        return self.cell.state_size

    @property
    def output_size(self) -> Any:
        return self.cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            return self.cell.zero_state(batch_size, dtype)


class ResidualWrapper(Wrapper):
    """Adds the cell's inputs to its outputs, or joins them by `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None) -> None:
        super().__init__(cell)
        self._residual_fn = residual_fn or _add_inputs

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self.cell(inputs, state, scope=scope)
        return self._residual_fn(inputs, outputs), state


def _add_inputs(inputs: Any, outputs: Any) -> Any:
    def add(before: Any, after: Any) -> Any:
        before.shape.assert_is_compatible_with(after.shape)
        return before + after

    return nest.map_structure(add, inputs, outputs)


class DeviceWrapper(Wrapper):
    """Places the cell on `device`."""

    def __init__(self, cell: Any, device: Any) -> None:
        super().__init__(cell)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with tf.device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with tf.device(self._device):
            return self.cell(inputs, state, scope=scope)
