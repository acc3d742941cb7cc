"""Dense, dropout and flattening layers."""

from __future__ import annotations

import math
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape, as_shape, dimension_value
from flowstone._ops.keywords import arguments
from flowstone._variables.initializers import Zeros
from flowstone.layers._base import Layer, find_activation, find_initializer
from flowstone.layers._input_spec import InputSpec
from flowstone.layers.utils import normalize_data_format, smart_cond

__all__ = ["Dense", "Dropout", "Flatten"]

ZEROS = Zeros()


class Affine(Layer):
    """A layer that ends with a bias and an activation."""

    def __init__(self, activation: Any, use_bias: bool, **kwargs: Any) -> None:
        """Keywords such as `kernel_initializer` and `bias_constraint` become attributes."""
        for role in "kernel", "depthwise", "pointwise", "bias":
            setattr(
                self,
                f"{role}_initializer",
                find_initializer(kwargs.pop(f"{role}_initializer", None)),
            )
            for key in f"{role}_regularizer", f"{role}_constraint":
                setattr(self, key, kwargs.pop(key, None))
        super().__init__(**kwargs)
        self.activation = find_activation(activation)
        self.use_bias = use_bias

    def _add(self, name: str, shape: list[Any]) -> Any:
        role = name.partition("_")[0]
        options = ("initializer", "regularizer", "constraint")
        return self.add_weight(name, shape, **{x: getattr(self, f"{role}_{x}") for x in options})

    def _add_bias(self, size: Any) -> None:
        self.bias = self._add("bias", [size]) if self.use_bias else None

    def _biased(self, x: Tensor, layout: str | None = None) -> Tensor:
        return tf.nn.bias_add(x, self.bias, layout) if self.use_bias else x

    def _activated(self, x: Tensor) -> Any:
        return x if self.activation is None else self.activation(x)


def known_size(layer: Layer, shape: Any, axis: int) -> int:
    """The size of an axis of a layer's input that its variables depend on."""
    size = dimension_value(as_shape(shape)[axis])
    if size is None:
        raise ValueError(
            f"Layer {layer.name} needs the size of axis {axis} of its input, of shape {shape}."
        )
    return int(size)


class Dense(Affine):
    """activation(inputs @ kernel + bias), along the last axis."""

    def __init__(
        self,
        units: Any,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**arguments(locals(), "units"))
        self.units = int(units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if not tf.as_dtype(self.dtype or tf.float32).is_floating:
            raise TypeError(f"Layer {self.name} needs floating-point inputs, not {self.dtype}.")
        size = known_size(self, input_shape, -1)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: size})
        self.kernel = self._add("kernel", [size, self.units])
        self._add_bias(self.units)
        self.built = True

    def call(self, inputs: Any) -> Any:
        inputs = convert_to_tensor(inputs)
        if (rank := inputs.shape.ndims) == 2:
            return self._activated(self._biased(raw.MatMul(inputs, self.kernel)))
        outputs = tf.tensordot(inputs, self.kernel, [[rank - 1], [0]])
        outputs.set_shape(self.compute_output_shape(inputs.shape))
        return self._activated(self._biased(outputs))

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        shape: TensorShape = as_shape(input_shape).with_rank_at_least(2)[:-1]
        return shape.concatenate([self.units])


class Dropout(Layer):
    """While training, zeroes the fraction `rate` of the inputs and scales up the rest."""

    def __init__(
        self,
        rate: Any = 0.5,
        noise_shape: Any = None,
        seed: int | None = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate = rate
        self.noise_shape = noise_shape
        self.seed = seed

    def call(self, inputs: Any, training: Any = False) -> Any:
        def dropped() -> Any:
            return tf.nn.dropout(inputs, None, self.noise_shape, self.seed, rate=self.rate)

        training = False if training is None else training
        return smart_cond(training, dropped, lambda: tf.identity(inputs))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


class Flatten(Layer):
    """Joins all axes but the first. Channels that come first are moved to the end before."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = normalize_data_format(data_format)
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Any:
        if self.data_format == "channels_first" and inputs.shape.ndims > 1:
            inputs = tf.transpose(inputs, [0, *range(2, inputs.shape.ndims), 1])
        batch = dimension_value(inputs.shape[0]) or tf.shape(inputs)[0]
        outputs = tf.reshape(inputs, (batch, -1))
        outputs.set_shape(self.compute_output_shape(inputs.shape))
        return outputs

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        sizes: list[Any] = as_shape(input_shape).as_list()
        return TensorShape([sizes[0], math.prod(sizes[1:]) if all(sizes[1:]) else None])
