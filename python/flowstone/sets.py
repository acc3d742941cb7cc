"""`tf.sets`: the last axis of a dense or sparse tensor as a set."""

from typing import Any as _Any

from flowstone._framework import raw as _raw
from flowstone._framework.sparse_tensor import SparseTensor as _Sparse
from flowstone._framework.sparse_tensor import convert_to_tensor_or_sparse_tensor as _convert
from flowstone._namespace import lazy_namespace as _lazy_namespace


def _combine(a: _Any, b: _Any, operation: str, validate_indices: bool) -> _Sparse:
    a, b = _convert(a, name="a"), _convert(b, name="b")
    if isinstance(a, _Sparse) and not isinstance(b, _Sparse):
        a, b = b, a
        operation = {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
    if isinstance(a, _Sparse):
        op, inputs = _raw.SparseToSparseSetOperation, (*a._components, *b._components)
    elif isinstance(b, _Sparse):
        op, inputs = _raw.DenseToSparseSetOperation, (a, *b._components)
    else:
        op, inputs = _raw.DenseToDenseSetOperation, (a, b)
    return _Sparse(*op(*inputs, set_operation=operation, validate_indices=validate_indices))


def difference(a: _Any, b: _Any, aminusb: bool = True, validate_indices: bool = True) -> _Sparse:
    """The sorted members of each set of `a` that `b`'s lacks, or the reverse."""
    return _combine(a, b, "a-b" if aminusb else "b-a", validate_indices)


def intersection(a: _Any, b: _Any, validate_indices: bool = True) -> _Sparse:
    """The sorted members that each pair of sets shares."""
    return _combine(a, b, "intersection", validate_indices)


def union(a: _Any, b: _Any, validate_indices: bool = True) -> _Sparse:
    """The sorted members of each pair of sets."""
    return _combine(a, b, "union", validate_indices)


def size(a: _Any, validate_indices: bool = True) -> _Any:
    """The number of distinct members of each set of a sparse tensor."""
    a = _convert(a, name="a")
    if not isinstance(a, _Sparse):
        raise TypeError(f"Expected a SparseTensor, got {a}")
    return _raw.SetSize(*a._components, validate_indices=validate_indices)


set_difference, set_intersection, set_union, set_size = difference, intersection, union, size

__getattr__, __dir__ = _lazy_namespace(__name__)
