"""Namespaces that load their parts on first use, which keeps start-up short."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def missing_name(module: str, name: str) -> AttributeError:
    """The error for a name that one of the public namespaces lacks."""
    path = f"tf{module.removeprefix('flowstone')}.{name}"
    return AttributeError(
        f"module '{module}' has no attribute '{name}': flowstone does not provide {path}"
    )


def lazy_namespace(
    module: str,
    parts: Sequence[str] = (),
    submodules: Sequence[str] = (),
    unlisted: Mapping[str, str] | None = None,
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns `__getattr__` and `__dir__` for `module`.

    The namespace holds the `__all__` of each of `parts`, which are imported in order until one has
    the name, and its `submodules`. `unlisted` maps further names, which stay out of `dir`, to the
    full names of what they stand for.
    """
    names = vars(sys.modules[module])

    def list_names() -> list[str]:
        exported = (name for part in parts for name in importlib.import_module(part).__all__)
        return sorted({*names, *submodules, *exported})

    def get(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{module}.{name}")
        if name == "__all__":
            return [name for name in list_names() if not name.startswith("_")]
        if unlisted and name in unlisted:
            owner, _, attribute = unlisted[name].rpartition(".")
            return getattr(importlib.import_module(owner), attribute)
        if name in ("python", "__path__") and module.startswith("flowstone.contrib."):
            from flowstone._module_paths import SOURCES

            # A plain module must pass for a package to have inner modules.
            if f"{module}.python" in SOURCES:
                return [] if name == "__path__" else importlib.import_module(f"{module}.python")
        # `from flowstone import _engine` asks here first, and must not load every part.
        if not name.startswith("_"):
            for part in map(importlib.import_module, parts):
                if name in part.__all__:
                    return names.setdefault(name, getattr(part, name))
        raise missing_name(module, name)

    return get, list_names
