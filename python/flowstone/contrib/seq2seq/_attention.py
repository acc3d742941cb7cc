"""Attention mechanisms, which give each step of a memory its share for a query."""

from __future__ import annotations

import math
from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone.contrib.rnn._parts import known_size
from flowstone.nn.rnn_cell._base import (
    shaped_zeros,
)

__all__ = ["AttentionMechanism", "BahdanauAttention", "LuongAttention", "hardmax"]


class AttentionMechanism:
    """`(query, state) -> (alignments, next state)`."""


class MemoryAttention(AttentionMechanism):
    """Attention to a memory, [batch, time, depth], whose padding gets no share."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        lengths: Any,
        probability_fn: Any,
        mask_value: Any,
        dtype: Any,
        key_value_fn: Any,
        name: str,
    ) -> None:
        self.dtype = tf.as_dtype(dtype or tf.float32)
        self.query_layer: Any = None
        self.memory_layer = self._projection(num_units, "memory_layer")
        self._num_units = num_units
        self._lengths = lengths
        self._probability_fn = probability_fn or tf.nn.softmax
        self._mask_value = -math.inf if mask_value is None else mask_value
        with tf.name_scope(name, "BaseAttentionMechanismInit", [memory]):
            values = tf.convert_to_tensor(memory, name="memory")
            known_size(values, 2, "memory")
            if lengths is not None:
                lengths = tf.convert_to_tensor(lengths, name="memory_sequence_length")
                mask = tf.sequence_mask(lengths, tf.shape(values)[1], values.dtype)
                trailing = tf.ones(1, tf.int32)
                values *= tf.reshape(mask, tf.concat([tf.shape(mask), trailing], 0))
            keys = self.memory_layer(values)
            if key_value_fn is not None:
                keys, values = key_value_fn(keys, values)
            self.keys, self.values = keys, values
            self.batch_size = keys.shape[0].value or tf.shape(keys)[0]
            self.alignments_size = self.state_size = keys.shape[1].value or tf.shape(keys)[1]

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return shaped_zeros(batch_size, self.alignments_size, dtype, batch_size)

    def initial_state(self, batch_size: Any, dtype: Any) -> Tensor:
        return shaped_zeros(batch_size, self.state_size, dtype, batch_size)

    def _projection(self, units: int, name: str) -> Any:
        return tf.layers.Dense(units, use_bias=False, name=name, dtype=self.dtype)

    def _shares(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        if self._lengths is not None:
            message = "Each memory_sequence_length must be positive."
            with tf.control_dependencies([tf.assert_positive(self._lengths, message=message)]):
                mask = tf.sequence_mask(self._lengths, tf.shape(scores)[1])
                scores = tf.where(mask, scores, self._mask_value * tf.ones_like(scores))
        alignments = self._probability_fn(scores)
        return alignments, alignments


class LuongAttention(MemoryAttention):
    """Scores are dot products (Luong et al., 2015). `scale` adds a learned factor."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            num_units,
            memory,
            memory_sequence_length,
            probability_fn,
            score_mask_value,
            dtype,
            custom_key_value_fn,
            name,
        )
        self._scale = scale

    def __call__(self, query: Tensor, state: Any) -> tuple[Tensor, Tensor]:
        if not query.shape[-1].is_compatible_with(self.keys.shape[-1]):
            raise ValueError(
                f"The query has depth {query.shape[-1]}, but num_units is {self.keys.shape[-1]}."
            )
        with tf.variable_scope(None, "luong_attention", [query]):
            if self._scale:
                gain = tf.get_variable("attention_g", [], query.dtype, tf.ones_initializer())
            products = tf.matmul(tf.expand_dims(query, 1), self.keys, transpose_b=True)
            scores = tf.squeeze(products, [1])
            if self._scale:
                scores = gain * scores
        return self._shares(scores)


class BahdanauAttention(MemoryAttention):
    """Scores come from a hidden layer (Bahdanau et al., 2014), perhaps with normalized weights."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            num_units,
            memory,
            memory_sequence_length,
            probability_fn,
            score_mask_value,
            dtype,
            custom_key_value_fn,
            name,
        )
        self.query_layer = self._projection(num_units, "query_layer")
        self._normalize = normalize

    def __call__(self, query: Tensor, state: Any) -> tuple[Tensor, Tensor]:
        units, dtype = self._num_units, query.dtype
        with tf.variable_scope(None, "bahdanau_attention", [query]):
            query = self.query_layer(query)
            weights = tf.get_variable("attention_v", [units], dtype)
            if self._normalize:
                start = tf.constant_initializer(math.sqrt(1 / units))
                norm = tf.get_variable("attention_g", [], dtype, start)
                bias = tf.get_variable("attention_b", [units], dtype, tf.zeros_initializer())
            hidden = self.keys + tf.expand_dims(query, 1)
            if self._normalize:
                weights = norm * weights * tf.rsqrt(tf.reduce_sum(tf.square(weights)))
                hidden += bias
            scores = tf.reduce_sum(weights * tf.tanh(hidden), [2])
        return self._shares(scores)


def hardmax(logits: Any, name: str | None = None) -> Any:
    """One for the first of the largest along the last axis, and zero elsewhere."""
    with tf.name_scope(name, "Hardmax", [logits]):
        logits = tf.convert_to_tensor(logits, name="logits")
        depth = logits.shape[-1].value or tf.shape(logits)[-1]
        return tf.one_hot(tf.argmax(logits, -1), depth, dtype=logits.dtype)
