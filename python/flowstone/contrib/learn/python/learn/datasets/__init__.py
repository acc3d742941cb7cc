"""Readers of small data sets."""

from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__, submodules=["base", "mnist"])
