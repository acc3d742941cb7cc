"""Batch normalization."""

from __future__ import annotations

from typing import Any

import flowstone as tf
from flowstone._framework.tensor import Tensor
from flowstone._variables.initializers import Ones
from flowstone.layers._base import Layer, find_initializer
from flowstone.layers._core import ZEROS, known_size
from flowstone.layers._input_spec import InputSpec
from flowstone.layers.utils import constant_value, smart_cond
from flowstone.train._moving_average import assign_moving_average

__all__ = ["BatchNormalization"]

ONES = Ones()


class BatchNormalization(Layer):
    """Normalizes over all axes but `axis`: by the batch's moments in training, else by averages.

    The ops that update those moving averages join UPDATE_OPS, and must be run with the training op.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS,
        moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        refuse(renorm=renorm, virtual_batch_size=virtual_batch_size, adjustment=adjustment)
        super().__init__(trainable, name, **kwargs)
        self.axis = list(axis) if isinstance(axis, list | tuple) else [axis]
        self.momentum = momentum
        self.epsilon = epsilon
        self.center = center
        self.scale = scale
        self.beta_initializer = find_initializer(beta_initializer)
        self.gamma_initializer = find_initializer(gamma_initializer)
        self.moving_mean_initializer = find_initializer(moving_mean_initializer)
        self.moving_variance_initializer = find_initializer(moving_variance_initializer)
        self.beta_regularizer = beta_regularizer
        self.gamma_regularizer = gamma_regularizer
        self.beta_constraint = beta_constraint
        self.gamma_constraint = gamma_constraint
        self.fused = fused is None or fused
        self.input_spec = InputSpec(min_ndim=1)

    def build(self, input_shape: Any) -> None:
        rank = len(input_shape)
        axes = [axis % rank for axis in self.axis if -rank <= axis < rank]
        if len(set(axes)) != len(self.axis):
            raise ValueError(f"axis {self.axis} must name distinct axes of shape {input_shape}.")
        self.axis = axes
        self.fused = self.fused and rank == 4 and axes in ([1], [3]) and self.dtype != "float64"
        sizes = {axis: known_size(self, input_shape, axis) for axis in axes}
        self.input_spec = InputSpec(ndim=rank, axes=sizes)
        self._broadcast_shape = [sizes.get(axis, 1) for axis in range(rank)]
        shape = list(sizes.values()) if len(axes) == 1 else self._broadcast_shape
        dtype = tf.float32 if self.dtype in ("float16", "bfloat16") else self.dtype or tf.float32

        def parameter(name: str, is_learned: bool, neutral: float) -> tuple[Any, Any]:
            if not is_learned:
                return None, tf.constant(neutral, dtype, shape) if self.fused else None
            options = ("initializer", "regularizer", "constraint")
            given = {option: getattr(self, f"{name}_{option}") for option in options}
            return (self.add_weight(name, shape, dtype, **given),) * 2

        self.gamma, self._scale = parameter("gamma", self.scale, 1.0)
        self.beta, self._offset = parameter("beta", self.center, 0.0)
        assert self._scope
        partitioner = self._scope.partitioner
        self._scope.set_partitioner(None)  # The averages are assigned as wholes.
        self.moving_mean, self.moving_variance = (
            self.add_weight(
                name, shape, dtype, getattr(self, f"{name}_initializer"), trainable=False
            )
            for name in ("moving_mean", "moving_variance")
        )
        self._scope.set_partitioner(partitioner)
        self.built = True

    def call(self, inputs: Any, training: Any = False) -> Any:
        training = False if training is None else training
        return (self._fused if self.fused else self._unfused)(inputs, training)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def _fused(self, inputs: Tensor, training: Any) -> Any:
        averages = self.moving_mean, self.moving_variance
        layout = "NCHW" if self.axis == [1] else "NHWC"
        outputs, *moments = fused_batch_norm(
            inputs, self._scale, self._offset, averages, self.epsilon, layout, training
        )
        known = constant_value(training)
        if known is None:
            momentum = tf.cond(training, lambda: self.momentum, lambda: 1.0)
        else:
            momentum = tf.convert_to_tensor(self.momentum)
        if known is not False:
            for average, moment in zip(averages, moments, strict=True):
                self.add_update(_move(average, moment, momentum), inputs)
        return outputs

    def _unfused(self, inputs: Tensor, training: Any) -> Any:
        rank = len(self._broadcast_shape)

        def spread(x: Any) -> Any:
            if x is None or x.shape.ndims == rank or self.axis == [rank - 1]:
                return x
            return tf.reshape(x, self._broadcast_shape)

        def chosen(moment: Tensor, average: Any) -> Any:
            return smart_cond(training, lambda: moment, lambda: average)

        def update(average: Any, moment: Tensor) -> Any:
            return smart_cond(
                training, lambda: _move(average, moment, self.momentum), lambda: average
            )

        scale, offset = spread(self.gamma), spread(self.beta)
        moments = averages = [self.moving_mean, self.moving_variance]
        if constant_value(training) is not False:
            others = [axis for axis in range(rank) if axis not in self.axis]
            wide = tf.cast(inputs, self.moving_mean.dtype.base_dtype)
            batch = tf.nn.moments(wide, others, keep_dims=len(self.axis) > 1)
            moments = list(map(chosen, batch, averages))
            self.add_update(list(map(update, averages, moments)), inputs)
        dtype = inputs.dtype.base_dtype
        mean, variance, offset, scale = (
            None if x is None else tf.cast(x, dtype) for x in (*moments, offset, scale)
        )
        outputs = tf.nn.batch_normalization(
            inputs, spread(mean), spread(variance), offset, scale, self.epsilon
        )
        outputs.set_shape(inputs.shape)
        return outputs


def refuse(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"flowstone's batch normalization does not support {name}.")


def fused_batch_norm(
    images: Tensor,
    scale: Any,
    offset: Any,
    averages: Any,
    epsilon: float,
    layout: str,
    training: Any,
) -> Any:
    """The result, and in training the mean and variance of the batch."""

    def normalized(mean: Any = None, variance: Any = None) -> Any:
        return tf.nn.fused_batch_norm(
            images, scale, offset, mean, variance, epsilon, layout, is_training=mean is None
        )

    return smart_cond(training, normalized, lambda: normalized(*averages))


def _move(average: Any, value: Tensor, momentum: Any) -> Any:
    return assign_moving_average(average, value, momentum, zero_debias=False)
