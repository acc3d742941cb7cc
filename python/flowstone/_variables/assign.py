"""Functions that write to a variable, or to a tensor that refers to one."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.tensor import Tensor
from flowstone._variables.variable import Variable

__all__ = [
    "assign",
    "assign_add",
    "assign_sub",
    "batch_scatter_update",
    "count_up_to",
    "scatter_add",
    "scatter_div",
    "scatter_max",
    "scatter_min",
    "scatter_mul",
    "scatter_nd_add",
    "scatter_nd_sub",
    "scatter_nd_update",
    "scatter_sub",
    "scatter_update",
]

Ref = Variable | Tensor


def _write(op_type: str, ref: Ref, *inputs: TensorLike, **attrs: Any) -> Tensor:
    if isinstance(ref, Variable):
        if ref._is_resource and op_type in ("AssignAdd", "AssignSub"):
            del attrs["name"]  # TensorFlow's nodes keep their default names here.
        return ref._write(op_type, *inputs, **attrs)
    if not isinstance(ref, Tensor) or ref.dtype == ref.dtype.base_dtype:
        # The type is TensorFlow's, which looks for a method on `ref`.
        raise AttributeError(f"{op_type} needs a variable to write to, not {ref!r}.")
    result: Tensor = getattr(raw, op_type)(ref, *inputs, **attrs)
    return result


def assign(
    ref: Ref,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Replaces the variable's value. With validate_shape=False its shape may change too."""
    return _write(
        "Assign", ref, value, validate_shape=validate_shape, use_locking=use_locking, name=name
    )


def assign_add(
    ref: Ref, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return _write("AssignAdd", ref, value, use_locking=use_locking, name=name)


def assign_sub(
    ref: Ref, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return _write("AssignSub", ref, value, use_locking=use_locking, name=name)


def count_up_to(ref: Ref, limit: int, name: str | None = None) -> Tensor:
    """Adds 1 and gives the value before. At `limit` it raises OutOfRangeError instead."""
    return _write("CountUpTo", ref, limit=limit, name=name)


def scatter_update(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = True,
    name: str | None = None,
) -> Tensor:
    """ref[indices[i]] = updates[i], in the order of i."""
    return _write("ScatterUpdate", ref, indices, updates, use_locking=use_locking, name=name)


def batch_scatter_update(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = True,
    name: str | None = None,
) -> Tensor:
    """scatter_update for each entry of a batch, whose axes are all but the last of `indices`."""
    with tf.name_scope(name):
        indices = tf.convert_to_tensor(indices, name="indices")
        sizes, rank = tf.shape(indices), indices.shape.ndims
        if not rank:
            raise ValueError(f"The indices need a known rank above 0, not shape {indices.shape}.")
        last = tf.expand_dims(indices, -1)
        coordinates = []
        for axis in range(rank - 1):
            size = sizes[axis]
            line = tf.cast(raw.Range(0, size, 1), indices.dtype)
            line = tf.reshape(line, [size if i == axis else 1 for i in range(rank + 1)])
            coordinates.append(line * tf.ones_like(last))
        return scatter_nd_update(ref, tf.concat([*coordinates, last], -1), updates, use_locking)


def scatter_add(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterAdd", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_sub(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterSub", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_mul(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterMul", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_div(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterDiv", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_min(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterMin", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_max(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterMax", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_update(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = True,
    name: str | None = None,
) -> Tensor:
    """As scatter_update, with a row of coordinates in `indices` for each update."""
    return _write("ScatterNdUpdate", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_add(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterNdAdd", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_sub(
    ref: Ref,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
) -> Tensor:
    return _write("ScatterNdSub", ref, indices, updates, use_locking=use_locking, name=name)
