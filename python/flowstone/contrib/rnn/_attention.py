"""A cell that attends to its own recent outputs (Cheng et al., 2016)."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone.contrib.rnn._parts import affine, attend, known_size
from flowstone.nn.rnn_cell._base import (
    RNNCell,
    check_cell,
)

__all__ = ["AttentionCellWrapper"]


class AttentionCellWrapper(RNNCell):
    """Its state is the cell's, what was last read, and a window of `attn_length` outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        check_cell("cell", cell)
        if attn_length < 1:
            raise ValueError(f"attn_length must be positive, but is {attn_length}.")
        if not state_is_tuple and nest.is_nested(cell.state_size):
            raise ValueError(f"A nested state, here {cell.state_size}, needs state_is_tuple=True.")
        self._cell = cell
        self._length = attn_length
        self._size = attn_size or cell.output_size
        self._key_size = attn_vec_size or self._size
        self._input_size = input_size
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = self._cell.state_size, self._size, self._size * self._length
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._size

    def call(self, inputs: Tensor, state: Any) -> Any:
        length, size = self._length, self._size
        if not self._state_is_tuple:
            own = self._cell.state_size
            spans = (0, own), (own, size), (own + size, size * length)
            state = [tf.slice(state, [0, start], [-1, width]) for start, width in spans]
        state, read, window = state
        window = tf.reshape(window, [-1, length, size])
        inputs = affine([inputs, read], self._input_size or known_size(inputs, 1, "inputs"))
        output, state = self._cell(inputs, state)
        query = tf.concat(nest.flatten(state), 1) if self._state_is_tuple else state
        with tf.variable_scope("attention"):
            kernel = tf.get_variable("attn_w", [1, 1, size, self._key_size], window.dtype)
            weights = tf.get_variable("attn_v", [self._key_size], window.dtype)
            values = tf.reshape(window, [-1, length, 1, size])
            keys = tf.nn.conv2d(values, kernel, [1, 1, 1, 1], "SAME")
            read = attend(query, keys, values, weights, length)
            window = tf.slice(window, [0, 1, 0], [-1, -1, -1])
        with tf.variable_scope("attn_output_projection"):
            output = affine([output, read], size)
        window = tf.reshape(tf.concat([window, tf.expand_dims(output, 1)], 1), [-1, length * size])
        state = state, read, window
        return output, state if self._state_is_tuple else tf.concat(state, 1)
