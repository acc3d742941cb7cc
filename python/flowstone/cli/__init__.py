"""The `flowstone` command.

A subcommand is a module of this package, listed below. Its docstring is its help, and it has
`add_arguments(parser)` and `main(arguments) -> exit status`.
"""

import argparse
from collections.abc import Sequence

from flowstone.cli import run

_SUBCOMMANDS = {"run": run}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="flowstone", description="A small, fast runtime for TensorFlow 1.x programs."
    )
    parser.add_argument("--version", action="store_true", help="show flowstone's version and exit")
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    for name, module in _SUBCOMMANDS.items():
        summary = module.__doc__
        module.add_arguments(subparsers.add_parser(name, help=summary, description=summary))

    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("flowstone", version("flowstone"))
        return 0
    if arguments.subcommand is None:
        parser.error("a command is required")
    return int(_SUBCOMMANDS[arguments.subcommand].main(arguments))
