"""List the TensorFlow names in a project that flowstone lacks or refuses, without running it."""

import argparse
import ast
import functools
import importlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import flowstone
from flowstone._refusals import Refused
from flowstone.cli._notebook import read_cells
from flowstone.cli._terminal import CommandError, counted, show
from flowstone.cli._uses import UseFinder

_UNREADABLE = (OSError, RecursionError, SyntaxError, ValueError)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a folder, script or notebook")


def _files(path: str) -> Iterator[str]:
    if not os.path.exists(path):
        raise CommandError(f"{path} does not exist")
    if not os.path.isdir(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(f for f in folders if f[0] != "." and f != "site-packages")
        yield from (os.path.join(folder, n) for n in sorted(names) if n.endswith((".py", ".ipynb")))


def _member(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        if isinstance(owner, ModuleType) and not name.startswith("_"):
            return importlib.import_module(f"{owner.__name__}.{name}")
        raise


@functools.cache
def _problem(path: str) -> str | None:
    value: Any = flowstone
    names = path.split(".")[1:]
    spelled = ".".join(["tf", *names])
    if path.partition(".")[0] == "horovod":
        if names and names[0] != "tensorflow":
            return f"{path} is refused"
        names, spelled = ["horovod", *names[1:]], path
    for name in names:
        # What other objects hold, such as FLAGS, is known only once the program runs.
        if not isinstance(value, (ModuleType, type)):
            break
        try:
            value = _member(value, name)
        except (AttributeError, ModuleNotFoundError):
            return f"{spelled} is missing"
        except NotImplementedError:
            return f"{spelled} is refused"
    return f"{spelled} is refused" if isinstance(value, Refused) else None


def _unreadable(place: str, error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{place}:{error.lineno or 1}: cannot be parsed: {error.msg}"
    return f"{place}: cannot be read: {error}"


def _findings(path: str) -> Iterator[str]:
    finder, places = UseFinder(), [path]
    try:
        content = Path(path).read_bytes()
        if not path.endswith(".ipynb"):
            finder.add(path, ast.parse(content))
        else:
            for cell in read_cells(path, content):
                places.append(cell.name)
                try:
                    finder.add(cell.name, cell.parse()[0])
                except SyntaxError as error:
                    yield _unreadable(cell.name, error)
        uses = sorted(set(finder.finish()), key=lambda use: (places.index(use[0]), *use[1:]))
    except _UNREADABLE as error:
        yield _unreadable(path, error)
        return
    for place, line, name in uses:
        if problem := _problem(name):
            yield f"{place}:{line}: {problem}"


def main(arguments: argparse.Namespace) -> int:
    files = [file for path in arguments.paths for file in _files(path)]
    if not files:
        raise CommandError(f"no scripts or notebooks are in {', '.join(arguments.paths)}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # old code is full of invalid escapes
        findings = [finding for file in files for finding in _findings(file)]
    for finding in findings:
        show(finding)
    show(f"{counted(len(findings), 'problem')} in {counted(len(files), 'file')}")
    return 1 if findings else 0
