"""Write a checkpoint's variables as .npz or .safetensors."""

import argparse
import functools
import os
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone.cli._arrays import Entry, entries_for, write_npz, write_safetensors
from flowstone.cli._sources import checkpoint_at
from flowstone.cli._terminal import atomic_output, check_output, counted, show

# TensorFlow 2 stores a description of its Python objects, and marks every variable's name.
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="its prefix, a file or folder, or a SavedModel"
    )
    parser.add_argument("output", metavar="OUTPUT", help="a name ending in .npz or .safetensors")


def _read_bfloat16(prefix: str, name: str, as_bits: bool) -> Any:
    """NumPy has no such type, so it comes as its bits or as the float32 of equal value."""
    with tf.Graph().as_default(), tf.Session() as session:
        (value,) = raw.RestoreV2(os.fsencode(prefix), [name], [""], dtypes=[tf.bfloat16])
        return session.run(tf.bitcast(value, tf.uint16) if as_bits else tf.cast(value, tf.float32))


def _entries(prefix: str, is_npz: bool) -> list[Entry]:
    reader = tf.train.NewCheckpointReader(prefix)
    shapes = reader.get_variable_to_shape_map()
    entries = []
    for stored, dtype in sorted(reader.get_variable_to_dtype_map().items()):
        if stored == _OBJECT_GRAPH:
            continue
        short = stored.removesuffix(_VALUE_SUFFIX)
        name, shape = stored if short in shapes else short, tuple(shapes[stored])
        if dtype == tf.string:
            entries += entries_for(name, reader.get_tensor(stored), has_strings=is_npz)
        elif dtype == tf.bfloat16:
            read = functools.partial(_read_bfloat16, prefix, stored, not is_npz)
            entries.append(Entry(name, dtype.name, shape, read))
        else:
            read = functools.partial(reader.get_tensor, stored)
            entries.append(Entry(name, dtype.name.removeprefix("q"), shape, read))
    return entries


def main(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, ".npz", ".safetensors")
    is_npz = arguments.output.endswith(".npz")
    entries = _entries(checkpoint_at(arguments.checkpoint), is_npz)
    with atomic_output(arguments.output) as file:
        (write_npz if is_npz else write_safetensors)(file, entries)
    show(f"wrote {counted(len(entries), 'array')} to {arguments.output}")
    return 0
