"""Decoders, and the loop that runs one until every sequence has ended."""

from __future__ import annotations

import contextlib
from collections import namedtuple
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.layers._base import Layer
from flowstone.nn._rnn_dynamic import swap_batch_and_time
from flowstone.nn._rnn_steps import unless_finished
from flowstone.nn.rnn_cell._base import (
    check_cell,
    shaped_zeros,
)

__all__ = ["BasicDecoder", "BasicDecoderOutput", "Decoder", "dynamic_decode"]

BasicDecoderOutput = namedtuple("BasicDecoderOutput", ["rnn_output", "sample_id"])


class Decoder:
    """What `dynamic_decode` runs.

    A subclass gives `batch_size`, `output_size` and `output_dtype`, and the methods
    `initialize() -> (finished, inputs, state)` and
    `step(time, inputs, state) -> (outputs, state, inputs, finished)`.
    """

    @property
    def tracks_own_finished(self) -> bool:
        """Otherwise a sequence that has finished once stays so."""
        return False

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        """Turns the outputs, [time, batch, ...], and the last state into the results."""
        return outputs, final_state


def check_decoder_parts(cell: Any, output_layer: Any) -> None:
    check_cell("cell", cell)
    if output_layer is not None and not isinstance(output_layer, Layer):
        raise TypeError(f"output_layer must be a Layer, not {output_layer!r}.")


class BasicDecoder(Decoder):
    """Runs a cell, then `output_layer`, and lets `helper` choose the next input."""

    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        check_decoder_parts(cell, output_layer)
        if not isinstance(helper, tf.contrib.seq2seq.Helper):
            raise TypeError(f"helper must be a Helper, not {helper!r}.")
        self._cell = cell
        self._helper = helper
        self._initial_state = initial_state
        self._output_layer = output_layer

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        dtypes = nest.map_structure(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=ids
            )
        return BasicDecoderOutput(outputs, ids), state, inputs, finished

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        shapes = nest.map_structure(
            lambda size: TensorShape([None]).concatenate(size), self._cell.output_size
        )
        return nest.map_structure(
            lambda shape: shape[1:], self._output_layer.compute_output_shape(shapes)
        )


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Returns the outputs, the last state and the length of each sequence.

    With `impute_finished`, a sequence that has ended has outputs of zero and keeps its state.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a Decoder, not {decoder!r}.")
    with tf.variable_scope(scope, "decoder") as opened:
        if opened.caching_device is None:
            opened.set_caching_device(lambda op: op.device)
        if maximum_iterations is not None:
            maximum_iterations = tf.convert_to_tensor(
                maximum_iterations, tf.int32, "maximum_iterations"
            )
            if maximum_iterations.shape.ndims not in (None, 0):
                raise ValueError(f"maximum_iterations must be a scalar: {maximum_iterations!r}.")
        outputs, state, lengths = _loop(
            decoder,
            impute_finished,
            maximum_iterations,
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
        )
        # A decoder may say in this way that it has nothing to finalize.
        with contextlib.suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = nest.map_structure(swap_batch_and_time, outputs)
    return outputs, state, lengths


def _loop(decoder: Any, impute: bool, limit: Tensor | None, **options: Any) -> tuple[Any, Any, Any]:
    finished, inputs, state = decoder.initialize()
    batch_size = decoder.batch_size
    kinds = list(
        zip(nest.flatten(decoder.output_size), nest.flatten(decoder.output_dtype), strict=True)
    )
    zeros = [shaped_zeros(batch_size, size, dtype, batch_size) for size, dtype in kinds]
    if limit is not None:
        finished = tf.logical_or(finished, limit <= 0)
    lengths, start = tf.zeros_like(finished, tf.int32), tf.constant(0)
    sinks = [
        tf.TensorArray(zero.dtype, 0, dynamic_size=True, element_shape=zero.shape) for zero in zeros
    ]

    def step(
        time: Tensor, sinks: list[Any], state: Any, inputs: Any, finished: Tensor, lengths: Tensor
    ) -> tuple[Any, ...]:
        outputs, next_state, inputs, finishing = decoder.step(time, inputs, state)
        nest.assert_same_structure(state, next_state)
        nest.assert_same_structure(decoder.output_size, outputs)
        if not decoder.tracks_own_finished:
            finishing = tf.logical_or(finishing, finished)
        lengths = tf.where(tf.logical_not(finished), tf.fill(tf.shape(lengths), time + 1), lengths)
        outputs = nest.flatten(outputs)
        if impute:
            outputs = unless_finished(finished, zeros, outputs)
            kept = unless_finished(finished, nest.flatten(state), nest.flatten(next_state))
            next_state = nest.pack_sequence_as(state, kept)
        sinks = [sink.write(time, output) for sink, output in zip(sinks, outputs, strict=True)]
        return time + 1, sinks, next_state, inputs, finishing, lengths

    _, sinks, state, _, _, lengths = tf.while_loop(
        lambda *variables: tf.logical_not(tf.reduce_all(variables[-2])),
        step,
        (start, sinks, state, inputs, finished, lengths),
        maximum_iterations=limit,
        **options,
    )
    return nest.pack_sequence_as(decoder.output_size, [s.stack() for s in sinks]), state, lengths
