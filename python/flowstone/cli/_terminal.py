"""What the commands show and write. Names and messages come from files, so none is trusted."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO


class CommandError(Exception):
    """Bad input, explained in a line."""


def printable(text: str) -> str:
    """Control characters, line breaks and undecodable bytes appear as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(line: str = "") -> None:
    print(printable(line))


def listed(names: Iterable[str], limit: int = 12) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - limit} more" if len(ordered) > limit else ""
    return (", ".join(ordered[:limit]) or "none") + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape_text(shape: Iterable[int | None] | None) -> str:
    if shape is None:
        return "any shape"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


@contextlib.contextmanager
def engine_output_as_text() -> Iterator[None]:
    """Whatever a model's Print ops write goes to stderr afterwards, made printable."""
    sys.stdout.flush()
    with tempfile.TemporaryFile() as captured:
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in originals:
                os.dup2(captured.fileno(), descriptor)
            yield
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
            captured.seek(0)
            for line in captured:
                print(printable(os.fsdecode(line.rstrip(b"\n"))), file=sys.stderr)


def check_output(path: str, *suffixes: str) -> None:
    """Said before the work, not after it."""
    if not path.endswith(suffixes):
        raise CommandError(f"the output's name must end in {' or '.join(suffixes)}: {path}")
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise CommandError(f"the folder of {path} does not exist")


@contextlib.contextmanager
def atomic_output(path: str) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is whole, and otherwise leaves no trace."""
    target = os.path.realpath(path)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=os.path.dirname(target)) as folder:
        with open(os.path.join(folder, "output"), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, target)
