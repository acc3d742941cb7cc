"""Run a Python script whose `import tensorflow` gives flowstone."""

import argparse
import builtins
import os
import sys
from types import ModuleType

from flowstone._aliases import install_as_tensorflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # As one argument, the script's own options and its "--" pass through untouched.
    parser.add_argument(
        "argv", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )
    parser.usage = "%(prog)s [-h] SCRIPT [ARGUMENT ...]"


def main(arguments: argparse.Namespace) -> int:
    if not arguments.argv:
        print("flowstone run: a script is required", file=sys.stderr)
        return 2
    path = os.path.abspath(arguments.argv[0])
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"flowstone run: cannot open {path}: {error.strerror}", file=sys.stderr)
        return 2

    install_as_tensorflow()
    sys.argv = arguments.argv
    # The first entry is the launcher's folder, unless Python was told to leave that out.
    launcher = 0 if sys.flags.isolated or getattr(sys.flags, "safe_path", False) else 1
    sys.path[:launcher] = [
        os.path.dirname(os.path.realpath(path)),
        os.path.join(os.path.dirname(__file__), "_search_path"),
    ]
    # Unlike with runpy, the script stays __main__ for the threads and exit handlers it leaves.
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__file__=path, __builtins__=builtins)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(script))
    except Exception as error:
        script_frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(script_frames), script_frames)
        return 1
    return 0
