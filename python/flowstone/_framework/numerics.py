"""Shows what `flowstone run --check-numerics` has found, and ends the process."""

import contextlib
import gc
import io
import linecache
import multiprocessing
import os
import threading
import traceback
from typing import NoReturn

from flowstone.cli._terminal import printable

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_first_finding = threading.Lock()


def _place(caption: str, origin: str) -> list[str]:
    file, _, line = origin.rpartition(":")
    code = linecache.getline(file, int(line)).strip() if file else ""
    return [f"  {caption} {origin or 'an unknown line'}", *([f"    {code}"] if code else [])]


def _callers() -> list[str]:
    """The user's innermost line on this thread. A dataset's or a queue's thread has none."""
    for frame in reversed(traceback.extract_stack()):
        if not frame.filename.startswith(_PACKAGE):
            is_users = frame.filename != threading.__file__
            return _place("run at", f"{frame.filename}:{frame.lineno}") if is_users else []
    return []


def _flush_files() -> None:
    for item in gc.get_objects():
        if issubclass(type(item), _WRITERS):
            with contextlib.suppress(OSError, ValueError):
                item.flush()


def stop(summary: str, places: list[tuple[str, str]], values: list[str]) -> NoReturn:
    """An exception would not do: programs, queue runners and datasets all catch them."""
    _first_finding.acquire()
    try:
        lines = [f"flowstone: check-numerics: {summary}"]
        lines += [line for place in places for line in _place(*place)]
        lines += [f"  {value}" for value in values] + _callers()
        _flush_files()
        os.write(2, "".join(f"{printable(line)}\n" for line in lines).encode())
        for child in multiprocessing.active_children():
            child.terminate()
    finally:
        os._exit(1)
