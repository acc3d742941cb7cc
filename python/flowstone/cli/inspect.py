"""Describe a model, a checkpoint, or a file of records or events."""

import argparse
import json
import textwrap
from collections.abc import Iterable
from typing import Any

from flowstone.cli._report import Report, describe
from flowstone.cli._sources import recognise
from flowstone.cli._terminal import counted, printable, shape_text, show

_WIDEST_COLUMN = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, a folder or a checkpoint's prefix")
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")


def _section(title: str, rows: Iterable[Iterable[Any]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        return
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells)]
    show()
    show(title)
    for row in cells:
        show("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _typed(tensor: Report) -> list[str]:
    return [tensor["dtype"] or "?", shape_text(tensor["shape"])]


def _show_graph(graph: Report) -> None:
    facts = [counted(graph["nodes"], "node")]
    if graph["functions"]:
        facts.append(counted(graph["functions"], "function"))
    if graph["tags"]:
        facts.append(f"tagged {','.join(graph['tags'])}")
    if graph["tensorflow_version"]:
        facts.append(f"written as TensorFlow {graph['tensorflow_version']}")
    show()
    show(f"Graph: {', '.join(facts)}")
    for name, signature in graph["signatures"].items():
        rows = (
            [role, key, *_typed(tensor), tensor["tensor"]]
            for role in ("input", "output")
            for key, tensor in signature[f"{role}s"].items()
        )
        _section(f"Signature {name}", rows)
    if not graph["signatures"]:
        for side in ("inputs", "outputs"):
            _section(f"Likely {side}", ([t["tensor"], *_typed(t)] for t in graph[side]))
    counts = ", ".join(f"{printable(op)}={count}" for op, count in graph["ops"].items())
    _section("Ops", ([line] for line in textwrap.wrap(counts, 96)))
    show()
    if graph["import_error"]:
        show(f"flowstone cannot import this graph: {graph['import_error']}")
    else:
        show(f"Ops that flowstone cannot run: {', '.join(graph['unsupported_ops']) or 'none'}")


def _show_model(report: Report) -> None:
    if state := report.get("state"):
        _section("Checkpoints", ([path] for path in state["all"] or [state["latest"]]))
        if report["checkpoint"] is None:
            show(f"The latest, {state['latest']}, is gone.")
    variables = report["variables"]
    title = f"{counted(len(variables), 'variable')}, {counted(report['values'], 'value')}"
    if report["checkpoint"] is None:
        title += ", declared but not stored here"
    _section(title, ([name, *_typed(variable)] for name, variable in variables.items()))
    for graph in report["graphs"]:
        _show_graph(graph)


def _show_events(report: Report) -> None:
    _section(counted(report["records"], "event"), report["events"].items())
    rows = (
        [name, tag["kind"], tag["count"], f"steps {tag['first_step']} to {tag['last_step']}"]
        for name, tag in report["tags"].items()
    )
    _section("Tags", rows)


def _show_records(report: Report) -> None:
    sizes = f"{counted(report['records'], 'record')}, {counted(report['bytes'], 'byte')}"
    show(f"{sizes}, {report['compression'] or 'no'} compression")
    rows = (
        [name, f["kind"], shape_text([f[size] for size in ("steps", "values") if size in f])]
        for name, f in report["features"].items()
    )
    _section("Features of the first record", rows)


def main(arguments: argparse.Namespace) -> int:
    report = describe(recognise(arguments.path))
    if arguments.json:
        print(json.dumps(report, indent=2))
        return 0
    show(f"{report['path']}: {report['format']}")
    {"events": _show_events, "records": _show_records}.get(report["format"], _show_model)(report)
    return 0
