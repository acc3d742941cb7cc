"""`tf.profiler`: counts of a graph's parameters and floating-point operations."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from flowstone._framework.graph import get_default_graph
from flowstone._messages import message_class
from flowstone._namespace import lazy_namespace
from flowstone._profiling.counts import RULES, UnknownShape, dims_of
from flowstone._refusals import refused

__all__ = [
    "GraphNodeProto",
    "MultiGraphNodeProto",
    "ProfileOptionBuilder",
    "Profiler",
    "advise",
    "profile",
    "write_op_log",
]

_REASON = (
    "flowstone's tf.profiler counts all trainable parameters or all float operations. "
    "For times, use `flowstone run --profile`"
)
_ROOT = "_TFProfRoot"
_FIELDS = {"params": "parameters", "float_ops": "float_ops"}
_FILE_OUTPUT = "file:outfile="

GraphNodeProto = message_class("tfprof.GraphNodeProto")
MultiGraphNodeProto = message_class("tfprof.MultiGraphNodeProto")
Profiler = refused("tf.profiler.Profiler", _REASON)
advise = refused("tf.profiler.advise", _REASON)
write_op_log = refused("tf.profiler.write_op_log", _REASON)


def _options(**changes: Any) -> dict[str, Any]:
    return {
        "max_depth": 10000,
        **dict.fromkeys(("min_bytes", "min_micros", "min_params", "min_float_ops"), 0),
        "min_occurrence": 0,
        "order_by": "name",
        "account_type_regexes": [".*"],
        "start_name_regexes": [".*"],
        "trim_name_regexes": [],
        "show_name_regexes": [".*"],
        "hide_name_regexes": [],
        "account_displayed_op_only": True,
        "step": -1,
        "output": "stdout",
        **changes,
    }


class ProfileOptionBuilder:
    """Makes the `options` of `profile`, starting from one of the two presets."""

    def __init__(self, options: dict[str, Any] | None = None) -> None:
        blank = _options(max_depth=100, account_displayed_op_only=False, select=["micros"])
        self._options = blank if options is None else copy.deepcopy(options)

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return _options(account_type_regexes=["_trainable_variables"], select=["params"])

    @staticmethod
    def float_operation() -> dict[str, Any]:
        return _options(min_float_ops=1, order_by="float_ops", select=["float_ops"])

    time_and_memory = refused("tf.profiler.ProfileOptionBuilder.time_and_memory", _REASON)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("with_", "account_")):
            raise AttributeError(name)
        return refused(f"tf.profiler.ProfileOptionBuilder.{name}", _REASON)

    def _with(self, **changes: Any) -> ProfileOptionBuilder:
        self._options.update(changes)
        return self

    def with_empty_output(self) -> ProfileOptionBuilder:
        return self._with(output="none")

    def with_stdout_output(self) -> ProfileOptionBuilder:
        return self._with(output="stdout")

    def with_file_output(self, outfile: str) -> ProfileOptionBuilder:
        return self._with(output=f"{_FILE_OUTPUT}{outfile}")

    def order_by(self, attribute: str) -> ProfileOptionBuilder:
        return self._with(order_by=attribute)

    def select(self, attributes: Sequence[str]) -> ProfileOptionBuilder:
        return self._with(select=list(attributes))

    def build(self) -> dict[str, Any]:
        return copy.deepcopy(self._options)


def _quantity(options: dict[str, Any], cmd: str, run_meta: Any, op_log: Any) -> str:
    """Which preset the options are. They may differ from it only in order and output."""
    counts_flops = "float_ops" in options.get("select", ())
    builder = ProfileOptionBuilder
    preset = builder.float_operation() if counts_flops else builder.trainable_variables_parameter()
    quantity: str = preset["select"][0]
    if options.get("order_by") in ("name", quantity):
        preset["order_by"] = options["order_by"]
    output = options.get("output", "")
    if output == "none" or output.startswith(_FILE_OUTPUT):
        preset["output"] = output
    for name in sorted({*options, *preset}):
        if options.get(name) != preset.get(name):
            raise NotImplementedError(f"{name}={options.get(name)!r} is refused: {_REASON}.")
    if cmd not in ("scope", "op"):
        raise NotImplementedError(f"cmd={cmd!r} is refused: flowstone has 'scope' and 'op'.")
    if op_log is not None or (counts_flops and run_meta and run_meta.step_stats.dev_stats):
        raise NotImplementedError(
            "An op_log or a traced run_meta is refused: flowstone counts from the graph's static "
            "shapes. Give the placeholders whole shapes."
        )
    return quantity


def _counts(graph: Any, quantity: str) -> Iterator[tuple[Any, int]]:
    if quantity == "params":
        items = {each.op: each for each in graph.get_collection("trainable_variables")}
    else:
        items = {op: op for op in graph.get_operations() if op.type in RULES}
    unknown = 0
    for op, item in items.items():
        try:
            count = math.prod(dims_of(item)) if quantity == "params" else RULES[op.type](op)
            if count > 0:
                yield op, count
        except UnknownShape:
            unknown += 1
    if unknown:
        ops = "1 op" if unknown == 1 else f"{unknown} ops"
        print(f"tf.profiler leaves out {ops} whose shapes are unknown.", file=sys.stderr)


def _tree(counts: Iterator[tuple[Any, int]], cmd: str, field: str) -> Any:
    root = (GraphNodeProto if cmd == "scope" else MultiGraphNodeProto)(name=_ROOT)
    known: dict[str, Any] = {}
    for op, count in counts:
        parts = op.name.split("/") if cmd == "scope" else [op.type]
        path = [root]
        for name in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
            if name not in known:
                known[name] = path[-1].children.add(name=name)
            path.append(known[name])
        setattr(path[-1], field, getattr(path[-1], field) + count)
        for node in path:
            setattr(node, f"total_{field}", getattr(node, f"total_{field}") + count)
        if cmd == "op":
            path[-1].graph_nodes.add(name=op.name, **{field: count, f"total_{field}": count})
    return root


def _sort(node: Any, total: str | None) -> None:
    node.children.sort(key=lambda child: (-getattr(child, total) if total else 0, child.name))
    for child in node.children:
        _sort(child, total)


def _lines(node: Any, quantity: str, depth: int = 0) -> Iterator[str]:
    total = getattr(node, f"total_{_FIELDS[quantity]}")
    yield f"{'  ' * depth}{node.name} ({total:,} {quantity})\n"
    for child in node.children:
        yield from _lines(child, quantity, depth + 1)


def _chain(root: Any, field: str) -> Any:
    """In TensorFlow's view by op, each type is the only child of the one before."""
    chained = last = MultiGraphNodeProto(name=_ROOT)
    remaining = getattr(root, f"total_{field}")
    setattr(last, f"total_{field}", remaining)
    for child in root.children:
        last = last.children.add()
        last.CopyFrom(child)
        setattr(last, f"total_{field}", remaining)
        remaining -= getattr(child, field)
    return chained


def profile(
    graph: Any = None,
    run_meta: Any = None,
    op_log: Any = None,
    cmd: str = "scope",
    options: Any = 0,
) -> Any:
    """Prints the counts by name scope or by op, and returns them as a tree."""
    options = ProfileOptionBuilder.trainable_variables_parameter() if options == 0 else options
    quantity = _quantity(options, cmd, run_meta, op_log)
    field = _FIELDS[quantity]
    root = _tree(_counts(graph or get_default_graph(), quantity), cmd, field)
    _sort(root, None if options["order_by"] == "name" else f"total_{field}")
    if options["output"] == "stdout":
        sys.stdout.writelines(_lines(root, quantity))
    elif options["output"] != "none":
        with open(options["output"].removeprefix(_FILE_OUTPUT), "w", encoding="utf-8") as file:
            file.writelines(_lines(root, quantity))
    return root if cmd == "scope" else _chain(root, field)


__getattr__, __dir__ = lazy_namespace(__name__)
