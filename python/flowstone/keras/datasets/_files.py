"""Keras's cache of data sets, and the formats in it."""

import io
import os
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from flowstone.compat import as_text
from flowstone.examples.tutorials.mnist._idx import fetch, store

ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
CIFAR_ORIGIN = "https://www.cs.toronto.edu/~kriz/"

_DAMAGE = (
    EOFError,
    KeyError,
    OSError,
    ValueError,
    pickle.UnpicklingError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def cache() -> Path:
    return Path(os.environ.get("KERAS_HOME", "~/.keras"), "datasets").expanduser()


def load(name: str, url: str, read: Callable[[IO[bytes]], Any]) -> Any:
    """Applies `read` to the cache's file `name`, which is downloaded if it is missing."""

    def decode(content: bytes, origin: str) -> Any:
        try:
            return read(io.BytesIO(content))
        except _DAMAGE as error:
            raise ValueError(f"{origin} is damaged: {error}") from None

    path = cache() / name
    if path.exists():
        return decode(path.read_bytes(), str(path))
    content = fetch(url, path)
    # Only a valid file gets the name that later runs trust.
    decoded = decode(content, url)
    store(content, path)
    return decoded


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain data only, so that a downloaded file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            if name in ("_reconstruct", "scalar"):
                return super().find_class("numpy._core.multiarray", name)
        elif f"{module}.{name}" in ("numpy.ndarray", "numpy.dtype", "_codecs.encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not data")


def _read_array(file: IO[bytes]) -> Any:
    np.lib.format.read_magic(file)
    if np.lib.format.read_array_header_1_0(file)[2].hasobject:
        return _ArrayUnpickler(file, encoding="latin1").load()
    file.seek(0)
    return np.lib.format.read_array(file)


def load_arrays(name: str, remote_name: str, keys: str) -> Any:
    def read(file: IO[bytes]) -> list[Any]:
        with zipfile.ZipFile(file) as archive:
            return [_read_array(archive.open(f"{key}.npy")) for key in keys.split()]

    return load(name, ORIGIN + remote_name, read)


def load_cifar(
    folder: str, remote_name: str, train: Sequence[str], test: str, label_key: str
) -> Any:
    """From the unpacked `folder` that Keras leaves, or else from its archive."""
    members = [f"{folder}/{name}" for name in (*train, test)]

    def read_batch(file: Any) -> tuple[Any, Any]:
        batch = _ArrayUnpickler(file, encoding="latin1").load()
        batch = {as_text(key): value for key, value in batch.items()}
        images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return images, np.reshape(batch[label_key], (-1, 1))

    def read_archive(file: IO[bytes]) -> list[Any]:
        with tarfile.open(fileobj=file) as archive:
            return [read_batch(archive.extractfile(member)) for member in members]

    url = CIFAR_ORIGIN + remote_name
    if all((cache() / member).exists() for member in members):
        batches = [load(member, url, read_batch) for member in members]
    else:
        batches = load(f"{folder}.tar.gz", url, read_archive)
    return tuple(np.concatenate(parts) for parts in zip(*batches[:-1])), batches[-1]


def shuffled(seed: int | None, *splits: tuple[Any, Any]) -> list[tuple[Any, Any]]:
    """As in Keras this seeds NumPy's global generator, on which programs' later draws depend."""
    np.random.seed(seed)
    orders = [np.random.permutation(len(x)) for x, _ in splits]
    return [(x[order], y[order]) for (x, y), order in zip(splits, orders)]


def split(x: Any, y: Any, train_size: int) -> Any:
    return (x[:train_size], y[:train_size]), (x[train_size:], y[train_size:])
