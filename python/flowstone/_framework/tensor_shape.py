"""What is known of a tensor's shape before a run."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, overload

__all__ = ["Dimension", "TensorShape", "dimension_at_index", "dimension_value"]


def _arithmetic(apply: Callable[[int, int], int]) -> Callable[[Dimension, Any], Dimension]:
    def method(self: Dimension, other: Any) -> Any:
        try:
            size = as_dimension(other).value
        except (TypeError, ValueError):
            return NotImplemented
        return Dimension(None if self.value is None or size is None else apply(self.value, size))

    return method


def _comparison(apply: Callable[[int, int], bool]) -> Callable[[Any, Any], Any]:
    def method(self: Dimension, other: Any) -> Any:
        try:
            size = as_dimension(other).value
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or size is None else apply(self.value, size)

    return method


class Dimension:
    """The size of one axis. An unknown size is None, and so is any comparison with it."""

    __slots__ = ("value",)
    value: int | None

    def __init__(self, value: Any) -> None:
        if isinstance(value, Dimension):
            value = value.value
        elif value is not None:
            size = int(value)
            if size != value and not isinstance(value, (str, bytes)):
                raise ValueError(f"A dimension must be a whole number, not {value}")
            if size < 0:
                raise ValueError(f"Dimension {size} must be >= 0")
            value = size
        self.value = value

    def is_compatible_with(self, other: Any) -> bool:
        size = as_dimension(other).value
        return self.value is None or size is None or self.value == size

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self.value)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("The size of this dimension is unknown until a run; use tf.shape")
        return self.value

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    __int__ = __index__
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(lambda a, b: b - a)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(lambda a, b: b // a)
    __mod__ = _arithmetic(operator.mod)
    __rmod__ = _arithmetic(lambda a, b: b % a)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)


def as_dimension(value: Any) -> Dimension:
    return value if isinstance(value, Dimension) else Dimension(value)


class TensorShape:
    """A list of dimensions, or None if even the rank is unknown."""

    __slots__ = ("dims",)
    dims: list[Dimension] | None

    def __init__(self, dims: Any) -> None:
        if dims is None:
            self.dims = None
        elif isinstance(dims, (list, tuple)):
            self.dims = [as_dimension(size) for size in dims]
        elif isinstance(dims, TensorShape):
            self.dims = dims.dims
        elif isinstance(dims, (str, bytes)):
            raise TypeError(f"A shape is a list of sizes, not the string {dims!r}")
        elif hasattr(dims, "unknown_rank"):  # a TensorShapeProto
            sizes = [None if dim.size == -1 else dim.size for dim in dims.dim]
            self.dims = None if dims.unknown_rank else [Dimension(size) for size in sizes]
        else:
            try:
                sizes = list(dims)
            except TypeError:
                sizes = [dims]
            self.dims = [as_dimension(size) for size in sizes]

    @property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    @property
    def ndims(self) -> int | None:
        return self.rank

    @property
    def _sizes(self) -> list[int | None] | None:
        """The shape as the engine takes it."""
        return None if self.dims is None else [dim.value for dim in self.dims]

    def _known_dims(self) -> list[Dimension]:
        if self.dims is None:
            raise ValueError("This shape's rank is unknown, so it has no list of dimensions")
        return self.dims

    def as_list(self) -> list[Any]:
        return [dim.value for dim in self._known_dims()]

    def as_proto(self) -> Any:
        from flowstone._messages import message_class

        proto = message_class("TensorShapeProto")(unknown_rank=self.dims is None)
        for dim in self.dims or ():
            proto.dim.add(size=-1 if dim.value is None else dim.value)
        return proto

    def is_fully_defined(self) -> bool:
        return self.dims is not None and all(dim.value is not None for dim in self.dims)

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        mine, theirs = self.dims, as_shape(other).dims
        if mine is None or theirs is None:
            return True
        return len(mine) == len(theirs) and all(map(Dimension.is_compatible_with, mine, theirs))

    def merge_with(self, other: Any) -> TensorShape:
        other = as_shape(other)
        if self.dims is None or other.dims is None:
            return as_shape(other) if self.dims is None else self
        self.assert_is_compatible_with(other)
        return TensorShape(list(map(Dimension.merge_with, self.dims, other.dims)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        mine, theirs = self.dims, as_shape(other).dims
        if mine is None or theirs is None or len(mine) != len(theirs):
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(mine, theirs, strict=True)])

    def concatenate(self, other: Any) -> TensorShape:
        mine, theirs = self.dims, as_shape(other).dims
        return TensorShape(None if mine is None or theirs is None else mine + theirs)

    def with_rank(self, rank: int | None) -> TensorShape:
        if rank is not None:
            self.assert_has_rank(rank)
        return self if self.dims is not None else unknown_shape(rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.dims is not None and len(self.dims) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.dims is not None and len(self.dims) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        other = as_shape(other)
        if None not in (self.rank, other.rank) and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {as_shape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    @overload
    def __getitem__(self, key: int) -> Dimension: ...
    def __getitem__(self, key: int | slice) -> Dimension | TensorShape:
        if not isinstance(key, slice):
            return Dimension(None) if self.dims is None else self.dims[key]
        if self.dims is not None:
            return TensorShape(self.dims[key])
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        if key.stop is None or start < 0 or key.stop < 0:
            return TensorShape(None)
        return unknown_shape(key.stop - start)

    def __len__(self) -> int:
        return len(self._known_dims())

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._known_dims())

    def __bool__(self) -> bool:
        return self.dims is not None

    def __eq__(self, other: object) -> bool:
        try:
            return self.dims == as_shape(other).dims
        except TypeError:
            return NotImplemented

    def __ne__(self, other: object) -> bool:
        try:
            theirs = as_shape(other).dims
        except TypeError:
            return NotImplemented
        if self.dims is None or theirs is None:
            raise ValueError("Whether a shape of unknown rank differs from another is undefined")
        return self.dims != theirs

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        if self.dims is None:
            return "<unknown>"
        return f"({', '.join(map(str, self.dims))}{',' * (len(self.dims) == 1)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.dims,)


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def unknown_shape(rank: int | None = None) -> TensorShape:
    return TensorShape(None if rank is None else [None] * rank)


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])


def dimension_value(dimension: Any) -> Any:
    """The int or None that a Dimension holds. Anything else is returned as it is."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return shape[index]
