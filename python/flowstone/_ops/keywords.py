"""Arguments: those with an older name, those that may be lists, and many that are passed on."""

from typing import Any


def renamed(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that has two spellings."""
    if old_value is None:
        return value
    if value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{name}'")
    return old_value


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def arguments(local_names: dict[str, Any], *without: str) -> dict[str, Any]:
    """A function's arguments as keywords, from the `locals()` of its first statement."""
    skipped = {"self", "__class__", "kwargs", *without}
    named = {name: value for name, value in local_names.items() if name not in skipped}
    return {**named, **local_names.get("kwargs", {})}
