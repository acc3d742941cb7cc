"""`tf.gfile`: the older names of `tf.io.gfile`."""

from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.io import gfile as _gfile

GFile = FastGFile = Open = _gfile.GFile


def Exists(filename: _Any) -> bool:
    return _gfile.exists(filename)


def IsDirectory(dirname: _Any) -> bool:
    return _gfile.isdir(dirname)


def Stat(filename: _Any) -> _Any:
    return _gfile.stat(filename)


def ListDirectory(dirname: _Any) -> list[str]:
    return _gfile.listdir(dirname)


def Glob(filename: _Any) -> list[str]:
    return _gfile.glob(filename)


def MkDir(dirname: _Any) -> None:
    _gfile.mkdir(dirname)


def MakeDirs(dirname: _Any) -> None:
    _gfile.makedirs(dirname)


def Remove(filename: _Any) -> None:
    _gfile.remove(filename)


def DeleteRecursively(dirname: _Any) -> None:
    _gfile.rmtree(dirname)


def Copy(oldpath: _Any, newpath: _Any, overwrite: bool = False) -> None:
    _gfile.copy(oldpath, newpath, overwrite)


def Rename(oldname: _Any, newname: _Any, overwrite: bool = False) -> None:
    _gfile.rename(oldname, newname, overwrite)


def Walk(top: _Any, in_order: bool = True) -> _Iterator[tuple[str, list[str], list[str]]]:
    return _gfile.walk(top, in_order)


__getattr__, __dir__ = _lazy_namespace(__name__)
