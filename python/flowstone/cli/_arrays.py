"""Arrays in .npz and .safetensors files, with no pickle."""

import json
import math
import zipfile
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from flowstone.cli._terminal import CommandError

_SAFETENSORS_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Entry(NamedTuple):
    """An array that is read only when its turn comes, so that one at a time is in memory."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    read: Callable[[], Any]

    @property
    def item_size(self) -> int:
        return 2 if self.dtype == "bfloat16" else np.dtype(self.dtype).itemsize


def entries_for(name: str, value: Any, *, has_strings: bool) -> list[Entry]:
    """Strings become NAME.lengths and NAME.bytes where the format's own would not hold them."""
    array = np.array(value, dtype=object) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype != object:
        return [Entry(name, array.dtype.name, array.shape, lambda: array)]
    items = array.ravel().tolist()
    # NumPy pads its strings with zeros, and so drops those at the end.
    if has_strings and not any(item.endswith(b"\0") for item in items):
        return entries_for(name, array.astype(np.bytes_), has_strings=True)
    lengths = np.array([len(item) for item in items], np.int64).reshape(array.shape)
    content = np.frombuffer(b"".join(items), np.uint8)
    return [
        *entries_for(f"{name}.lengths", lengths, has_strings=False),
        *entries_for(f"{name}.bytes", content, has_strings=False),
    ]


def _check_names(entries: Iterable[Entry], is_allowed: Callable[[str], bool]) -> None:
    seen = set()
    for entry in entries:
        if entry.name in seen:
            raise CommandError(f"two arrays would be named '{entry.name}'")
        if not entry.name.isprintable() or not is_allowed(entry.name):
            raise CommandError(f"this format cannot hold an array named '{entry.name}'")
        seen.add(entry.name)


def write_npz(file: BinaryIO, entries: list[Entry]) -> None:
    # The names are paths to a program that unzips the file.
    _check_names(entries, lambda name: not name.startswith("/") and ".." not in name.split("/"))
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            with archive.open(zipfile.ZipInfo(f"{entry.name}.npy"), "w", force_zip64=True) as part:
                np.lib.format.write_array(part, np.asarray(entry.read()), allow_pickle=False)


def write_safetensors(file: BinaryIO, entries: list[Entry]) -> None:
    _check_names(entries, lambda name: name != "__metadata__")
    # With the widest elements first, all are aligned.
    ordered = sorted(entries, key=lambda entry: -entry.item_size)
    header, offset = {}, 0
    for entry in ordered:
        if entry.dtype not in _SAFETENSORS_TYPES:
            raise CommandError(f"safetensors has no {entry.dtype} for '{entry.name}'; use .npz")
        end = offset + math.prod(entry.shape) * entry.item_size
        dtype = _SAFETENSORS_TYPES[entry.dtype]
        header[entry.name] = {"dtype": dtype, "shape": entry.shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for entry in ordered:
        file.write(np.ravel(entry.read()).data)
