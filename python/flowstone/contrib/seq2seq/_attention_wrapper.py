"""A cell that reads a memory after each step, and takes what it read into the next."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.contrib.seq2seq._attention import AttentionMechanism
from flowstone.nn.rnn_cell._base import (
    RNNCell,
    check_cell,
    shaped_zeros,
    zero_state_scope,
)

__all__ = ["AttentionWrapper", "AttentionWrapperState"]

_Fields = namedtuple(
    "_Fields", "cell_state attention time alignments alignment_history attention_state"
)


class AttentionWrapperState(_Fields):
    """With a list of mechanisms, the last three fields have an entry for each."""

    __slots__ = ()

    def clone(self, **fields: Any) -> Any:
        """A copy with other values, of the same shapes, for some fields."""
        return nest.map_structure(_shaped_as, self, self._replace(**fields))


def _shaped_as(old: Any, new: Any) -> Any:
    if not (isinstance(old, Tensor) and isinstance(new, Tensor)):
        return new
    old.shape.assert_is_compatible_with(new.shape)
    if old.shape.is_fully_defined() and new.shape.is_fully_defined():
        return new
    # The check has as many nodes as TensorFlow's, because the seeds of random ops count nodes.
    with tf.name_scope("same_shape"):
        wanted, found = tf.shape(old), tf.shape(new)
        same_rank = tf.equal(tf.size(wanted), tf.rank(new))
        same_sizes = ~tf.reduce_any(tf.not_equal(wanted, found))
        message = ["A state's field must keep its shape", wanted, "but has", found]
        with tf.control_dependencies([tf.Assert(same_rank & same_sizes, message)]):
            checked = tf.identity(new)
    checked.set_shape(old.shape)
    return checked


def _read(mechanism: Any, query: Tensor, state: Any, layer: Any) -> tuple[Any, Any, Any]:
    alignments, state = mechanism(query, state=state)
    context = tf.squeeze(tf.matmul(tf.expand_dims(alignments, 1), mechanism.values), [1])
    return context if layer is None else layer(tf.concat([query, context], 1)), alignments, state


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class AttentionWrapper(RNNCell):
    """The cell's output is the query. The attention is the weighted sum of the memory or, with an
    attention layer, that layer's output for the query and the sum together.
    """

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
    ) -> None:
        super().__init__(name=name)
        check_cell("cell", cell)
        mechanisms = _listed(attention_mechanism)
        if not all(isinstance(mechanism, AttentionMechanism) for mechanism in mechanisms):
            raise TypeError(f"Expected AttentionMechanisms, but got {attention_mechanism!r}.")
        if attention_layer_size is not None:
            if attention_layer is not None:
                raise ValueError("Give only one of attention_layer_size and attention_layer.")
            dtype = mechanisms[0].dtype
            attention_layer = [
                tf.layers.Dense(size, use_bias=False, name="attention_layer", dtype=dtype)
                for size in _listed(attention_layer_size)
            ]
        layers = [None] * len(mechanisms) if attention_layer is None else _listed(attention_layer)
        if len(layers) != len(mechanisms):
            raise ValueError(f"There are {len(mechanisms)} mechanisms, but {len(layers)} layers.")
        self._cell = cell
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms
        self._attention_layers = layers
        self._attention_layer_size = sum(map(self._attention_size, mechanisms, layers))
        self._alignment_history = alignment_history
        self._cell_input_fn = cell_input_fn or (lambda *parts: tf.concat(parts, -1))
        self._output_attention = output_attention
        self._initial_cell_state = initial_cell_state
        self._attention_fn = attention_fn or _read

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> Any:
        return AttentionWrapperState(
            cell_state=self._cell.state_size,
            attention=self._attention_layer_size,
            time=TensorShape([]),
            alignments=self._each(lambda m: m.alignments_size),
            alignment_history=self._each(
                lambda m: m.alignments_size if self._alignment_history else ()
            ),
            attention_state=self._each(lambda m: m.state_size),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        def history(alignments: Tensor) -> Any:
            if not self._alignment_history:
                return ()
            return tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=alignments.shape)

        with zero_state_scope(self, batch_size):
            state = self._initial_cell_state
            if state is None:
                state = self._cell.zero_state(batch_size, dtype)
            state = self._checked(state, batch_size, "checked_cell_state")
            alignments = self._each(lambda m: m.initial_alignments(batch_size, dtype))
            return AttentionWrapperState(
                cell_state=state,
                time=tf.zeros([], tf.int32),
                attention=shaped_zeros(batch_size, self._attention_layer_size, dtype, batch_size),
                alignments=alignments,
                attention_state=self._each(lambda m: m.initial_state(batch_size, dtype)),
                alignment_history=nest.map_structure(history, alignments),
            )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"The state must be an AttentionWrapperState, not {state!r}.")
        query, cell_state = self._cell(
            self._cell_input_fn(inputs, state.attention), state.cell_state
        )
        query = self._checked(
            query, query.shape[0].value or tf.shape(query)[0], "checked_cell_output"
        )
        states, histories = state.attention_state, state.alignment_history
        if not self._is_multi:
            states, histories = [states], [histories]
        results = []
        for mechanism, layer, own, history in zip(
            self._attention_mechanisms, self._attention_layers, states, histories, strict=True
        ):
            attention, alignments, own = self._attention_fn(mechanism, query, own, layer)
            if self._alignment_history:
                history = history.write(state.time, alignments)
            results.append((attention, alignments, history, own))
        attentions, *fields = zip(*results, strict=True)
        attention = tf.concat(attentions, 1)
        state = AttentionWrapperState(
            cell_state, attention, state.time + 1, *map(self._item_or_tuple, fields)
        )
        return attention if self._output_attention else query, state

    def _attention_size(self, mechanism: Any, layer: Any) -> Any:
        depth = mechanism.values.shape[-1].value
        if layer is None:
            return depth
        return layer.compute_output_shape([None, self._cell.output_size + depth])[-1].value

    def _item_or_tuple(self, items: Any) -> Any:
        return tuple(items) if self._is_multi else next(iter(items))

    def _each(self, function: Callable[[Any], Any]) -> Any:
        return self._item_or_tuple(map(function, self._attention_mechanisms))

    def _checked(self, tensors: Any, batch_size: Any, name: str) -> Any:
        message = "The memory's batch size is not the cell's. For beam search, use tile_batch."
        checks = [
            tf.assert_equal(batch_size, mechanism.batch_size, message=message)
            for mechanism in self._attention_mechanisms
        ]
        with tf.control_dependencies(checks):
            return nest.map_structure(lambda tensor: tf.identity(tensor, name), tensors)
