"""The nodes that a Saver runs."""

from __future__ import annotations

import os
from collections.abc import Sequence

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.control_flow import with_dependencies
from flowstone._framework.device_spec import DeviceSpec
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone.train._saveables import SaveableObject

Shards = Sequence[tuple[str, Sequence[SaveableObject]]]

V1 = 1
V2 = 2


def _cpu_beside(device: str) -> str:
    return DeviceSpec.from_string(device).replace(device_type="CPU", device_index=0).to_string()


def by_device(saveables: Sequence[SaveableObject]) -> Shards:
    shards: dict[str, list[SaveableObject]] = {}
    for saveable in saveables:
        shards.setdefault(saveable.device, []).append(saveable)
    return sorted(shards.items())


def add_filename(default: str) -> Tensor:
    filename: Tensor = tf.placeholder_with_default(
        tf.placeholder_with_default(os.fsencode(default), (), name="filename"), (), name="Const"
    )
    return filename


def add_save(filename: Tensor, saveables: Sequence[SaveableObject], version: int) -> Tensor:
    """Gives the file name once the file is written."""
    specs = [spec for saveable in saveables for spec in saveable.specs]
    names, slices = [spec.name for spec in specs], [spec.slice_spec for spec in specs]
    tensors = [spec.tensor for spec in specs]
    if version == V1:
        save = raw.SaveSlices(filename, names, slices, tensors, name="save")
    else:
        save = raw.SaveV2(filename, names, slices, tensors)
    saved: Tensor = with_dependencies([save], filename)
    return saved


def add_sharded_save(prefix: Tensor, shards: Shards, version: int) -> Tensor:
    stem = prefix
    if version != V1:
        stem = raw.StringJoin([prefix, f"_temp_{os.urandom(16).hex()}/part"])
    count = tf.constant(len(shards), name="num_shards")
    parts, saves = [], []
    for shard, (device, saveables) in enumerate(shards):
        with tf.device(device if version == V1 else _cpu_beside(device)):
            parts.append(raw.ShardedFilename(stem, shard, count))
            saves.append(add_save(parts[-1], saveables, version).op)
    with tf.control_dependencies(saves):
        if version == V1:
            saved: Tensor = raw.ShardedFilespec(prefix, count)
        else:
            with tf.device(_cpu_beside(shards[-1][0])):
                merge = raw.MergeV2Checkpoints(parts, prefix)
                with tf.control_dependencies([merge]):
                    saved = raw.Identity(prefix)
    return saved


def add_restore(
    filename: Tensor, saveables: Sequence[SaveableObject], reshape: bool, name: str = "restore_all"
) -> Operation:
    specs = [spec for saveable in saveables for spec in saveable.specs]
    names, slices = [spec.name for spec in specs], [spec.slice_spec for spec in specs]
    dtypes = [spec.dtype for spec in specs]
    with tf.device("cpu:0"):
        values = iter(raw.RestoreV2(filename, names, slices, dtypes=dtypes))
    assignments = []
    for saveable in saveables:
        shapes = None
        if reshape:
            tensors = [spec.tensor for spec in saveable.specs]
            shapes = [t.shape if t.shape.is_fully_defined() else tf.shape(t) for t in tensors]
        assignments.append(saveable.restore([next(values) for _ in saveable.specs], shapes))
    restore: Operation = tf.group(*assignments, name=name)
    return restore


def add_sharded_restore(filename: Tensor, shards: Shards, reshape: bool) -> Operation:
    restores = []
    for device, saveables in shards:
        with tf.device(device):
            restores.append(add_restore(filename, saveables, reshape, "restore_shard"))
    restore: Operation = tf.group(*restores, name="restore_all")
    return restore
