"""`tf.raw_ops`: a builder for every op, under the op's own name."""

from typing import Any

from flowstone import _engine
from flowstone._framework import raw


def __getattr__(name: str) -> Any:
    return getattr(raw, name)


def __dir__() -> list[str]:
    return _engine.op_names()
