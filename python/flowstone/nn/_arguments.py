"""Arguments that go by two names."""

from typing import Any


def either(**spellings: Any) -> Any:
    """The value of the one spelling that was given, or None."""
    given = {name: value for name, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} are the same argument: give only one")
    return next(iter(given.values()), None)
