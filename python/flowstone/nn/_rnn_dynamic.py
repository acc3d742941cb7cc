"""Recurrent networks as loops, whose number of steps is decided in each run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone._variables.scope import variable_scope
from flowstone.nn import _rnn_steps as steps
from flowstone.nn.rnn_cell._base import batch_of_zeros, check_cell, declare_shape, static_shape

__all__ = ["bidirectional_dynamic_rnn", "dynamic_rnn", "raw_rnn"]

_PARALLEL_ITERATIONS = 32


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Returns the outputs and the last state.

    Inputs and outputs are [batch, time, ...], or [time, batch, ...] if `time_major`. Past its
    `sequence_length`, an example's outputs are zero and its state stays as it is.
    """
    check_cell("cell", cell)
    with steps.rnn_scope(scope):
        leaves = [tf.convert_to_tensor(leaf) for leaf in nest.flatten(inputs)]
        if not time_major:
            leaves = [swap_batch_and_time(leaf) for leaf in leaves]
        lengths = None
        if sequence_length is not None:
            lengths = tf.cast(sequence_length, tf.int32)
            steps.check_lengths(lengths)
            lengths = tf.identity(lengths, name="sequence_length")
        batch_size = _batch_size(leaves)
        state = steps.first_state(cell, initial_state, batch_size, dtype)
        if lengths is not None:
            lengths = _one_for_each_example(lengths, batch_size)
        outputs, state = _loop_over_time(
            cell,
            nest.pack_sequence_as(inputs, leaves),
            lengths,
            state,
            steps.output_dtype(dtype, state),
            parallel_iterations=parallel_iterations or _PARALLEL_ITERATIONS,
            swap_memory=swap_memory,
        )
        return outputs if time_major else nest.map_structure(swap_batch_and_time, outputs), state


def swap_batch_and_time(x: Tensor) -> Tensor:
    if x.shape.ndims is not None and x.shape.ndims < 2:
        return x
    swapped = tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0))
    swapped.set_shape(TensorShape([x.shape[1], x.shape[0]]).concatenate(x.shape[2:]))
    return swapped


def _batch_size(leaves: list[Tensor]) -> Any:
    known = steps.common_size(leaves, 1, "batch size")
    return tf.shape(leaves[0])[1] if known is None else known


def _one_for_each_example(lengths: Tensor, batch_size: Any) -> Tensor:
    found, wanted = tf.shape(lengths), tf.stack([batch_size])
    message = ["sequence_length must have shape ", wanted, ", but has ", found]
    with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.equal(found, wanted)), message)]):
        return tf.identity(lengths, name="CheckSeqLen")


def _loop_over_time(
    cell: Any, inputs: Any, lengths: Tensor | None, state: Any, dtype: Any, **loop_options: Any
) -> tuple[Any, Any]:
    leaves, output_sizes = nest.flatten(inputs), nest.flatten(cell.output_size)
    for leaf in leaves:
        leaf.shape.with_rank_at_least(3)
        steps.check_features(leaf, 2)
    known_steps = steps.common_size(leaves, 0, "number of steps")
    known_batch_size = steps.common_size(leaves, 1, "batch size")
    step_count = longest = tf.shape(leaves[0])[0]
    batch_size = _batch_size(leaves)
    zeros = [batch_of_zeros(batch_size, size, dtype) for size in output_sizes]
    if lengths is not None:
        tf.reduce_min(lengths)  # TensorFlow leaves it unused, and random ops' seeds count nodes.
        longest = tf.reduce_max(lengths)
    start = tf.constant(0, name="time")
    with name_scope("dynamic_rnn") as prefix:
        pass

    def array(name: str, element_dtype: Any, shape: TensorShape) -> Any:
        return tf.TensorArray(
            element_dtype, step_count, element_shape=shape, tensor_array_name=prefix + name
        )

    batch = TensorShape([known_batch_size])
    sinks = [
        array(f"output_{index}", dtype, batch.concatenate(static_shape(size)))
        for index, size in enumerate(output_sizes)
    ]
    sources = [array(f"input_{i}", leaf.dtype, leaf.shape[1:]) for i, leaf in enumerate(leaves)]
    sources = [source.unstack(leaf) for source, leaf in zip(sources, leaves, strict=True)]

    def step(time: Tensor, sinks: list[Any], state: Any) -> tuple[Any, ...]:
        step_inputs = nest.pack_sequence_as(inputs, [source.read(time) for source in sources])
        if lengths is None:
            output, state = cell(step_inputs, state)
        else:
            finished = time >= lengths
            idle = zeros + nest.flatten(state)
            new = steps.flat_results(cell, state, cell(step_inputs, state))
            new = steps.unless_finished(finished, idle, new)
            steps.keep_shapes(idle, new)
            output, state = steps.nested_results(cell, state, new)
        sinks = _write(sinks, time, nest.flatten(output))
        return time + 1, sinks, state

    # One step always runs, so that the outputs that are never written know their shape.
    end = tf.minimum(step_count, tf.maximum(1, longest))
    _, sinks, state = tf.while_loop(
        lambda time, *_: time < end,
        step,
        (start, sinks, state),
        maximum_iterations=step_count,
        **loop_options,
    )
    outputs = [sink.stack() for sink in sinks]
    for output, size in zip(outputs, output_sizes, strict=True):
        declare_shape(output, [known_steps, known_batch_size], size)
    return nest.pack_sequence_as(cell.output_size, outputs), state


def _write(arrays: list[Any], time: Tensor, values: list[Tensor]) -> list[Any]:
    if len(arrays) != len(values):
        raise ValueError(f"A step must have {len(arrays)} outputs, but has {len(values)}.")
    return [array.write(time, value) for array, value in zip(arrays, values, strict=True)]


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """Returns the outputs of both directions, and the last states of both."""
    check_cell("cell_fw", cell_fw)
    check_cell("cell_bw", cell_bw)
    time_axis, batch_axis = (0, 1) if time_major else (1, 0)

    def reverse(x: Tensor) -> Tensor:
        if sequence_length is None:
            return tf.reverse(x, [time_axis])
        return tf.reverse_sequence(x, sequence_length, time_axis, batch_axis)

    options = (dtype, parallel_iterations, swap_memory, time_major)
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as opened:
            forward, state_fw = dynamic_rnn(
                cell_fw, inputs, sequence_length, initial_state_fw, *options, opened
            )
        with variable_scope("bw") as opened:
            inputs = nest.map_structure(reverse, inputs)
            backward, state_bw = dynamic_rnn(
                cell_bw, inputs, sequence_length, initial_state_bw, *options, opened
            )
    return (forward, nest.map_structure(reverse, backward)), (state_fw, state_bw)


def raw_rnn(
    cell: Any,
    loop_fn: Callable[[Any, Any, Any, Any], Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Runs a cell on inputs that `loop_fn` chooses, until it says that every example has finished.

    `loop_fn(time, cell_output, cell_state, loop_state)` returns `(finished, next_input, next_state,
    emitted, loop_state)`. It is first called with three Nones; what it emits then only shows the
    shapes, without the batch, of what it will emit, and None stands for the cell's output.
    Returns TensorArrays of what was emitted, the last state and the last `loop_state`.
    """
    check_cell("cell", cell)
    if not callable(loop_fn):
        raise TypeError(f"loop_fn must be callable, not {loop_fn!r}.")
    with steps.rnn_scope(scope):
        start = tf.constant(0)
        finished, inputs, state, sample, own_state = loop_fn(start, None, None, None)
        carried = tf.constant(0) if own_state is None else own_state
        leaves = nest.flatten(inputs)
        known_batch_size = steps.common_size(leaves, 0, "batch size")
        batch_size = tf.shape(leaves[0])[0] if known_batch_size is None else known_batch_size
        nest.assert_same_structure(state, cell.state_size)
        state = nest.map_structure(tf.convert_to_tensor, state)
        if sample is None:
            sample = cell.output_size
            kinds = [(size, nest.flatten(state)[0].dtype) for size in nest.flatten(sample)]
        else:
            kinds = [
                (x.shape if x.shape.is_fully_defined() else tf.shape(x), x.dtype)
                for x in nest.flatten(sample)
            ]
        sinks = [
            tf.TensorArray(
                dtype,
                0,
                dynamic_size=True,
                element_shape=TensorShape([known_batch_size]).concatenate(static_shape(size)),
                name=f"rnn_output_{index}",
            )
            for index, (size, dtype) in enumerate(kinds)
        ]
        zeros = [batch_of_zeros(batch_size, size, dtype) for size, dtype in kinds]

        def step(
            time: Tensor, finished: Tensor, inputs: Any, sinks: list[Any], state: Any, carried: Any
        ) -> tuple[Any, ...]:
            output, cell_state = cell(inputs, state)
            next_time = time + 1
            finishing, inputs, next_state, emitted, next_carried = loop_fn(
                next_time, output, cell_state, None if own_state is None else carried
            )
            nest.assert_same_structure(state, next_state)
            emitted = steps.unless_finished(finished, zeros, nest.flatten(emitted))
            kept = steps.unless_finished(finished, nest.flatten(state), nest.flatten(next_state))
            sinks = _write(sinks, time, emitted)
            finished = tf.logical_or(finished, finishing)
            carried = carried if next_carried is None else next_carried
            return next_time, finished, inputs, sinks, nest.pack_sequence_as(state, kept), carried

        *_, sinks, state, carried = tf.while_loop(
            lambda _time, finished, *_: tf.logical_not(tf.reduce_all(finished)),
            step,
            (start, finished, inputs, sinks, state, carried),
            parallel_iterations=parallel_iterations or _PARALLEL_ITERATIONS,
            swap_memory=swap_memory,
        )
        return nest.pack_sequence_as(sample, sinks), state, None if own_state is None else carried
