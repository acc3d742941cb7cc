"""Loads a model for `predict` and `freeze`."""

import argparse
import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

import flowstone as tf
from flowstone import _engine
from flowstone._framework import raw
from flowstone.cli import _graphs
from flowstone.cli._guard import GuardedSession
from flowstone.cli._sources import checkpoint_at, recognise
from flowstone.cli._terminal import CommandError, engine_output_as_text, listed
from flowstone.saved_model.loader import load_meta_graph


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a SavedModel, a GraphDef, or a checkpoint with its .meta"
    )
    parser.add_argument(
        "--fetch",
        action="append",
        metavar="NAME",
        help="an output, by signature key or tensor name; may be repeated (default: those of the "
        "signature, or else the likely outputs that `inspect` shows)",
    )
    parser.add_argument("--signature", help="(default: serving_default, or the only one)")
    parser.add_argument("--tags", help="of a SavedModel's graph, with commas (default: serve)")
    parser.add_argument("--checkpoint", metavar="PATH", help="take the variables from here")


class Model:
    """A graph with its variables restored, and its `inputs` and `outputs` as tensors by key."""

    def __init__(self, arguments: argparse.Namespace, session: GuardedSession) -> None:
        self.source = recognise(arguments.model)
        meta_graph = self.source.meta_graph(arguments.tags)
        self.session = session
        given = arguments.checkpoint and checkpoint_at(arguments.checkpoint)
        with self.session.graph.as_default():
            self._load(meta_graph, given)

        signature = _signature(meta_graph, arguments.signature, bool(arguments.fetch))
        if signature is None:
            inputs = {name: name for name in _graphs.likely_inputs(meta_graph)}
            outputs = {name: name for name in _graphs.likely_outputs(meta_graph)}
        else:
            inputs, outputs = map(_graphs.tensor_names, (signature.inputs, signature.outputs))
        self.inputs = {key: self.tensor(name, "input", inputs) for key, name in inputs.items()}
        self.outputs = {
            key: self.tensor(outputs.get(key, key), "output", outputs)
            for key in arguments.fetch or outputs
        }
        if not self.outputs:
            raise CommandError("the model has no evident output; name one with --fetch")

    def tensor(self, name: str, role: str, known: Iterable[str]) -> Any:
        try:
            return self.session.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except (KeyError, ValueError):
            message = f"the model has no tensor '{name}'; its {role}s: {listed(known)}"
            raise CommandError(message) from None

    def _load(self, meta_graph: Any, given: str | None) -> None:
        if self.source.format == "SavedModel":
            folder = os.path.dirname(self.source.path) or os.curdir
            if given:
                raise CommandError("a SavedModel has its own variables, so takes no --checkpoint")
            load_meta_graph(self.session, meta_graph, folder, clear_devices=True)
            return
        saver = tf.train.import_meta_graph(meta_graph, clear_devices=True)
        checkpoint = given or self.source.checkpoint
        if checkpoint and saver is not None:
            saver.restore(self.session, checkpoint)
        elif checkpoint:
            self.session.run(_restore_by_name(self.session.graph, checkpoint))
        self.session.run(tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS))


@contextlib.contextmanager
def open_model(arguments: argparse.Namespace) -> Iterator[Model]:
    # A dataset's threads may print between runs and after them, until the session closes.
    with engine_output_as_text(), contextlib.closing(GuardedSession()) as session:
        yield Model(arguments, session)


def _restore_by_name(graph: Any, checkpoint: str) -> list[Any]:
    """For a bare GraphDef, which does not say how it is restored."""
    stored = _engine.CheckpointReader(os.fsencode(checkpoint)).entries()
    assignments = []
    for op in graph.get_operations():
        if op.type in _graphs.VARIABLE_OPS and op.name.encode() in stored:
            dtypes = [op.get_attr("dtype")]
            (value,) = raw.RestoreV2(os.fsencode(checkpoint), [op.name], [""], dtypes=dtypes)
            assign = raw.AssignVariableOp if op.type == "VarHandleOp" else raw.Assign
            assignments.append(assign(op.outputs[0], value))
    if not assignments:
        raise CommandError(f"{checkpoint} holds none of the graph's variables")
    return assignments


def _signature(meta_graph: Any, name: str | None, has_fetches: bool) -> Any:
    known = _graphs.signatures(meta_graph)
    if name is None and len(known) == 1:
        (name,) = known
    chosen = known.get("serving_default" if name is None else name)
    if chosen is None and (name is not None or (known and not has_fetches)):
        raise CommandError(f"choose a --signature from: {listed(known)}")
    return chosen
