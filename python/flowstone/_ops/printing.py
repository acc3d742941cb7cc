"""Ops that print tensors during a run."""

import sys
from collections.abc import Sequence
from typing import Any

from flowstone import nest
from flowstone._framework import dtypes, raw
from flowstone._framework.composite import Composite
from flowstone._framework.convert import TensorLike
from flowstone._framework.operand import Operand
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor

__all__ = ["Print", "print"]

_LOG_LEVELS = {"info": "info", "warn": "warning", "warning": "warning", "error": "error"}


def Print(
    input_: TensorLike,
    data: Sequence[TensorLike],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`. Computing it writes `message` and the first elements of `data` to stderr."""
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _stream_name(stream: Any) -> str:
    if stream is None or stream is sys.stderr or stream is sys.__stderr__:
        return "stderr"
    if stream is sys.stdout or stream is sys.__stdout__:
        return "stdout"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if level := _LOG_LEVELS.get(getattr(stream, "__name__", "")):
        return f"log({level})"
    raise ValueError(
        "output_stream must be sys.stdout, sys.stderr, tf.logging.info, warning or error, or "
        f"'file://<path>', not {stream!r}"
    )


def _template(inputs: Sequence[Any], sep: str, placeholder: str) -> tuple[str, list[Operand]]:
    """The text with `placeholder` for each tensor, and those tensors."""
    import pprint

    tensors: list[Operand] = []

    def stand_in(leaf: Any) -> Any:
        if isinstance(leaf, Composite):
            parts = [
                f"{part}={stand_in(getattr(leaf, part))}" for part in ("indices", "values")
            ] + [f"shape={stand_in(leaf.dense_shape)}"]  # type: ignore[attr-defined]
            return _Verbatim(f"'{type(leaf).__name__}({', '.join(parts)})'")
        if not isinstance(leaf, Operand):
            return leaf
        tensors.append(leaf)
        return _Verbatim(placeholder)

    # Both nest and pprint go through a dict by its sorted keys.
    texts = [
        item if isinstance(item, str) else pprint.pformat(nest.map_structure(stand_in, item))
        for item in inputs
    ]
    return sep.join(texts), tensors


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """An op that prints tensors and Python values, which may be nested, by default to stderr.

    Each axis shows `summarize` entries at either end, or all for -1.
    """
    stream = _stream_name(output_stream)
    first: Any = inputs[0] if len(inputs) == 1 else None
    if isinstance(first, Tensor) and first.dtype == dtypes.string and first.shape.ndims == 0:
        text = first
    else:
        placeholder, fixed_text = "{}", _template(inputs, sep, "_")[0]
        while placeholder in fixed_text:
            placeholder = "{" + placeholder + "}"
        template, tensors = _template(inputs, sep, placeholder)
        text = raw.StringFormat(
            tensors,
            template=template,
            placeholder=placeholder,
            summarize=summarize,
            name=name and f"{name}_format",
        )
    return raw.PrintV2(text, output_stream=stream, end=end, name=name)
