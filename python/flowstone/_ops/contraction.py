"""Sums of products over named or numbered axes, as transposes and matrix products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor

__all__ = ["einsum", "tensordot"]

# A label is a letter, or ".0", ".1", ... for the axes of an ellipsis, counted from its end.
Labels = list[str]


def _labels(term: str, ellipsis_rank: int) -> Labels:
    before, _, after = term.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise ValueError(f"'{term}' in an einsum equation is not letters and at most one '...'")
    return [*before, *(f".{i}" for i in reversed(range(ellipsis_rank))), *after]


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"'{equation}' needs {len(terms)} operands, got {len(operands)}")
    inputs = []
    for term, operand in zip(terms, operands):
        rank, has_ellipsis = operand.shape.ndims, "..." in term
        if rank is None and has_ellipsis:
            raise ValueError(f"The '...' in '{term}' needs an operand of known rank")
        inputs.append(_labels(term, rank - len(term) + 3 if rank and has_ellipsis else 0))
        if rank not in (None, len(inputs[-1])):
            raise ValueError(f"'{term}' does not fit an operand of shape {operand.shape}")
    used = [label for labels in inputs for label in labels]
    ellipsis_rank = len({label for label in used if label.startswith(".")})
    if not arrow:
        right = "..." + "".join(sorted(x for x in used if x.isalpha() and used.count(x) == 1))
    if ellipsis_rank and "..." not in right:
        raise ValueError(f"The output of '{equation}' needs a '...' too")
    output = _labels(right, ellipsis_rank)
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ValueError(f"The output of '{equation}' repeats a label or has an unknown one")
    return inputs, output


def _arrange(x: Tensor, labels: Labels, wanted: Labels) -> Any:
    return tf.transpose(x, [labels.index(label) for label in wanted])


def _take_diagonals(x: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    """Leaves one axis for each label."""
    for label in sorted(set(labels)):
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            others = [axis for axis in range(len(labels)) if axis not in pair]
            x = tf.transpose(x, others + pair)
            # The reshape fails unless the two axes are equally long.
            sizes = _sizes(x)
            x = raw.MatrixDiagPart(_reshape(x, [*sizes[:-1], sizes[-2]]))
            labels = [*(labels[axis] for axis in others), label]
    return x, labels


def _sizes(x: Tensor) -> list[Any]:
    """For each axis an int, or a tensor where the size is unknown."""
    sizes = x.shape.as_list()
    if None not in sizes:
        return list(sizes)
    dynamic = tf.shape(x)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(sizes)]


def _reshape(x: Tensor, sizes: list[Any]) -> Any:
    is_static = all(isinstance(size, int) for size in sizes)
    return x if is_static and sizes == x.shape.as_list() else tf.reshape(x, sizes)


def _contract(
    a: Tensor, of_a: Labels, b: Tensor, of_b: Labels, needed: set[str]
) -> tuple[Tensor, Labels]:
    """The product of two operands, summed over the labels they share that are not `needed`."""
    shared = set(of_a) & set(of_b)
    batch, summed = sorted(shared & needed), sorted(shared - needed)
    rows, columns = sorted(set(of_a) - shared), sorted(set(of_b) - shared)
    a = _arrange(a, of_a, batch + rows + summed)
    b = _arrange(b, of_b, batch + summed + columns)
    labels, n = batch + rows + columns, len(batch)
    if not summed:
        for _ in columns:
            a = tf.expand_dims(a, -1)
        for _ in rows:
            b = tf.expand_dims(b, n)
        return tf.multiply(a, b), labels

    after_rows, after_summed = n + len(rows), n + len(summed)
    a.shape[after_rows:].assert_is_compatible_with(b.shape[n:after_summed])
    a_sizes = _sizes(a)
    height, depth = math.prod(a_sizes[n:after_rows]), math.prod(a_sizes[after_rows:])
    a = _reshape(a, [*a_sizes[:n], height, depth])
    b_sizes = _sizes(b)
    b = _reshape(b, [*b_sizes[:n], depth, math.prod(b_sizes[after_summed:])])
    product = tf.matmul(a, b)
    may_broadcast = 1 in a.shape.as_list()[:n] or any(label.startswith(".") for label in batch)
    sizes = (_sizes(product) if may_broadcast else a_sizes)[:n]
    sizes += a_sizes[n:after_rows] + b_sizes[after_summed:]
    return _reshape(product, sizes), labels


def einsum(equation: str, *inputs: TensorLike, **kwargs: Any) -> Any:
    """A sum of products in NumPy's notation. The operands are contracted from left to right."""
    name = kwargs.pop("name", None)
    if kwargs:
        raise TypeError(f"einsum got unexpected keyword arguments {sorted(kwargs)}")
    with name_scope(name, "einsum", list(inputs)):
        operands = [convert_to_tensor(x) for x in inputs]
        terms, output = _parse(equation, operands)
        result, labels = _take_diagonals(operands[0], terms[0])
        for i in range(1, len(operands)):
            needed = set(output).union(*terms[i + 1 :])
            operand, of_operand = _take_diagonals(operands[i], terms[i])
            result, labels = _contract(result, labels, operand, of_operand, needed)
        if unused := [axis for axis, label in enumerate(labels) if label not in output]:
            result = tf.reduce_sum(result, unused)
        return _arrange(result, [label for label in labels if label in output], output)


def _paired_axes(a: Tensor, axes: Any) -> tuple[Any, Any]:
    """The axes to sum over in each operand, as lists or vectors."""
    if isinstance(axes, Integral):
        count, rank = int(axes), a.shape.ndims
        if count < 0 or (rank is not None and count > rank):
            raise ValueError(f"Cannot sum over {count} axes of shape {a.shape}")
        if rank is not None:
            return list(range(rank - count, rank)), list(range(count))
        last = tf.rank(a)
        return tf.range(last - count, last), tf.range(count)
    if not isinstance(axes, (list, tuple)):
        axes = convert_to_tensor(axes, dtypes.int32, "axes")
        return tf.reshape(axes[0], [-1]), tf.reshape(axes[1], [-1])
    if len(axes) != 2:
        raise ValueError(f"'axes' must be an integer or have two entries, got {axes!r}")
    first, second = ([each] if isinstance(each, Integral) else each for each in axes)
    if not isinstance(first, Tensor) and not isinstance(second, Tensor):
        if len(first) != len(second):
            raise ValueError(f"The two lists in 'axes' differ in length: {axes!r}")
        return list(map(operator.index, first)), list(map(operator.index, second))
    return first, second


def _as_matrix(x: Tensor, axes: Any, summed_first: bool) -> tuple[Tensor, Any, list[Any] | None]:
    """`x` with `axes` on one side, the sizes on the other, and what is known of those."""

    def ordered(free: Any, summed: Any) -> list[Any]:
        return [summed, free] if summed_first else [free, summed]

    rank, known = x.shape.ndims, None
    if rank is not None and isinstance(axes, list):
        if not all(-rank <= axis < rank for axis in axes):
            raise ValueError(f"Axes {axes} are outside shape {x.shape}")
        sizes: list[Any] = x.shape.as_list()
        axes = [axis % rank for axis in axes]
        free: Any = [axis for axis in range(rank) if axis not in axes]
        known = [sizes[axis] for axis in free]
        if None not in sizes:
            first, second = ordered(free, axes)
            sides = [math.prod(sizes[axis] for axis in side) for side in (first, second)]
            return tf.reshape(tf.transpose(x, first + second), sides), known, known
        axes = convert_to_tensor(axes, dtypes.int32, "axes")
        free = convert_to_tensor(free, dtypes.int32, "free")
        shape = tf.shape(x)
    else:
        shape, count = tf.shape(x), tf.rank(x)
        axes = convert_to_tensor(axes, dtypes.int32, "axes")
        axes = tf.where(axes >= 0, axes, axes + count)
        free = raw.ListDiff(tf.range(count), axes).out
    free_sizes, summed_sizes = tf.gather(shape, free), tf.gather(shape, axes)
    sides = ordered(tf.reduce_prod(free_sizes), tf.reduce_prod(summed_sizes))
    order, matrix_shape = tf.concat(ordered(free, axes), 0), tf.stack(sides)
    return tf.reshape(tf.transpose(x, order), matrix_shape), free_sizes, known


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Any:
    """Sums products over pairs of axes: two lists, or the last `axes` of a and the first of b."""
    with name_scope(name, "Tensordot", [a, b, axes]) as scope:
        a, b = convert_to_tensor(a, name="a"), convert_to_tensor(b, name="b")
        of_a, of_b = _paired_axes(a, axes)
        left, rows, known_rows = _as_matrix(a, of_a, summed_first=False)
        right, columns, known_columns = _as_matrix(b, of_b, summed_first=True)
        product = tf.matmul(left, right)
        if isinstance(rows, list) and isinstance(columns, list):
            return tf.reshape(product, rows + columns, name=scope)
        shape = tf.concat([convert_to_tensor(x, dtypes.int32) for x in (rows, columns)], 0)
        result = tf.reshape(product, shape, name=scope)
        if known_rows is not None and known_columns is not None:
            result.set_shape(known_rows + known_columns)
        return result
