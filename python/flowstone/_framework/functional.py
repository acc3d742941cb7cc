"""Loops over the first axis of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.convert import constant, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_array import TensorArray
from flowstone._framework.tensor_shape import TensorShape
from flowstone._framework.while_loop import while_loop

__all__ = ["foldl", "foldr", "map_fn", "scan"]


class _Rows:
    """Nested tensors of one length, which a loop reads row by row."""

    def __init__(self, elems: Any, declare_shapes: bool) -> None:
        self._structure = elems
        self.tensors = [convert_to_tensor(elem, name="elem") for elem in nest.flatten(elems)]
        self._static_count = TensorShape([None])
        for tensor in self.tensors:
            if tensor.shape.rank == 0:
                raise ValueError(f"elems must have at least one axis, but {tensor!r} is a scalar")
            self._static_count = self._static_count.merge_with(tensor.shape[:1])
        first = self.tensors[0]
        self.count = first.shape[:1].num_elements() or tf.shape(first)[0]
        arrays = [
            TensorArray(t.dtype, self.count, element_shape=t.shape[1:] if declare_shapes else None)
            for t in self.tensors
        ]
        self._arrays = list(map(TensorArray.unstack, arrays, self.tensors))

    def read(self, index: Any) -> Any:
        return _nested_like(self._structure, [array.read(index) for array in self._arrays])

    def stack(self, structure: Any, arrays: Sequence[TensorArray]) -> Any:
        """The results, which have a row for each of these."""
        results = [array.stack() for array in arrays]
        for result in results:
            result.set_shape(self._static_count.concatenate(result.shape[1:]))
        return _nested_like(structure, results)


def _nested_like(structure: Any, leaves: Sequence[Any]) -> Any:
    return nest.pack_sequence_as(structure, leaves)


def _leaves_like(structure: Any, results: Any) -> list[Any]:
    nest.assert_same_structure(structure, results)
    return nest.flatten(results)


def _write(arrays: Sequence[TensorArray], index: Any, values: Sequence[Any]) -> list[TensorArray]:
    return [array.write(index, value) for array, value in zip(arrays, values, strict=True)]


@contextmanager
def _rows_of(fn: Any, elems: Any, name: str | None, kind: str) -> Iterator[_Rows]:
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}")
    with name_scope(name, kind, nest.flatten(elems)):
        yield _Rows(elems, declare_shapes=kind == "scan")


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """Stacks `fn(row)` for each row of `elems`. `dtype` describes results unlike the rows."""
    with _rows_of(fn, elems, name, "map") as rows:
        if dtype is None:
            dtype = _nested_like(elems, [tensor.dtype for tensor in rows.tensors])
        first = constant(0)
        arrays = [TensorArray(d, rows.count, infer_shape=infer_shape) for d in nest.flatten(dtype)]

        def step(i: Tensor, arrays: list[TensorArray]) -> Any:
            arrays = _write(arrays, i, _leaves_like(dtype, fn(rows.read(i))))
            return i + 1, arrays

        _, arrays = while_loop(
            lambda i, _: i < rows.count,
            step,
            (first, arrays),
            parallel_iterations=parallel_iterations or 10,
            back_prop=back_prop,
            maximum_iterations=rows.count,
        )
        return rows.stack(dtype, arrays)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stacks each `total = fn(total, row)`. Without `initializer`, the first row starts it."""
    with _rows_of(fn, elems, name, "scan") as rows:
        count = rows.count
        if initializer is None:
            structure, done = elems, 1
            totals = nest.flatten(rows.read(count - 1 if reverse else 0))
        else:
            structure, done = initializer, 0
            totals = [convert_to_tensor(total) for total in nest.flatten(initializer)]
        arrays = [
            TensorArray(
                total.dtype,
                count,
                infer_shape=infer_shape,
                element_shape=total.shape if infer_shape else None,
            )
            for total in totals
        ]
        if initializer is None:
            arrays = _write(arrays, count - 1 if reverse else 0, totals)

        def step(i: Tensor, totals: list[Tensor], arrays: list[TensorArray]) -> Any:
            row = rows.read(i)
            totals = _leaves_like(structure, fn(_nested_like(structure, totals), row))
            arrays = _write(arrays, i, totals)
            return i - 1 if reverse else i + 1, totals, arrays

        _, _, arrays = while_loop(
            lambda i, *_: i >= 0 if reverse else i < count,
            step,
            (count - 1 - done if reverse else done, totals, arrays),
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
            maximum_iterations=count,
        )
        return rows.stack(structure, arrays)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last `total = fn(total, row)`. Without `initializer`, the first row starts it."""
    with _rows_of(fn, elems, name, "foldl") as rows:
        total = rows.read(0) if initializer is None else initializer

        def step(i: Tensor, total: Any) -> Any:
            total = fn(total, rows.read(i))
            return [i + 1, total]

        return while_loop(
            lambda i, _: i < rows.count,
            step,
            [constant(1 if initializer is None else 0), total],
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
            maximum_iterations=rows.count,
        )[1]


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Like `foldl`, from the last row to the first."""
    with _rows_of(fn, elems, name, "foldr") as rows:
        left = rows.count - 1 if initializer is None else rows.count
        total = rows.read(left) if initializer is None else initializer

        def step(left: Tensor, total: Any) -> Any:
            left -= 1
            return [left, fn(total, rows.read(left))]

        return while_loop(
            lambda left, _: left > 0,
            step,
            [left, total],
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
            maximum_iterations=rows.count,
        )[1]
