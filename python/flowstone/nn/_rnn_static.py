"""Recurrent networks unrolled in the graph, over a list with one input for each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone._variables.scope import variable_scope
from flowstone.nn import _rnn_steps as steps
from flowstone.nn.rnn_cell._base import check_cell, shaped_zeros

__all__ = ["static_bidirectional_rnn", "static_rnn"]


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Returns each step's output and the last state.

    Past its `sequence_length`, an example's outputs are zero and its state stays as it is.
    """
    check_cell("cell", cell)
    _check_steps(inputs)
    with steps.rnn_scope(scope) as opened:
        first = nest.flatten(inputs[0])
        known_batch_size = steps.common_size(first, 0, "batch size")
        for part in first:
            steps.check_features(part, 1)
        batch_size = known_batch_size or tf.shape(first[0])[0]
        state = steps.first_state(cell, initial_state, batch_size, dtype)
        step = cell
        if sequence_length is not None:
            lengths = tf.convert_to_tensor(sequence_length, name="sequence_length")
            steps.check_lengths(lengths)
            dtype = steps.output_dtype(dtype, state)
            zeros = [
                shaped_zeros(batch_size, size, dtype, [known_batch_size])
                for size in nest.flatten(cell.output_size)
            ]
            step = _RaggedSteps(cell, tf.cast(lengths, tf.int32), zeros)
        outputs = []
        for step_inputs in inputs:
            output, state = step(step_inputs, state)
            outputs.append(output)
            if len(inputs) > 1:
                opened.reuse_variables()
    return outputs, state


class _RaggedSteps:
    """Successive steps of a cell, which is skipped once every sequence has ended."""

    def __init__(self, cell: Any, lengths: Tensor, zeros: list[Tensor]) -> None:
        self._cell = cell
        self._lengths = lengths
        self._zeros = zeros
        self._shortest = tf.reduce_min(lengths)
        self._longest = tf.reduce_max(lengths)
        self._time = 0

    def __call__(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        idle = self._zeros + nest.flatten(state)
        finished = self._lengths <= self._time

        def run_cell() -> Any:
            new = steps.flat_results(self._cell, state, self._cell(inputs, state))
            return tf.cond(
                self._shortest > self._time,
                lambda: new,
                lambda: steps.unless_finished(finished, idle, new),
            )

        leaves = nest.flatten(tf.cond(self._longest <= self._time, lambda: idle, run_cell))
        steps.keep_shapes(idle, leaves)
        self._time += 1
        return steps.nested_results(self._cell, state, leaves)


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """Returns each step's two outputs side by side, and the last state of each direction."""
    check_cell("cell_fw", cell_fw)
    check_cell("cell_bw", cell_bw)
    _check_steps(inputs)
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as opened:
            forward, state_fw = static_rnn(
                cell_fw, inputs, initial_state_fw, dtype, sequence_length, opened
            )
        with variable_scope("bw") as opened:
            inputs = _reversed(inputs, sequence_length)
            backward, state_bw = static_rnn(
                cell_bw, inputs, initial_state_bw, dtype, sequence_length, opened
            )
    backward = _reversed(backward, sequence_length)
    outputs = nest.map_structure(lambda *pair: tf.concat(pair, 1), forward, backward)
    return outputs, state_fw, state_bw


def _check_steps(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError(f"inputs must be a list with an entry for each step, not {inputs!r}.")
    if not inputs:
        raise ValueError("inputs must have at least one step.")


def _reversed(sequence: Sequence[Any], lengths: Any) -> list[Any]:
    """Each example's steps in reverse, up to its length."""
    if lengths is None:
        return list(reversed(sequence))
    parts = []
    for part in zip(*map(nest.flatten, sequence), strict=True):
        parts.append(tf.unstack(tf.reverse_sequence(tf.stack(part), lengths, 0, 1)))
    return [nest.pack_sequence_as(sequence[0], leaves) for leaves in zip(*parts, strict=True)]
