"""Run a model on arrays from .npy files."""

import argparse
from typing import Any

import numpy as np

from flowstone.cli._arrays import entries_for, write_npz
from flowstone.cli._model import Model, add_model_arguments, open_model
from flowstone.cli._terminal import (
    CommandError,
    atomic_output,
    check_output,
    listed,
    shape_text,
    show,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="by signature key or tensor name; may be repeated. A sole input needs no NAME=",
    )
    parser.add_argument("--output", metavar="FILE.npz", help="(default: print the outputs)")


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise CommandError(f"{path} is not a whole .npy file without pickle: {error}") from None


def _converted(array: Any, tensor: Any, path: str) -> Any:
    """Floats may round, but no other value may change."""
    if tensor.dtype.name == "string":
        if array.dtype.kind in "SU":
            return (np.char.encode(array) if array.dtype.kind == "U" else array).astype(object)
    elif array.dtype.kind in "biuf" or (array.dtype.kind == "c" and tensor.dtype.is_complex):
        with np.errstate(all="ignore"):
            result = array.astype(tensor.dtype.as_numpy_dtype, copy=False)
        if result.dtype.kind in "fc":
            if np.array_equal(np.isfinite(result), np.isfinite(array)):
                return result
        elif np.array_equal(result, array):
            return result
    wanted = f"'{tensor.name}', which is {tensor.dtype.base_dtype.name}"
    raise CommandError(f"the {array.dtype.name} values of {path} do not fit {wanted}")


def _feeds(model: Model, given: list[str]) -> dict[Any, Any]:
    feeds = {}
    for argument in given:
        key, is_named, path = argument.partition("=")
        if not is_named:
            if len(model.inputs) != 1:
                raise CommandError(f"write --input NAME={key}; the inputs: {listed(model.inputs)}")
            (key,), path = model.inputs, argument
        known = model.inputs.get(key)
        tensor = model.tensor(key, "input", model.inputs) if known is None else known
        if tensor in feeds:
            raise CommandError(f"'{key}' is given twice")
        feeds[tensor] = _converted(_read(path), tensor, path)
    return feeds


def main(arguments: argparse.Namespace) -> int:
    if arguments.output is not None:
        check_output(arguments.output, ".npz")
    with open_model(arguments) as model:
        results = model.session.run(model.outputs, _feeds(model, arguments.input))
    if arguments.output is not None:
        parts = (entries_for(key, value, has_strings=True) for key, value in results.items())
        with atomic_output(arguments.output) as file:
            write_npz(file, [entry for part in parts for entry in part])
    for key, value in results.items():
        show(f"{key}: {model.outputs[key].dtype.base_dtype.name} {shape_text(np.shape(value))}")
        if arguments.output is None:
            for line in str(value).split("\n"):
                show(f"  {line}")
    return 0
