"""Cells that put an embedding or a projection before or after another cell."""

from __future__ import annotations

import math
from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._framework.tensor import Tensor
from flowstone.contrib.rnn._parts import affine
from flowstone.nn.rnn_cell._wrappers import Wrapper

__all__ = ["EmbeddingWrapper", "InputProjectionWrapper", "OutputProjectionWrapper"]


class ScopedWrapper(Wrapper):
    """A wrapper with variables, whose scope also holds those of its cell."""

    def __init__(self, cell: Any, reuse: Any, **sizes: int) -> None:
        super().__init__(cell, _reuse=reuse)
        for name, size in sizes.items():
            if size < 1:
                raise ValueError(f"{name} must be positive, but is {size}.")


class EmbeddingWrapper(ScopedWrapper):
    """Takes ids, and gives the cell their embeddings."""

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(
            cell, reuse, embedding_classes=embedding_classes, embedding_size=embedding_size
        )
        self._shape = [embedding_classes, embedding_size]
        self._initializer = initializer

    def call(self, inputs: Tensor, state: Any) -> Any:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        table = tf.get_variable("embedding", self._shape, nest.flatten(state)[0].dtype, initializer)
        return self.cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)


class InputProjectionWrapper(ScopedWrapper):
    """Puts a dense layer before the cell. The size of the inputs is taken from them."""

    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse, num_proj=num_proj)
        self._num_proj = num_proj
        self._activation = activation

    def call(self, inputs: Any, state: Any) -> Any:
        inputs = affine(nest.flatten(inputs), self._num_proj)
        return self.cell(self._activation(inputs) if self._activation else inputs, state)


class OutputProjectionWrapper(ScopedWrapper):
    """Puts a dense layer after the cell."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse, output_size=output_size)
        self._output_size = output_size
        self._activation = activation

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self.cell(inputs, state)
        output = affine(nest.flatten(output), self._output_size)
        return self._activation(output) if self._activation else output, state
