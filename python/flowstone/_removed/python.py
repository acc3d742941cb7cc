"""What Python's own library and setuptools have removed."""

import collections
import functools
import importlib.metadata
import importlib.util
import inspect
import os
import re
import shutil
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

DistributionNotFound = importlib.metadata.PackageNotFoundError
get_distribution = importlib.metadata.distribution
ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


@functools.total_ordering
class LooseVersion:
    def __init__(self, vstring: str) -> None:
        self.vstring = vstring
        self.version: Any = self._parse(vstring)

    def _parse(self, text: str) -> Any:
        parts = re.findall(r"\d+|[a-z]+|[^\da-z.]+", text)
        return [int(part) if part.isdecimal() else part for part in parts]

    def _key(self) -> Any:
        return self.version

    def __eq__(self, other: object) -> bool:
        return bool(self._key() == type(self)(str(other))._key())

    def __lt__(self, other: object) -> bool:
        return bool(self._key() < type(self)(str(other))._key())

    def __str__(self) -> str:
        return self.vstring


class StrictVersion(LooseVersion):
    def _parse(self, text: str) -> Any:
        match = re.fullmatch(r"(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?", text)
        if not match:
            raise ValueError(f"invalid version number {text!r}")
        self.prerelease = (match[4], int(match[5])) if match[4] else None
        return int(match[1]), int(match[2]), int(match[3] or 0)

    def _key(self) -> Any:
        return self.version, self.prerelease or ("final",)


def strtobool(val: str) -> int:
    for result, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if val.lower() in words.split():
            return result
    raise ValueError(f"invalid truth value {val!r}")


def find_executable(executable: str, path: str | None = None) -> str | None:
    return shutil.which(executable, path=path)


def copy_tree(src: str, dst: str) -> list[str]:
    copied: list[str] = []
    shutil.copytree(
        src, dst, copy_function=lambda a, b: copied.append(shutil.copy2(a, b)), dirs_exist_ok=True
    )
    return copied


def gcd(a: Any, b: Any) -> Any:
    """Unlike `math.gcd`, it takes fractions, and its result has the sign of `b`."""
    return gcd(b, a % b) if b else a


def getargspec(func: Any) -> ArgSpec:
    spec = inspect.getfullargspec(func)
    if spec.kwonlyargs or spec.annotations:
        raise ValueError(f"{func} has keyword-only parameters or annotations: use getfullargspec")
    return ArgSpec(*spec[:4])


def load_source(name: str, pathname: str) -> Any:
    loader = SourceFileLoader(name, pathname)
    spec: Any = importlib.util.spec_from_loader(name, loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def resource_filename(package_or_requirement: str, resource_name: str) -> str:
    module = importlib.import_module(package_or_requirement)
    return os.path.join(os.path.dirname(inspect.getfile(module)), resource_name)
