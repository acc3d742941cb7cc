"""Values nested in sequences, mappings and attrs classes. Mappings are walked by sorted key."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from flowstone._framework.composite import Composite
from flowstone._namespace import lazy_namespace as _lazy_namespace


def _is_attrs(value: Any) -> bool:
    return hasattr(type(value), "__attrs_attrs__")


def _is_namedtuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def is_nested(seq: Any) -> bool:
    if isinstance(seq, (str, bytes)):
        return False
    return isinstance(seq, (Sequence, Mapping)) or _is_attrs(seq)


is_sequence = is_nested


def _has_children(value: Any, expand_composites: bool) -> bool:
    return is_nested(value) or (expand_composites and isinstance(value, Composite))


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError("A nested dict needs keys that can be sorted") from None


def children(structure: Any) -> list[Any]:
    """What lies one level down."""
    if isinstance(structure, Mapping):
        return [structure[key] for key in _sorted_keys(structure)]
    if isinstance(structure, Composite):
        return [part for part in structure._components if part is not None]
    if _is_attrs(structure):
        return [getattr(structure, field.name) for field in structure.__attrs_attrs__]
    return list(structure)


def mapping_like(mapping: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    kind: Any = type(mapping)
    return kind(mapping.default_factory, items) if isinstance(mapping, defaultdict) else kind(items)


def with_children(structure: Any, items: list[Any]) -> Any:
    """A container like `structure` that holds `items`, given in the order of `children`."""
    kind: Any = type(structure)
    if isinstance(structure, Mapping):
        by_key = dict(zip(_sorted_keys(structure), items, strict=True))
        return mapping_like(structure, {key: by_key[key] for key in structure})
    if isinstance(structure, Composite):
        remaining = iter(items)
        return kind(*(None if part is None else next(remaining) for part in structure._components))
    if _is_namedtuple(structure) or _is_attrs(structure):
        return kind(*items)
    return items if isinstance(structure, range) else kind(items)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    if not _has_children(structure, expand_composites):
        return [structure]
    return [leaf for child in children(structure) for leaf in flatten(child, expand_composites)]


def _pack(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    if not _has_children(structure, expand_composites):
        return next(leaves)
    items = [_pack(child, leaves, expand_composites) for child in children(structure)]
    return with_children(structure, items)


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    """Undoes `flatten`: nests `flat_sequence` as `structure` is nested."""
    if not is_nested(flat_sequence):
        raise TypeError(f"flat_sequence must be a sequence, not {flat_sequence!r}")
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(f"The structure has {count} leaves, but {len(flat_sequence)} were given")
    return _pack(structure, iter(flat_sequence), expand_composites)


def _same_type(a: Any, b: Any) -> bool:
    if _is_namedtuple(a) and _is_namedtuple(b):
        return (type(a).__name__, a._fields) == (type(b).__name__, b._fields)
    return type(a) is type(b) or any(
        isinstance(a, kind) and isinstance(b, kind) for kind in (list, Mapping)
    )


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if the nesting differs, and TypeError if the containers' types do."""
    nested = _has_children(nest1, expand_composites)
    if nested != _has_children(nest2, expand_composites):
        raise ValueError(f"Only one of {nest1!r} and {nest2!r} is nested")
    if not nested:
        return
    if check_types and not _same_type(nest1, nest2):
        raise TypeError(f"{nest1!r} and {nest2!r} are containers of different types")
    if isinstance(nest1, Mapping) and isinstance(nest2, Mapping) and set(nest1) != set(nest2):
        raise ValueError(f"{nest1!r} and {nest2!r} have different keys")
    first, second = children(nest1), children(nest2)
    if len(first) != len(second):
        raise ValueError(f"{nest1!r} and {nest2!r} differ in length")
    for a, b in zip(first, second, strict=True):
        assert_same_structure(a, b, check_types, expand_composites)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Applies `func` to corresponding leaves, and nests the results like the first structure."""
    if not callable(func):
        raise TypeError(f"func must be callable, not {func!r}")
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    results = list(map(func, *(flatten(item, expand_composites) for item in structure)))
    return _pack(structure[0], iter(results), expand_composites)


__getattr__, __dir__ = _lazy_namespace(__name__)
