"""Turns what users fetch and feed into what the engine takes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flowstone import nest
from flowstone._framework.composite import Composite
from flowstone._framework.graph import Graph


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


def flatten_fetches(fetches: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The single fetches, and a function that nests their values as `fetches` is nested."""
    leaves = nest.flatten(fetches)
    flat: list[Any] = []
    for leaf in leaves:
        if isinstance(leaf, Composite):
            flat += (part for part in leaf._components if part is not None)
        else:
            flat.append(leaf)

    def value_of(leaf: Any, values: Iterator[Any]) -> Any:
        if not isinstance(leaf, Composite):
            return next(values)
        parts = [None if part is None else next(values) for part in leaf._components]
        return type(leaf)._value_type(*parts)

    def rebuild(values: list[Any]) -> Any:
        remaining = iter(values)
        return nest.pack_sequence_as(fetches, [value_of(leaf, remaining) for leaf in leaves])

    return flat, rebuild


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
