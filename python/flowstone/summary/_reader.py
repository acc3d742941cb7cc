"""Reading event files."""

import os
from collections.abc import Iterator
from typing import Any

from flowstone import _engine, _messages, errors

__all__ = ["summary_iterator"]


def summary_iterator(path: str | bytes | os.PathLike[str]) -> Iterator[Any]:
    """Yields the `Event`s of a file. A cut or corrupted one raises DataLossError."""
    from google.protobuf.message import DecodeError

    for record in iter(_engine.RecordReader(os.fsencode(path)).next, None):
        try:
            event = _messages.Event.FromString(record)
        except DecodeError:
            message = f"{os.fsdecode(path)} holds a record that is not an Event"
            raise errors.DataLossError(None, None, message) from None
        yield event
