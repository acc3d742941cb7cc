"""Make one GraphDef, with constants for its variables, of a checkpoint or a SavedModel."""

import argparse
import os
import re
from typing import Any

import flowstone as tf
from flowstone.cli._model import Model, add_model_arguments, open_model
from flowstone.cli._terminal import (
    CommandError,
    atomic_output,
    check_output,
    counted,
    listed,
    show,
)

_STATEFUL_OPS = re.compile(r"\w*Table\w*|(Resource)?(Assign|(Sparse)?Apply|Scatter(?!Nd$))\w*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("output", metavar="OUTPUT.pb")


def _frozen(model: Model) -> Any:
    ends = [tensor.op for tensor in model.outputs.values()]
    model.session.check(ends)
    names = [op.name for op in ends]
    needed = tf.graph_util.extract_sub_graph(model.session.graph.as_graph_def(), names)
    if stateful := {f"{n.name} ({n.op})" for n in needed.node if _STATEFUL_OPS.fullmatch(n.op)}:
        raise CommandError(
            "a frozen graph cannot fill lookup tables or change variables, but the outputs need "
            + listed(stateful, 3)
        )
    with model.session.graph.as_default():
        return tf.graph_util.convert_variables_to_constants(model.session, needed, names)


def main(arguments: argparse.Namespace) -> int:
    output = arguments.output
    check_output(output, ".pb")
    with open_model(arguments) as model:
        if os.path.realpath(output) == os.path.realpath(model.source.path):
            raise CommandError(f"{output} is the model itself; choose another name")
        frozen = _frozen(model)
    with atomic_output(output) as file:
        file.write(frozen.SerializeToString(deterministic=True))

    show(f"wrote {counted(len(frozen.node), 'node')} to {output}")
    kept = {node.name for node in frozen.node}
    for role, tensors in (("input", model.inputs), ("output", model.outputs)):
        for key, tensor in tensors.items():
            if tensor.op.name in kept:
                show(f"  {role} {tensor.name}" + ("" if key == tensor.op.name else f" ({key})"))
    return 0
