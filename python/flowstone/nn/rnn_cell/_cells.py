"""The plain, LSTM and GRU cells.

Checkpoints fix the names of their variables and the order of their gates. Subclasses in the wild
fix the names of their fields.
"""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import as_shape
from flowstone.layers._base import find_activation, find_initializer
from flowstone.layers._input_spec import InputSpec
from flowstone.nn.rnn_cell._base import LayerRNNCell, LSTMStateTuple

__all__ = ["BasicLSTMCell", "BasicRNNCell", "GRUCell", "LSTMCell"]


class _DenseCell(LayerRNNCell):
    """A cell that multiplies its input and its last output, side by side, by a matrix."""

    def __init__(
        self, num_units: int, activation: Any, reuse: Any, name: Any, dtype: Any, **kwargs: Any
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype, **kwargs)
        self.input_spec = InputSpec(ndim=2)
        self._num_units = num_units
        self._activation = find_activation(activation) or tf.tanh

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _add_affine(
        self,
        prefix: str,
        inputs_shape: Any,
        gates: int,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        partitioner: Any = None,
    ) -> tuple[Any, Any]:
        depth = as_shape(inputs_shape)[-1].value
        if depth is None:
            raise ValueError(f"A cell's inputs need a known last size, but have {inputs_shape}.")
        if self.dtype is not None and not tf.as_dtype(self.dtype).is_floating:
            raise ValueError(f"A cell needs floating-point inputs, not {self.dtype}.")
        rows, columns = depth + self.output_size, gates * self._num_units
        bias_initializer = bias_initializer or tf.zeros_initializer()
        return (
            self.add_weight(
                f"{prefix}kernel",
                [rows, columns],
                initializer=kernel_initializer,
                partitioner=partitioner,
            ),
            self.add_weight(f"{prefix}bias", [columns], initializer=bias_initializer),
        )


def _affine(inputs: Tensor, recurrent: Tensor, kernel: Any, bias: Any) -> Tensor:
    return tf.nn.bias_add(tf.matmul(tf.concat([inputs, recurrent], 1), kernel), bias)


class BasicRNNCell(_DenseCell):
    """output = next state = activation([inputs, state] @ kernel + bias)"""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", inputs_shape, 1)
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_DenseCell):
    """A gated recurrent unit (Cho et al., 2014). Its gates are ordered reset, update."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer = find_initializer(kernel_initializer)
        self._bias_initializer = find_initializer(bias_initializer)

    def build(self, inputs_shape: Any) -> None:
        kernel, bias = self._kernel_initializer, self._bias_initializer
        self._gate_kernel, self._gate_bias = self._add_affine(
            "gates/", inputs_shape, 2, kernel, bias or tf.constant_initializer(1.0)
        )
        self._candidate_kernel, self._candidate_bias = self._add_affine(
            "candidate/", inputs_shape, 1, kernel, bias
        )
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        gates = tf.sigmoid(_affine(inputs, state, self._gate_kernel, self._gate_bias))
        reset, update = tf.split(gates, 2, axis=1)
        candidate = self._activation(
            _affine(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        )
        output = update * state + (1 - update) * candidate
        return output, output


class _MemoryCell(_DenseCell):
    """An LSTM. Its gates are ordered input, candidate, forget, output."""

    _state_is_tuple: bool

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    def _joined(self, c: Tensor, h: Tensor) -> Any:
        return LSTMStateTuple(c, h) if self._state_is_tuple else tf.concat([c, h], 1)


class BasicLSTMCell(_MemoryCell):
    """A long short-term memory. `forget_bias` is added at each step, and is not in `bias`."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias = forget_bias
        self._state_is_tuple = state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", inputs_shape, 4)
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        columns = tf.constant(1)
        c, h = state if self._state_is_tuple else tf.split(state, 2, columns)
        gates = _affine(inputs, h, self._kernel, self._bias)
        write, candidate, forget, read = tf.split(gates, 4, columns)
        forget = tf.add(forget, tf.constant(self._forget_bias, forget.dtype))
        kept = tf.multiply(c, tf.sigmoid(forget))
        c = tf.add(kept, tf.multiply(tf.sigmoid(write), self._activation(candidate)))
        h = tf.multiply(self._activation(c), tf.sigmoid(read))
        return h, self._joined(c, h)


class LSTMCell(_MemoryCell):
    """An LSTM that may have peepholes, clipping and a projected output (Sak et al., 2014)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes = use_peepholes
        self._cell_clip = cell_clip
        self._initializer = find_initializer(initializer)
        self._num_proj = num_proj
        self._proj_clip = proj_clip
        self._unit_parts, self._proj_parts = (
            None if n is None else tf.fixed_size_partitioner(n)
            for n in (num_unit_shards, num_proj_shards)
        )
        self._forget_bias = forget_bias
        self._state_is_tuple = state_is_tuple

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, inputs_shape: Any) -> None:
        def weight(name: str, *columns: int, partitioner: Any = None) -> Any:
            shape = [self._num_units, *columns]
            return self.add_weight(name, shape, None, self._initializer, partitioner=partitioner)

        self._kernel, self._bias = self._add_affine(
            "", inputs_shape, 4, self._initializer, partitioner=self._unit_parts
        )
        if self._use_peepholes:
            self._w_f_diag = weight("w_f_diag")
            self._w_i_diag = weight("w_i_diag")
            self._w_o_diag = weight("w_o_diag")
        if self._num_proj:
            self._proj_kernel = weight(
                "projection/kernel", self._num_proj, partitioner=self._proj_parts
            )
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        def gate(value: Tensor, peephole: str, memory: Tensor) -> Tensor:
            if self._use_peepholes:
                value += getattr(self, peephole) * memory
            return tf.sigmoid(value)

        if self._state_is_tuple:
            c, h = state
        else:
            c = tf.slice(state, [0, 0], [-1, self._num_units])
            h = tf.slice(state, [0, self._num_units], [-1, self.output_size])
        gates = _affine(inputs, h, self._kernel, self._bias)
        write, candidate, forget, read = tf.split(gates, 4, axis=1)
        kept = gate(forget + self._forget_bias, "_w_f_diag", c) * c
        c = kept + gate(write, "_w_i_diag", c) * self._activation(candidate)
        c = _clipped(c, self._cell_clip)
        h = gate(read, "_w_o_diag", c) * self._activation(c)
        if self._num_proj:
            h = _clipped(tf.matmul(h, self._proj_kernel), self._proj_clip)
        return h, self._joined(c, h)


def _clipped(value: Tensor, limit: Any) -> Tensor:
    return value if limit is None else tf.clip_by_value(value, -limit, limit)
