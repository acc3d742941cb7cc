"""Run a Python script, module or notebook whose `import tensorflow` gives flowstone."""

import argparse
import builtins
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

from flowstone._aliases import install_as_tensorflow


class _CannotStart(Exception):
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", action="store_true", dest="is_module", help="PROGRAM is a module, as for python -m"
    )
    parser.add_argument(
        "--check-numerics",
        action="store_true",
        help="stop at the first op that turns finite inputs into NaN or infinity",
    )
    parser.add_argument(
        "--profile", action="store_true", help="at the end, show on stderr where the time went"
    )
    parser.add_argument(
        "--profile-rows", type=int, metavar="N", help="profile, with N rows in each table (15)"
    )
    parser.add_argument(
        "--profile-trace", metavar="FILE.json", help="profile, and write a Chrome trace as well"
    )
    # As one argument, the program's own options and its "--" pass through untouched.
    parser.add_argument(
        "argv",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM",
        help="a script, an .ipynb notebook or a module, and its arguments",
    )
    parser.usage = "%(prog)s [-h] [-m] [--check-numerics | --profile] PROGRAM [ARGUMENT ...]"


def _start_profile(rows: int | None, trace_path: str | None) -> None:
    from flowstone.cli._profile import profile_until_exit
    from flowstone.cli._terminal import CommandError, check_output, printable

    if rows is not None and rows < 1:
        raise _CannotStart(f"--profile-rows must be at least 1, not {rows}")
    if trace_path is not None:
        try:
            check_output(trace_path, ".json")
        except CommandError as error:
            raise _CannotStart(printable(str(error))) from None
        trace_path = os.path.abspath(trace_path)  # the program may change its folder
    profile_until_exit(rows or 15, trace_path)


def _search_first_in(folder: str) -> None:
    # The first entry is the launcher's folder, unless Python was told to leave that out.
    launcher = 0 if sys.flags.isolated or getattr(sys.flags, "safe_path", False) else 1
    sys.path[:launcher] = [folder, os.path.join(os.path.dirname(__file__), "_search_path")]


def _load_module(name: str, names: dict[str, Any]) -> Iterable[CodeType]:
    _search_first_in(os.getcwd())
    try:
        spec: Any = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    code = spec and spec.loader.get_code(name)
    if code is None:
        raise _CannotStart(f"no module named {name}")
    sys.argv[0] = spec.origin
    names.update(
        __file__=spec.origin, __spec__=spec, __package__=spec.parent, __loader__=spec.loader
    )
    return [code]


def _notebook_statements(path: str, content: bytes) -> Iterator[CodeType]:
    import __future__

    import ast
    import linecache
    import traceback

    from flowstone.cli._notebook import read_cells
    from flowstone.cli._terminal import printable

    try:
        cells = read_cells(path, content)
    except ValueError as error:
        raise _CannotStart(f"{path} is {error}") from None
    sys.excepthook = traceback.print_exception  # the built-in one cannot show a cell's lines
    futures = 0
    for cell in cells:
        linecache.cache[cell.name] = (0, None, cell.lines, cell.name)
        tree, skipped = cell.parse()
        for line in skipped:
            print(printable(f"flowstone run: {cell.name}: skipped {line}"), file=sys.stderr)
        # One at a time, because a notebook may import from __future__ anywhere.
        for statement in tree.body:
            code = compile(ast.Module([statement], []), cell.name, "exec", futures, True)
            futures |= code.co_flags & __future__.annotations.compiler_flag
            yield code


def _load_file(name: str, names: dict[str, Any]) -> Iterable[CodeType]:
    path = os.path.abspath(name)
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        raise _CannotStart(f"cannot open {path}: {error.strerror}") from None
    _search_first_in(os.path.dirname(os.path.realpath(path)))
    if path.endswith(".ipynb"):
        os.chdir(os.path.dirname(path))  # as Jupyter does
        return _notebook_statements(name, content)
    names["__file__"] = path
    return [compile(content, path, "exec", dont_inherit=True)]


def main(arguments: argparse.Namespace) -> int:
    # Unlike with runpy, the program stays __main__ for the threads and exit handlers it leaves.
    program = ModuleType("__main__")
    names = vars(program)
    names["__builtins__"] = builtins
    try:
        if not arguments.argv:
            raise _CannotStart("a script, a notebook or -m and a module is required")
        install_as_tensorflow()
        sys.argv = arguments.argv
        sys.modules["__main__"] = program
        pieces = (_load_module if arguments.is_module else _load_file)(sys.argv[0], names)
        rows, trace_path = arguments.profile_rows, arguments.profile_trace
        if arguments.profile or rows is not None or trace_path is not None:
            if arguments.check_numerics:
                raise _CannotStart("--check-numerics changes the times, so cannot be profiled")
            _start_profile(rows, trace_path)
        if arguments.check_numerics:
            os.environ["FLOWSTONE_CHECK_NUMERICS"] = "1"  # for the program's workers too
        for code in pieces:
            exec(code, names)
    except _CannotStart as error:
        print(f"flowstone run: {error}", file=sys.stderr)
        return 2
    except SystemExit as error:
        sys.exit(error.code)  # which, in a job of several ranks, tells the others of a failure
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0
