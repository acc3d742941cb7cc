"""Turns what users fetch and feed into what the engine takes."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from flowstone import nest
from flowstone._framework.composite import Composite
from flowstone._framework.graph import Graph
from flowstone._framework.operand import Operand
from flowstone._framework.operation import Operation


def resolve(graph: Graph, key: Any, is_feed: bool) -> tuple[int, int] | None:
    """The endpoint of a fetch or a feed key, or None if it has parts."""
    if isinstance(key, Composite) or nest.is_nested(key):
        return None
    if graph.version == 0:
        raise RuntimeError("The Session graph is empty. Add operations before calling run().")
    try:
        element = graph.as_graph_element(key, allow_operation=not is_feed)
    except (TypeError, ValueError, KeyError) as error:
        if is_feed:
            raise TypeError(
                f"Cannot interpret the feed_dict key {key!r}: {error.args[0]}"
            ) from None
        failure = TypeError if isinstance(error, TypeError) else ValueError
        raise failure(f"Cannot fetch {key!r}: {error.args[0]}") from None
    if is_feed and not graph.is_feedable(element):
        raise ValueError(f"{element!r} may not be fed")
    if not is_feed and not graph.is_fetchable(element):
        raise ValueError(
            f"{element!r} is not fetchable: it is inside a cond or a loop, or was marked so"
        )
    endpoint: tuple[int, int] = element._endpoint
    return endpoint


def _parts(fetches: Any) -> list[Any] | None:
    """What lies one level down, if anything. Unlike in `nest`, a dict's keys need not sort."""
    if isinstance(fetches, (Operand, Operation)):
        return None
    if isinstance(fetches, Mapping):
        return list(fetches.values())
    if isinstance(fetches, Composite) or nest.is_nested(fetches):
        return nest.children(fetches)
    if not isinstance(fetches, Hashable):
        raise TypeError(f"Cannot fetch a {type(fetches).__name__}: it is no Tensor or Operation")
    return None


def flatten_fetches(fetches: Any) -> list[Any]:
    parts = _parts(fetches)
    if parts is None:
        return [fetches]
    return [leaf for part in parts for leaf in flatten_fetches(part)]


def nest_results(fetches: Any, values: Iterator[Any]) -> Any:
    """Nests the values of `flatten_fetches(fetches)` as `fetches` is nested."""
    if isinstance(fetches, Composite):
        fields = [None if part is None else next(values) for part in fetches._components]
        return type(fetches)._value_type(*fields)
    parts = _parts(fetches)
    if parts is None:
        return next(values)
    results = [nest_results(part, values) for part in parts]
    if isinstance(fetches, Mapping):
        return nest.mapping_like(fetches, dict(zip(fetches, results, strict=True)))
    return nest.with_children(fetches, results)


def _single_feeds(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if not (isinstance(key, Composite) or nest.is_nested(key)):
        yield key, value
        return
    parts = key._components if isinstance(key, Composite) else nest.children(key)
    values = nest.children(value) if nest.is_nested(value) else value
    if not hasattr(values, "__len__") or len(values) != len(parts):
        raise ValueError(f"The feed_dict key {key!r} needs a sequence of {len(parts)} values")
    for part, part_value in zip(parts, values, strict=True):
        if part is not None:
            yield from _single_feeds(part, part_value)


def flatten_feeds(feed_dict: Mapping[Any, Any] | None) -> dict[Any, Any]:
    """The same feeds with tuples of keys and composite keys taken apart."""
    flat: dict[Any, Any] = {}
    if feed_dict is None:
        return flat
    if not hasattr(feed_dict, "items"):
        raise TypeError(f"feed_dict must be a dict, not a {type(feed_dict).__name__}")
    for key, value in feed_dict.items():
        for part, part_value in _single_feeds(key, value):
            if part in flat:
                raise ValueError(f"{part!r} is fed twice")
            flat[part] = part_value
    return flat
