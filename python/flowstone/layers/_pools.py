"""Pooling layers."""

from __future__ import annotations

from typing import Any, ClassVar

import flowstone as tf
from flowstone._framework.tensor_shape import TensorShape, as_shape
from flowstone.layers import utils
from flowstone.layers._base import Layer
from flowstone.layers._input_spec import InputSpec
from flowstone.nn._dilated import spatial_axes

__all__ = [
    "AveragePooling1D",
    "AveragePooling2D",
    "AveragePooling3D",
    "MaxPooling1D",
    "MaxPooling2D",
    "MaxPooling3D",
]


class _Pooling(Layer):
    rank: ClassVar[int]
    _function: ClassVar[str]  # in tf.nn

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = utils.normalize_tuple(pool_size, self.rank, "pool_size")
        self.strides = utils.normalize_tuple(strides, self.rank, "strides")
        self.padding = utils.normalize_padding(padding)
        self.data_format = utils.normalize_data_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any) -> Any:
        function, padding = getattr(tf.nn, self._function), self.padding.upper()
        first = self.data_format == "channels_first"
        if first and self.rank == 2:
            return function(inputs, [1, 1, *self.pool_size], [1, 1, *self.strides], padding, "NCHW")
        # Sequences are pooled as images that are one pixel wide.
        width = [1] * (self.rank == 1)
        x = tf.expand_dims(inputs, 2 + first) if width else inputs
        last = x.shape.ndims - 1
        if first:
            x = tf.transpose(x, [0, *range(2, last + 1), 1])
        x = function(x, [1, *self.pool_size, *width, 1], [1, *self.strides, *width, 1], padding)
        if first:
            x = tf.transpose(x, [0, last, *range(1, last)])
        return tf.squeeze(x, 2 + first) if width else x

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        shape = as_shape(input_shape).with_rank(self.rank + 2).as_list()
        axes = spatial_axes(utils.convert_data_format(self.data_format, self.rank + 2))
        for axis, size, stride in zip(axes, self.pool_size, self.strides, strict=True):
            shape[axis] = utils.conv_output_length(shape[axis], size, self.padding, stride)
        return TensorShape(shape)


class AveragePooling1D(_Pooling):
    rank, _function = 1, "avg_pool"


class AveragePooling2D(_Pooling):
    rank, _function = 2, "avg_pool"


class AveragePooling3D(_Pooling):
    rank, _function = 3, "avg_pool3d"


class MaxPooling1D(_Pooling):
    rank, _function = 1, "max_pool"


class MaxPooling2D(_Pooling):
    rank, _function = 2, "max_pool"


class MaxPooling3D(_Pooling):
    rank, _function = 3, "max_pool3d"
