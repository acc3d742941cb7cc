"""What every recurrent cell has."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.convert import constant_value, constant_value_as_shape
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone._variables.scope import get_variable_scope, variable_scope
from flowstone.layers._base import Layer

__all__ = ["LSTMStateTuple", "RNNCell"]


class LSTMStateTuple(namedtuple("LSTMStateTuple", ["c", "h"])):
    """An LSTM's memory `c` and its last output `h`."""

    __slots__ = ()

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"The state's c is {self.c.dtype.name}, but h is {self.h.dtype.name}.")
        return self.c.dtype


class RNNCell(Layer):
    """One step, `(inputs, state) -> (output, next state)`, for a batch.

    A subclass gives `state_size` and `output_size`, and either `call(inputs, state)`, with `build`
    if it likes, or `__call__(inputs, state, scope=None)`. Those of the second kind often never
    call `__init__`, so `zero_state` and `get_initial_state` use no field.
    """

    @property
    def state_size(self) -> Any:
        """Integers or shapes, without the batch, nested as the state is."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_size.")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define output_size.")

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        # `call` may use get_variable, and what it gets counts among the cell's weights.
        opened = get_variable_scope() if scope is None else scope
        with variable_scope(opened, custom_getter=self._get_and_own) as owning:
            return super().__call__(inputs, state, scope=None if scope is None else owning)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            return nest.map_structure(
                lambda size: shaped_zeros(batch_size, size, dtype, batch_size), self.state_size
            )

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        """The zero state, for a batch of `inputs` or else of `batch_size` and `dtype`."""
        if inputs is not None:
            inputs = tf.convert_to_tensor(inputs, name="inputs")
            given = constant_value(batch_size) if isinstance(batch_size, Tensor) else batch_size
            if not inputs.shape[0].is_compatible_with(None if given is None else int(given)):
                raise ValueError(f"batch_size is {given}, but inputs have shape {inputs.shape}.")
            if dtype is not None and inputs.dtype != dtype:
                raise ValueError(f"dtype is {dtype}, but inputs are {inputs.dtype.name}.")
            batch_size, dtype = inputs.shape[0].value or tf.shape(inputs)[0], inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("An initial state needs inputs, or both a batch_size and a dtype.")
        return self.zero_state(batch_size, dtype)

    def _get_and_own(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        variable = getter(*args, **kwargs)
        self._own(variable, getattr(variable, "trainable", False))
        return variable


class LayerRNNCell(RNNCell):
    """A cell that makes all of its variables in `build`."""

    def __call__(
        self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)


def check_cell(name: str, cell: Any) -> None:
    """A cell need not derive from RNNCell."""

    # Reading a property could run it, so the class is asked first.
    def has(attribute: str) -> bool:
        return hasattr(type(cell), attribute) or hasattr(cell, attribute)

    lacks = [size for size in ("state_size", "output_size") if not has(size)]
    if not (has("zero_state") or has("get_initial_state")):
        lacks.append("zero_state")
    if not callable(cell):
        lacks.append("__call__")
    if lacks:
        raise TypeError(f"{name} must be an RNNCell, but {cell!r} lacks {', '.join(lacks)}.")


def zero_state_scope(cell: Any, batch_size: Any) -> name_scope:
    return name_scope(f"{type(cell).__name__.lstrip('_')}ZeroState", values=[batch_size])


def batch_of_zeros(batch_size: Any, size: Any, dtype: Any) -> Tensor:
    """Zeros of shape [batch_size, *size]. Both may be integers, shapes or tensors."""
    parts = [_as_vector(batch_size), _as_vector(size)]
    if parts[0] is None or parts[1] is None:
        raise ValueError(f"The batch size {batch_size} and the size {size} must both be known.")
    return tf.zeros(tf.concat(parts, 0), dtype)


def shaped_zeros(batch_size: Any, size: Any, dtype: Any, known_batch_size: Any) -> Tensor:
    zeros = batch_of_zeros(batch_size, size, dtype)
    declare_shape(zeros, known_batch_size, size)
    return zeros


def declare_shape(tensor: Tensor, leading: Any, size: Any) -> None:
    # TensorFlow leaves these two nodes unused, and the seeds of random ops count nodes.
    _as_vector(leading)
    _as_vector(size)
    tensor.set_shape(static_shape(leading).concatenate(static_shape(size)))


def static_shape(size: Any) -> TensorShape:
    if not isinstance(size, Tensor):
        return as_shape(size)
    if size.shape.ndims != 0:
        return constant_value_as_shape(size)
    value = constant_value(size)
    return TensorShape([None if value is None else int(value)])


def _as_vector(size: Any) -> Tensor | None:
    if isinstance(size, Tensor):
        if size.shape.ndims not in (0, 1):
            raise ValueError(f"A size must be known to be a scalar or a vector, but is {size!r}.")
        return tf.expand_dims(size, 0) if size.shape.ndims == 0 else size
    shape = as_shape(size)
    return tf.constant(shape.as_list(), tf.int32) if shape.is_fully_defined() else None
