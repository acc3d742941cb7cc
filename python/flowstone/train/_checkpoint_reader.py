"""Reading a checkpoint without a Saver."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone import _engine, _messages
from flowstone._framework import raw
from flowstone._framework.dtypes import DType, as_dtype
from flowstone._variables.graph_state import state_of
from flowstone._variables.partitioned import parts_of
from flowstone._variables.variable import Variable
from flowstone.train._checkpoint_files import Path, latest_checkpoint
from flowstone.train._saveables import SavedVariable

__all__ = [
    "NewCheckpointReader",
    "init_from_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]


class CheckpointReader:
    """The tensors of a V2 or V1 checkpoint, by name."""

    def __init__(self, filepattern: Path) -> None:
        self._reader = _engine.CheckpointReader(os.fsencode(filepattern))
        self._entries = {os.fsdecode(name): entry for name, entry in self._reader.entries().items()}

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(shape) for name, (_, shape) in self._entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: as_dtype(dtype) for name, (dtype, _) in self._entries.items()}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return os.fsdecode(tensor_str) in self._entries

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        return self._reader.read(os.fsencode(tensor_str))

    def debug_string(self) -> bytes:
        types = _messages.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
        return b"".join(
            os.fsencode(f"{name} ({types[dtype].name}) [{','.join(map(str, shape))}]\n")
            for name, (dtype, shape) in self._entries.items()
        )


def NewCheckpointReader(filepattern: Path) -> CheckpointReader:
    return CheckpointReader(filepattern)


def _prefix_of(ckpt_dir_or_file: Path) -> Path:
    if not os.path.isdir(ckpt_dir_or_file):
        return ckpt_dir_or_file
    latest = latest_checkpoint(ckpt_dir_or_file)
    if latest is None:
        raise ValueError(
            "Couldn't find 'checkpoint' file or checkpoints in given directory "
            + os.fsdecode(ckpt_dir_or_file)
        )
    return latest


def load_checkpoint(ckpt_dir_or_file: Path) -> CheckpointReader:
    """A reader of this checkpoint, or of this folder's latest."""
    return CheckpointReader(_prefix_of(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Path, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Path) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def _assignments(key: str, target: Any) -> list[tuple[str, Variable]]:
    """The names in the checkpoint and the variables that one item of an assignment map pairs."""
    if not isinstance(target, str):
        variables = list(target) if isinstance(target, list | tuple) else parts_of(target)
        if not all(isinstance(variable, Variable) for variable in variables):
            raise TypeError(f"{key} must be mapped to a name or a variable, not to {target!r}.")
        return [(key, variable) for variable in variables]
    known: dict[str, list[Variable]] = {}
    for name, variable in state_of(tf.get_default_graph()).shared.items():
        info = variable._save_slice_info
        known.setdefault(info.full_name if info else name, []).append(variable)
    if target in known:
        return [(key, part) for part in known[target]]
    if not key.endswith("/") or not (target.endswith("/") or not target):
        raise ValueError(
            f"Cannot map '{key}' to '{target}': get_variable has made no variable of that name, "
            "and scopes are mapped as 'scope/': 'other_scope/'."
        )
    source, scope = key.removeprefix("/"), target.removeprefix("/")
    names = sorted(name for name in known if name.startswith(scope))
    return [(source + name.removeprefix(scope), part) for name in names for part in known[name]]


def init_from_checkpoint(ckpt_dir_or_file: Path, assignment_map: Mapping[str, Any]) -> None:
    """Makes the initializers of variables read a checkpoint.

    A key is a name in the checkpoint, mapped to a variable or its name, or a scope such as "old/"
    or "/", mapped to a scope of the graph.
    """
    prefix = os.fsencode(_prefix_of(ckpt_dir_or_file))
    reader = CheckpointReader(prefix)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    pairs = [
        pair for key in sorted(assignment_map) for pair in _assignments(key, assignment_map[key])
    ]
    for name, variable in pairs:
        if name not in shapes:
            raise ValueError(f"Tensor {name} is not found in checkpoint {os.fsdecode(prefix)}")
        info = variable._save_slice_info
        shape = tf.TensorShape(info.full_shape) if info else variable.shape
        if not shape.is_compatible_with(shapes[name]) or dtypes[name] != variable.dtype.base_dtype:
            raise ValueError(
                f"Variable {variable.name} is {variable.dtype.base_dtype.name} of shape {shape}, "
                f"but {name} in the checkpoint is {dtypes[name].name} of shape {shapes[name]}."
            )
    for name, variable in pairs:
        with variable.graph.as_default(), tf.device(variable.device), tf.device("/cpu:0"):
            saved = SavedVariable(variable, name)
            (value,) = raw.RestoreV2(
                prefix,
                [name],
                [saved.specs[0].slice_spec],
                dtypes=[dtypes[name]],
                name="checkpoint_initializer",
            )
        with variable.graph.as_default():
            value.set_shape(variable.shape)
            variable._initializer_op = saved.restore([value], None)
            variable._initial_value = value
