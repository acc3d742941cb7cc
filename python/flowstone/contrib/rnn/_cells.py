"""Cells with equations of their own. Checkpoints fix their names and the order of their gates."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import as_shape
from flowstone.contrib.rnn._parts import known_size
from flowstone.nn.rnn_cell._base import (
    LayerRNNCell,
    LSTMStateTuple,
    RNNCell,
)

__all__ = ["LayerNormBasicLSTMCell", "NASCell"]

_VARIANCE_FLOOR = 1e-12


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM with layer normalization (Ba et al., 2016) and dropout of the candidate."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._activation = activation
        self._layer_norm = layer_norm
        self._norm_gain = norm_gain
        self._norm_shift = norm_shift
        self._keep_prob = dropout_keep_prob
        self._seed = dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> Any:
        return self._num_units

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = state
        joined, columns = tf.concat([inputs, h], 1), 4 * self._num_units
        rows = known_size(joined, 1, "A cell's input")
        gates = tf.matmul(joined, tf.get_variable("kernel", [rows, columns], joined.dtype))
        if not self._layer_norm:
            gates = tf.nn.bias_add(gates, tf.get_variable("bias", [columns], joined.dtype))
        names = "input", "transform", "forget", "output"
        write, candidate, forget, read = map(self._normalized, tf.split(gates, 4, 1), names)
        candidate = self._activation(candidate)
        if not isinstance(self._keep_prob, float) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, self._keep_prob, seed=self._seed)
        c = c * tf.sigmoid(forget + self._forget_bias) + tf.sigmoid(write) * candidate
        c = self._normalized(c, "state")
        h = self._activation(c) * tf.sigmoid(read)
        return h, LSTMStateTuple(c, h)

    def _normalized(self, x: Tensor, name: str) -> Any:
        if not self._layer_norm:
            return x
        with tf.variable_scope(name):
            gain, shift = (
                tf.get_variable(role, [self._num_units], x.dtype, tf.constant_initializer(value))
                for role, value in [("gamma", self._norm_gain), ("beta", self._norm_shift)]
            )
        with tf.name_scope(name):
            mean, variance = tf.nn.moments(x, [1], keep_dims=True)
            return tf.nn.batch_normalization(x, mean, variance, shift, gain, _VARIANCE_FLOOR)


class NASCell(LayerRNNCell):
    """The cell that Zoph and Le (2017) found by architecture search."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        self._num_units = num_units
        self._num_proj = num_proj
        self._use_bias = use_bias

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, inputs_shape: Any) -> None:
        depth, columns = as_shape(inputs_shape).with_rank(2)[1].value, 8 * self._num_units
        if depth is None:
            raise ValueError(f"A cell's inputs need a known last size, but have {inputs_shape}.")
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, columns])
        self.kernel = self.add_weight("kernel", [depth, columns])
        if self._use_bias:
            self.bias = self.add_weight("bias", [columns], initializer=tf.zeros_initializer())
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            self.projection_weights = self.add_weight("projection_weights", shape)
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        relu, sigmoid, tanh = tf.nn.relu, tf.sigmoid, tf.tanh
        c, h = state
        old, new = tf.matmul(h, self.recurrent_kernel), tf.matmul(inputs, self.kernel)
        if self._use_bias:
            old = tf.nn.bias_add(old, self.bias)
        old, new = tf.split(old, 8, 1), tf.split(new, 8, 1)
        # The cell is a binary tree over eight leaves, and the memory joins its first pair.
        leaves = [
            squash(new[i] * old[i] if i == 3 else new[i] + old[i])
            for i, squash in enumerate([sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid])
        ]
        first, second = tanh(leaves[0] * leaves[1]), tanh(leaves[2] + leaves[3])
        third, fourth = tanh(leaves[4] * leaves[5]), sigmoid(leaves[6] + leaves[7])
        c = tanh(first + c) * second
        h = tanh(c * tanh(third + fourth))
        if self._num_proj:
            h = tf.matmul(h, self.projection_weights)
        return h, LSTMStateTuple(c, h)
