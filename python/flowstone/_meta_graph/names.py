"""Moving the names of nodes and tensors into and out of a scope."""


def is_in_scope(name: str, scope: str | None) -> bool:
    return not scope or name.removeprefix("^").startswith(scope.rstrip("/") + "/")


def _split(name: str) -> tuple[str, str]:
    """The mark of a control input or of a colocation group, and the name after it."""
    mark = next((mark for mark in ("^", "loc:@") if name.startswith(mark)), "")
    return mark, name.removeprefix(mark)


def without_scope(name: str, scope: str | None) -> str:
    mark, rest = _split(name)
    return mark + rest.removeprefix(scope.rstrip("/") + "/") if scope else name


def with_scope(name: str, scope: str | None) -> str:
    mark, rest = _split(name)
    return f"{mark}{scope.rstrip('/')}/{rest}" if scope else name


# An exported part of a graph names its inputs from the rest so. The importer must map them.
UNBOUND_PREFIX = "$unbound_inputs_"
UNBOUND_COLLECTION = "unbound_inputs"
