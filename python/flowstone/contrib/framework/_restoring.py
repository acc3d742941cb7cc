"""Setting chosen variables from a checkpoint or from arrays."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._variables.partitioned import parts_of
from flowstone.contrib.framework._variables import get_variable_full_name

__all__ = [
    "assign_from_checkpoint",
    "assign_from_checkpoint_fn",
    "assign_from_values",
    "assign_from_values_fn",
]

Assignment = tuple[Any, dict[Any, Any]]


def _fed_assignment(pairs: Iterable[tuple[Any, Any]]) -> Assignment:
    ops, feeds = [], {}
    for variable, value in pairs:
        fed = tf.placeholder(
            variable.dtype.base_dtype, variable.shape, f"placeholder/{variable.op.name}"
        )
        ops.append(variable.assign(fed))
        feeds[fed] = value
    return tf.group(*ops), feeds


def assign_from_values(var_names_to_values: Mapping[str, Any]) -> Assignment:
    """An op that sets the variables, and the feeds that it needs."""
    pairs = []
    for name, value in var_names_to_values.items():
        found = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, name)
        found = [x for x in found if name in (x.name, x.op.name)] or found
        if len(found) != 1:
            raise ValueError(f"{name} must name one variable, but matches {len(found)}.")
        pairs.append((found[0], np.reshape(value, found[0].shape.as_list())))
    return _fed_assignment(pairs)


def assign_from_values_fn(var_names_to_values: Mapping[str, Any]) -> Callable[[Any], Any]:
    op, feeds = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feeds)


def _by_saved_name(var_list: Any, reader: Any = None) -> dict[str, list[Any]]:
    """The variables or parts under each name, without those that `reader`, if given, lacks."""
    named: dict[str, list[Any]] = {}
    if isinstance(var_list, Mapping):
        for name, item in var_list.items():
            named[name] = list(item) if isinstance(item, list | tuple) else parts_of(item)
    else:
        for part in (part for item in var_list for part in parts_of(item)):
            named.setdefault(get_variable_full_name(part), []).append(part)
    missing = {name for name in named if reader and not reader.has_tensor(name)}
    if missing:
        warnings.warn(f"The checkpoint lacks {', '.join(sorted(missing))}.", stacklevel=3)
    return {name: parts for name, parts in named.items() if name not in missing}


def assign_from_checkpoint(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False
) -> Assignment:
    """Reads the values now. Returns an op that sets the variables, and the feeds that it needs."""
    reader = tf.train.NewCheckpointReader(model_path)
    pairs = []
    for name, parts in _by_saved_name(var_list, reader if ignore_missing_vars else None).items():
        if not reader.has_tensor(name):
            raise ValueError(f"Checkpoint {model_path} has no variable {name}.")
        whole = reader.get_tensor(name)
        for part in parts:
            value = whole
            if info := part._save_slice_info:
                box = zip(info.var_offset, info.var_shape, strict=True)
                value = whole[tuple(slice(start, start + size) for start, size in box)]
            if not part.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"Variable {part.op.name} has shape {part.shape}, "
                    f"but {name} in the checkpoint has {np.shape(whole)}."
                )
            pairs.append((part, value))
    return _fed_assignment(pairs)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], Any] | None:
    """A function of a session that restores the variables. None if the checkpoint has none."""
    if not var_list:
        raise ValueError("var_list is empty, so there is nothing to restore.")
    if ignore_missing_vars:
        named = _by_saved_name(var_list, tf.train.NewCheckpointReader(model_path))
        var_list = {name: x if x[0]._save_slice_info else x[0] for name, x in named.items()}
        if not var_list:
            return None
    saver = tf.train.Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
