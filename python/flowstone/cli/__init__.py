"""The `flowstone` command.

A subcommand is a module of this package, listed below. Its docstring is its help, and it has
`add_arguments(parser)` and `main(arguments) -> exit status`.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

_SUBCOMMANDS = ("run", "check", "inspect", "predict", "freeze", "export")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _complain(self.prog, f"{message} (see --help)")
        self.exit(2)


def _complain(command: str, message: str) -> None:
    from flowstone.cli._terminal import printable

    print(f"{command}: {printable(' '.join(message.split()))}", file=sys.stderr)


def _reporting_errors(arguments: argparse.Namespace) -> int:
    try:
        status = int(arguments.main(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `flowstone inspect ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # a damaged file can raise almost any kind
        if sys.flags.dev_mode:
            raise
        _complain(f"flowstone {arguments.subcommand}", str(error) or type(error).__name__)
    return 1


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = _Parser(
        prog="flowstone", description="A small, fast runtime for TensorFlow 1.x programs."
    )
    parser.add_argument("--version", action="store_true", help="show flowstone's version and exit")
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    # A script must not wait for the other commands' imports.
    for name in argv[:1] if argv and argv[0] in _SUBCOMMANDS else _SUBCOMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(main=module.main)
        module.add_arguments(subparser)

    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("flowstone", version("flowstone"))
        return 0
    if arguments.subcommand is None:
        parser.error("a command is required")
    # A script's errors are its own to show.
    if arguments.subcommand == "run":
        return int(arguments.main(arguments))
    return _reporting_errors(arguments)
