"""Datasets whose elements come from Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.arrays import string_array
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data import _structure
from flowstone.data._structure import Spec, Structure
from flowstone.data._tracing import Traced


def _as_array(value: Any, spec: Spec) -> Any:
    try:
        if spec.dtype is dtypes.string:
            array = string_array(value)
        else:
            array = np.asarray(value, spec.dtype.as_numpy_dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"The generator yielded {value!r}, where output_types says {spec.dtype.name}: {error}"
        ) from None
    if not spec.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"The generator yielded the shape {array.shape}, where output_shapes says {spec.shape}"
        )
    return array


class Passes:
    """The passes over a generator that are under way, by number."""

    def __init__(self, generator: Callable[..., Any], structure: Structure) -> None:
        self._generator = generator
        self._structure = structure
        self._specs = _structure.flatten(structure)
        self._numbers = itertools.count()
        self._running: dict[int, Iterator[Any]] = {}

    def _start(self, *args: Any) -> Any:
        number = next(self._numbers)
        self._running[number] = iter(self._generator(*args))
        return np.int64(number)

    def _next(self, number: int) -> list[Any]:
        element = next(self._running[number])
        parts = _structure.flatten_like(self._structure, element, "What the generator yields")
        return list(map(_as_array, parts, self._specs))

    def _finish(self, number: int) -> int:
        del self._running[number]
        return number

    def dataset(self, args: Sequence[Any]) -> Any:
        number = Spec(dtypes.int64, TensorShape([]))
        attrs = _structure.flat_attrs(self._structure)
        types = attrs["output_types"]
        start = Traced(lambda: tf.py_func(self._start, args, dtypes.int64), (), "generator_start")
        step = Traced(lambda n: tf.py_func(self._next, [n], types), number, "generator_next")
        end = Traced(lambda n: tf.py_func(self._finish, [n], n.dtype), number, "generator_end")
        functions = {
            "init_func": start.function,
            "next_func": step.function,
            "finalize_func": end.function,
        }
        variant = raw.GeneratorDataset(start.captured, [], [], **functions, **attrs)
        return tf.data.Dataset(variant, self._structure)
