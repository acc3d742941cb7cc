"""`tf.io.gfile`: local files, with the exceptions of `tf.errors`."""

import contextlib as _contextlib
import errno as _errno
import glob as _glob
import os as _os
import shutil as _shutil
from collections.abc import Callable as _Callable
from collections.abc import Iterator as _Iterator
from typing import Any as _Any
from typing import BinaryIO as _BinaryIO
from typing import NamedTuple as _NamedTuple

from flowstone import errors as _errors
from flowstone._namespace import lazy_namespace as _lazy_namespace

_Path = str | bytes | _os.PathLike[str]

_ERRORS = {
    _errno.ENOENT: _errors.NotFoundError,
    _errno.EEXIST: _errors.AlreadyExistsError,
    _errno.EINVAL: _errors.InvalidArgumentError,
    **dict.fromkeys([_errno.EACCES, _errno.EPERM, _errno.EROFS], _errors.PermissionDeniedError),
    **dict.fromkeys([_errno.ENOSPC, _errno.EDQUOT, _errno.EMFILE], _errors.ResourceExhaustedError),
    **dict.fromkeys(
        [_errno.EISDIR, _errno.ENOTDIR, _errno.ENOTEMPTY], _errors.FailedPreconditionError
    ),
}


class _Statistics(_NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@_contextlib.contextmanager
def _local(path: _Path) -> _Iterator[str]:
    """Gives the path as text, and turns the system's errors into those of `tf.errors`."""
    name = _os.fsdecode(path).removeprefix("file://")
    scheme, is_url, _ = name.partition("://")
    if is_url and scheme.isalnum():
        raise _errors.UnimplementedError(None, None, f"{name}: only local files are supported")
    try:
        yield name
    except OSError as error:
        kind = _ERRORS.get(error.errno or 0, _errors.UnknownError)
        raise kind(None, None, f"{error.filename or name}; {error.strerror or error}") from None


class GFile:
    """A file that is opened on first use. Text is UTF-8, and line ends are kept as they are."""

    def __init__(self, name: _Path, mode: str = "r") -> None:
        self._access = mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise _errors.InvalidArgumentError(None, None, f"{mode!r} is not a mode of a file")
        self.name, self.mode = name, mode
        self._file: _BinaryIO | None = None

    @_contextlib.contextmanager
    def _opened(self, access: str = "") -> _Iterator[_BinaryIO]:
        if access and "+" not in self._access and (access == "reading") != (self._access == "r"):
            raise _errors.PermissionDeniedError(
                None, None, f"{self.name!r} is not open for {access}"
            )
        with _local(self.name) as name:
            if self._file is None:
                file: _Any = open(name, self._access + "b")  # noqa: SIM115
                self._file = file
                # Using the file after close() opens it again, which must not empty it.
                self._access = self._access.replace("w", "a")
            assert self._file is not None
            yield self._file

    def _decoded(self, content: bytes) -> _Any:
        return content if "b" in self.mode else content.decode()

    def read(self, n: int = -1) -> _Any:
        with self._opened("reading") as file:
            return self._decoded(file.read(n))

    def readline(self) -> _Any:
        with self._opened("reading") as file:
            line = file.readline()
        return self._decoded(line if "b" in self.mode else line.replace(b"\r\n", b"\n"))

    def readlines(self) -> list[_Any]:
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        with self._opened("writing") as file:
            file.write(file_content.encode() if isinstance(file_content, str) else file_content)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        target = position if offset is None else offset
        if target is None or (offset is not None and position is not None):
            raise TypeError("seek() needs either offset or position")
        with self._opened() as file:
            file.seek(target, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        with self._opened() as file:
            return file.tell()

    def size(self) -> int:
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        if self._file is not None:
            with _local(self.name):
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with _local(self.name):
                file.close()

    def __enter__(self) -> "GFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> "GFile":
        return self

    def __next__(self) -> _Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


def exists(path: _Path) -> bool:
    with _local(path) as name:
        return _os.path.exists(name)


def isdir(path: _Path) -> bool:
    with _local(path) as name:
        return _os.path.isdir(name)


def stat(path: _Path) -> _Statistics:
    with _local(path) as name:
        status = _os.stat(name)
        return _Statistics(status.st_size, status.st_mtime_ns, _os.path.isdir(name))


def listdir(path: _Path) -> list[str]:
    with _local(path) as name:
        return sorted(_os.listdir(name))


def glob(pattern: _Any) -> list[str]:
    """The sorted paths that match a pattern, or those of each of several patterns."""
    if not isinstance(pattern, _os.PathLike | str | bytes):
        return [path for each in pattern for path in glob(each)]
    with _local(pattern) as name:
        return [name] if _os.path.exists(name) else sorted(_glob.glob(name))


def mkdir(path: _Path) -> None:
    with _local(path) as name:
        if not _os.path.isdir(name):
            _os.mkdir(name)


def makedirs(path: _Path) -> None:
    with _local(path) as name:
        _os.makedirs(name or ".", exist_ok=True)


def remove(path: _Path) -> None:
    with _local(path) as name:
        _os.remove(name)


def rmtree(path: _Path) -> None:
    with _local(path) as name:
        if _os.path.isdir(name) and not _os.path.islink(name):
            _shutil.rmtree(name)
        else:
            _os.remove(name)


def _transfer(move: _Callable[[str, str], object], src: _Path, dst: _Path, overwrite: bool) -> None:
    with _local(src) as source, _local(dst) as target:
        if not overwrite and _os.path.exists(target):
            raise _errors.AlreadyExistsError(None, None, f"{target} already exists")
        move(source, target)


def copy(src: _Path, dst: _Path, overwrite: bool = False) -> None:
    _transfer(_shutil.copyfile, src, dst, overwrite)


def rename(src: _Path, dst: _Path, overwrite: bool = False) -> None:
    _transfer(_os.replace, src, dst, overwrite)


def walk(
    top: _Path, topdown: bool = True, onerror: _Callable[[Exception], object] | None = None
) -> _Iterator[tuple[str, list[str], list[str]]]:
    """Yields each folder under `top` with the names of its folders and of its files."""
    top = _os.fsdecode(top)
    try:
        names = listdir(top)
    except _errors.NotFoundError as error:
        if onerror is not None:
            onerror(error)
        return
    folders: list[str] = []
    files: list[str] = []
    for name in names:
        (folders if isdir(_os.path.join(top, name)) else files).append(name)
    if topdown:
        yield top, folders, files
    for folder in folders:
        yield from walk(_os.path.join(top, folder), topdown, onerror)
    if not topdown:
        yield top, folders, files


__getattr__, __dir__ = _lazy_namespace(__name__)
