"""Which variable scopes count as opened, for numbering those that have only a default name.

Leaving a scope that was opened by name forgets all beneath it, so that opening it again numbers
its children as before, and they can be reused. Leaving one that was opened as an object undoes all
that happened inside. No step depends on how many scopes there are.
"""

from __future__ import annotations

from typing import Any


class _Level:
    def __init__(self) -> None:
        self.opened: dict[str, int] = {}  # each name, with the first suffix that may be free
        self.below: dict[str, _Level] = {}


class ScopeNames:
    def __init__(self) -> None:
        self._root = _Level()
        # For each checkpoint, the entries changed since, with what they held.
        self._journals: list[list[tuple[dict[str, Any], str, Any]]] = []

    def open(self, path: str) -> None:
        level, name = self._locate(path)
        if name not in level.opened:
            self._set(level.opened, name, 1)

    def unused_suffix(self, path: str) -> str:
        """The first of "", "_1", "_2", ... that makes `path` a scope not yet opened."""
        level, name = self._locate(path)
        if name not in level.opened:
            return ""
        number = level.opened[name]
        while f"{name}_{number}" in level.opened:
            number += 1
        self._set(level.opened, name, number)
        return f"_{number}"

    def forget_below(self, path: str) -> None:
        level, name = self._locate(path)
        self._set(level.below, name, _Level())

    def checkpoint(self) -> None:
        self._journals.append([])

    def roll_back(self) -> None:
        for table, key, value in reversed(self._journals.pop()):
            if value is None:
                del table[key]
            else:
                table[key] = value

    def _locate(self, path: str) -> tuple[_Level, str]:
        *parents, name = path.split("/")
        level = self._root
        for parent in parents:
            if parent not in level.below:
                self._set(level.below, parent, _Level())
            level = level.below[parent]
        return level, name

    def _set(self, table: dict[str, Any], key: str, value: Any) -> None:
        if self._journals:
            self._journals[-1].append((table, key, table.get(key)))
        table[key] = value
