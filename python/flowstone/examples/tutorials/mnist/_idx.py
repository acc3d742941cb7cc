"""Finding, fetching and reading the files of MNIST and its look-alikes."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"


def load(folder: Path, name: str, rank: int, source_url: str) -> NDArray[np.uint8]:
    """The array `name`, such as "t10k-labels", which is downloaded if `folder` lacks it."""
    archive = f"{name}-idx{rank}-ubyte.gz"
    # The last spelling is what some unpacking tools make of the archive.
    for spelling in (archive, f"{name}-idx{rank}-ubyte", f"{name}.idx{rank}-ubyte"):
        if (path := folder / spelling).is_file():
            print("Extracting", path)
            return decode(path.read_bytes(), rank, str(path))
    url = source_url + archive
    content = fetch(url, folder / archive)
    # Only a valid file gets the name that later runs trust.
    array = decode(content, rank, url)
    store(content, folder / archive)
    return array


def fetch(url: str, missing: str | Path) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    print("Downloading", url)
    try:
        with urlopen(url, timeout=60) as response:
            return bytes(response.read())
    except (OSError, HTTPException) as error:
        raise OSError(f"{missing} is missing, and downloading {url} failed: {error}") from None


def store(content: bytes, path: str | Path) -> None:
    """Writes the whole file or none of it."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_bytes(content)
    partial.replace(path)


def decode(content: bytes, rank: int, origin: str) -> NDArray[np.uint8]:
    # By content, because browsers unpack a download and leave its name.
    if content.startswith(_GZIP_MAGIC):
        try:
            content = gzip.decompress(content)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{origin} is damaged: {error}") from None
    start = 4 + 4 * rank
    if len(content) < start or not content.startswith(_UNSIGNED_BYTES + bytes([rank])):
        raise ValueError(f"{origin} is not an IDX file of bytes with {rank} axes.")
    shape = np.frombuffer(content, ">u4", rank, offset=4).tolist()
    if len(content) - start != math.prod(shape):
        raise ValueError(f"{origin} is damaged: {len(content) - start} bytes for shape {shape}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape).copy()
