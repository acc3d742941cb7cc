"""`tf.app`."""

import sys
from collections.abc import Callable
from typing import Any

from flowstone import flags as flags
from flowstone._namespace import lazy_namespace as _lazy_namespace


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Parses the flags, calls `main` with the other arguments, and exits with its result."""
    from absl import app

    app.run(
        main or sys.modules["__main__"].main,
        argv,
        flags_parser=lambda arguments: flags.FLAGS(arguments, known_only=True),
    )


__getattr__, __dir__ = _lazy_namespace(__name__)
