"""Slots: variables that go with another, named after it, such as "weights/Adam"."""

from __future__ import annotations

import contextlib
from typing import Any

import flowstone as tf
from flowstone._variables.variable import Variable


def _create(primary: Any, name: str, colocate: bool, **options: Any) -> Variable:
    placement = tf.colocate_with(primary) if colocate else contextlib.nullcontext()
    if isinstance(primary, Variable):
        options["use_resource"] = primary._is_resource
    with tf.variable_scope(None, f"{primary.op.name}/{name}") as scope, placement:
        scope.set_partitioner(None)
        slot: Variable = tf.get_variable("", trainable=False, **options)
    if isinstance(primary, Variable) and (part := primary._save_slice_info):
        _save_as_part(slot, primary, part)
    return slot


def _save_as_part(slot: Variable, primary: Variable, part: Any) -> None:
    """Checkpoints join the slots of a partitioned variable as they join its parts."""
    rank = slot.shape.ndims
    if not rank:
        return
    # Inside a variable scope this cuts in mid-name, which TensorFlow's checkpoints show too.
    suffix = slot.op.name[len(primary.op.name) + 1 :]
    box = (sizes[:rank] for sizes in (part.full_shape, part.var_offset, part.var_shape))
    slot._set_save_slice_info(Variable.SaveSliceInfo(f"{part.full_name}/{suffix}", *box))


def create_slot(primary: Any, value: Any, name: str, colocate: bool = True) -> Variable:
    known = value.shape.is_fully_defined()
    return _create(primary, name, colocate, initializer=value, validate_shape=known)


def create_slot_with_initializer(
    primary: Any, initializer: Any, shape: Any, dtype: Any, name: str, colocate: bool = True
) -> Variable:
    return _create(
        primary,
        name,
        colocate,
        initializer=initializer,
        shape=shape if callable(initializer) else None,
        dtype=dtype,
        validate_shape=shape.is_fully_defined(),
    )


def create_zeros_slot(primary: Any, name: str, colocate: bool = True) -> Variable:
    dtype = primary.dtype.base_dtype
    if primary.shape.is_fully_defined():
        zeros = tf.zeros_initializer()
        return create_slot_with_initializer(primary, zeros, primary.shape, dtype, name, colocate)
    value = primary.initialized_value() if isinstance(primary, Variable) else primary
    return create_slot(primary, tf.zeros(tf.shape(value), dtype), name, colocate)
