"""Restores what Python and other libraries have removed since programs for TensorFlow 1.x were
written. A library is touched only once the program has imported it.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from flowstone._removed.table import GONE, TABLE


def _value(source: str) -> Any:
    module, _, name = source.partition(":")
    owner = importlib.import_module(module, __name__)
    return getattr(owner, name) if name else owner


def _restore(module: ModuleType, path: str) -> None:
    entries = TABLE[path]
    members = vars(module)
    own_getattr = members.get("__getattr__")

    @functools.cache
    def get(name: str) -> Any:
        if name in entries:
            return _value(entries[name])
        if f"{path}.{name}" in TABLE:
            return importlib.import_module(f"{path}.{name}")
        if "*" in entries and not name.startswith("__"):
            return getattr(_value(entries["*"]), name)
        raise AttributeError(f"module {path!r} has no attribute {name!r}")

    def restored_or_own(name: str) -> Any:
        try:
            return get(name)
        except AttributeError:
            if own_getattr is None:
                raise
        return own_getattr(name)

    members["__getattr__"] = restored_or_own
    if any(other.startswith(f"{path}.") for other in TABLE):
        members.setdefault("__path__", [])
    for name, source in entries.items():
        if name != "*" and not name.isidentifier():
            _value(source)(module)


class _Loader:
    """Restores a module's names once its own loader, if it still has one, is done."""

    def __init__(self, loader: Any, path: str) -> None:
        self._path = path
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader and self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        if self._loader:
            module.__loader__ = module.__spec__.loader = self._loader
            self._loader.exec_module(module)
        _restore(module, self._path)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in TABLE:
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            if "." not in name and name not in GONE:
                return None
            spec = ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader, name)  # type: ignore[assignment]
        return spec


@functools.cache
def install() -> None:
    for path in [path for path in TABLE if sys.modules.get(path)]:
        _restore(sys.modules[path], path)
    sys.meta_path.insert(0, _Finder())
