"""Layers of bidirectional networks, each of which reads both directions of the one below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf

__all__ = ["stack_bidirectional_dynamic_rnn", "stack_bidirectional_rnn"]


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Returns the top layer's outputs, and each layer's last state in each direction."""

    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> Any:
        return tf.nn.static_bidirectional_rnn(
            forward, backward, inputs, *states, dtype, sequence_length, tf.get_variable_scope()
        )

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    """Like `stack_bidirectional_rnn`, with one tensor for all steps."""

    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> Any:
        outputs, last = tf.nn.bidirectional_dynamic_rnn(
            forward,
            backward,
            inputs,
            sequence_length,
            *states,
            dtype,
            parallel_iterations,
            swap_memory,
            time_major,
        )
        return tf.concat(outputs, 2), *last

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Callable[..., Any],
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    states_fw: Any,
    states_bw: Any,
    scope: Any,
) -> tuple[Any, Any, Any]:
    if not isinstance(cells_fw, list | tuple) or not cells_fw:
        raise ValueError(f"cells_fw must be a list of at least one cell, not {cells_fw!r}.")
    absent = [None] * len(cells_fw)
    lists = [cells_fw, cells_bw, *(absent if s is None else s for s in (states_fw, states_bw))]
    if any(not isinstance(given, list | tuple) or len(given) != len(absent) for given in lists):
        raise ValueError(f"The cells and initial states must be lists of {len(absent)} each.")
    last_fw, last_bw = [], []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (forward, backward, *states) in enumerate(zip(*lists, strict=True)):
            with tf.variable_scope(f"cell_{index}"):
                inputs, state_fw, state_bw = layer(forward, backward, inputs, *states)
            last_fw.append(state_fw)
            last_bw.append(state_bw)
    return inputs, tuple(last_fw), tuple(last_bw)
