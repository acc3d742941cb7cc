"""Arguments that TensorFlow renamed and still accepts under both names."""

from typing import Any


def renamed(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that has two spellings."""
    if old_value is None:
        return value
    if value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{name}'")
    return old_value
