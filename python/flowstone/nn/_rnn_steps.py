"""What the ways of running a cell over time share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import Dimension
from flowstone._variables.scope import VariableScope, variable_scope


@contextlib.contextmanager
def rnn_scope(scope: Any) -> Iterator[VariableScope]:
    """Its variables are read once for all steps."""
    with variable_scope(scope or "rnn") as opened:
        if opened.caching_device is None:
            opened.set_caching_device(lambda op: op.device)
        yield opened


def common_size(tensors: Sequence[Tensor], axis: int, what: str) -> int | None:
    """The size along `axis`, if any of the tensors knows it."""
    size = Dimension(None)
    for tensor in tensors:
        if tensor.shape.ndims is not None and tensor.shape.ndims <= axis:
            raise ValueError(f"The input {tensor!r} has no axis for the {what}.")
        if not size.is_compatible_with(tensor.shape[axis]):
            raise ValueError(f"The inputs differ in {what}: {size} and {tensor.shape[axis]}.")
        size = size.merge_with(tensor.shape[axis])
    return size.value


def check_features(inputs: Tensor, first_axis: int) -> None:
    if not inputs.shape[first_axis:].is_fully_defined():
        raise ValueError(f"The features of the input {inputs!r} must have known sizes.")


def first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if not dtype:
        raise ValueError("An RNN without an initial_state needs a dtype.")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def output_dtype(dtype: Any, state: Any) -> Any:
    if dtype is not None:
        return dtype
    found = {tf.as_dtype(part.dtype).base_dtype for part in nest.flatten(state)}
    if len(found) != 1:
        raise ValueError(f"The RNN needs a dtype, because its state has {len(found)} of them.")
    return found.pop()


def check_lengths(lengths: Tensor) -> None:
    if lengths.shape.ndims not in (None, 1):
        raise ValueError(f"sequence_length must be a vector, but has shape {lengths.shape}.")


def unless_finished(finished: Tensor, old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    """The rows of `new`, but those of `old` for sequences that have ended."""

    def choose(before: Any, after: Any) -> Any:
        if isinstance(before, tf.TensorArray) or before.shape.ndims == 0:
            return after  # It has no rows.
        with tf.colocate_with(after):
            return tf.where(finished, before, after)

    return [choose(before, after) for before, after in zip(old, new, strict=True)]


def flat_results(cell: Any, state: Any, results: Any) -> list[Any]:
    """The leaves of a step's output and then of its state, whose nesting must not change."""
    output, next_state = results
    nest.assert_same_structure(cell.output_size, output, check_types=False)
    nest.assert_same_structure(state, next_state, check_types=False)
    return nest.flatten(output) + nest.flatten(next_state)


def nested_results(cell: Any, state: Any, leaves: Sequence[Any]) -> tuple[Any, Any]:
    count = len(nest.flatten(cell.output_size))
    output = nest.pack_sequence_as(cell.output_size, leaves[:count])
    return output, nest.pack_sequence_as(state, leaves[count:])


def keep_shapes(old: Sequence[Any], new: Sequence[Any]) -> None:
    for before, after in zip(old, new, strict=True):
        if isinstance(after, Tensor):
            after.set_shape(before.shape)
