"""Messages in files, binary or text."""

import os
from collections.abc import Callable
from typing import Any

from flowstone import _engine, errors
from flowstone.io import gfile


def write_message(path: Any, message: Any, as_text: bool) -> None:
    """Replaces the file in one step, making its folder if need be."""
    from google.protobuf import text_format

    if as_text:
        pool = message.DESCRIPTOR.file.pool
        content = text_format.MessageToString(message, descriptor_pool=pool).encode()
    else:
        content = message.SerializeToString(deterministic=True)
    gfile.makedirs(os.path.dirname(os.fsdecode(path)))
    _engine.write_atomically(os.fsencode(path), content)


def sync_folder(folder: Any) -> None:
    """Waits until the folder's name, and everything in it, is on the disk."""
    top = os.path.abspath(os.fsencode(folder))
    for parent, _, names in os.walk(top):
        for name in (*names, b""):
            _engine.sync_path(os.path.join(parent, name))
    _engine.sync_path(os.path.dirname(top))


def read_message(path: Any, kind: Any, is_whole: Callable[[Any], bool]) -> Any:
    """`is_whole` tells a real message from an empty file, or one of another kind."""
    from google.protobuf import text_format
    from google.protobuf.message import DecodeError

    with gfile.GFile(path, "rb") as file:
        content = file.read()
    try:
        if is_whole(message := kind.FromString(content)):
            return message
    except DecodeError:
        pass
    try:
        message = text_format.Merge(
            content.decode("utf-8-sig"),
            kind(),
            allow_unknown_field=True,
            descriptor_pool=kind.DESCRIPTOR.file.pool,
        )
        if is_whole(message):
            return message
        reason = "it holds no graph"
    except UnicodeDecodeError:
        reason = "it is cut short, damaged or of another kind"
    except RecursionError:
        reason = "its messages nest too deeply"
    except (text_format.ParseError, DecodeError) as error:
        reason = str(error)[:200]
    raise errors.DataLossError(
        None, None, f"{os.fsdecode(path)} is not a {kind.DESCRIPTOR.name}: {reason}"
    )
