"""Each layer as a function, which makes the layer and calls it once."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from flowstone._ops.keywords import arguments
from flowstone.layers import _convolutions, _pools
from flowstone.layers._base import Layer
from flowstone.layers._batch_norm import ONES, BatchNormalization
from flowstone.layers._core import ZEROS, Dense, Dropout, Flatten

__all__ = [
    "average_pooling1d",
    "average_pooling2d",
    "average_pooling3d",
    "batch_normalization",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "dense",
    "dropout",
    "flatten",
    "max_pooling1d",
    "max_pooling2d",
    "max_pooling3d",
    "separable_conv1d",
    "separable_conv2d",
]


def _function(name: str, layer: type[Layer], has_variables: bool = True) -> Callable[..., Any]:
    """Takes `inputs`, the layer's arguments and, if there are variables to share, `reuse`."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = [x for x in inspect.signature(layer).parameters.values() if x.kind is kind]
    reuse = [inspect.Parameter("reuse", kind, default=None)] * has_variables
    signature = inspect.Signature([inspect.Parameter("inputs", kind), *own, *reuse])

    def function(*args: Any, **kwargs: Any) -> Any:
        options = signature.bind(*args, **kwargs).arguments
        inputs = options.pop("inputs")
        if has_variables:
            options.update(_reuse=options.pop("reuse", None), _scope=options.get("name"))
        return layer(**options)(inputs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = layer.__doc__
    vars(function)["__signature__"] = signature
    return function


dense = _function("dense", Dense)
conv1d = _function("conv1d", _convolutions.Conv1D)
conv2d = _function("conv2d", _convolutions.Conv2D)
conv3d = _function("conv3d", _convolutions.Conv3D)
conv2d_transpose = _function("conv2d_transpose", _convolutions.Conv2DTranspose)
conv3d_transpose = _function("conv3d_transpose", _convolutions.Conv3DTranspose)
separable_conv1d = _function("separable_conv1d", _convolutions.SeparableConv1D)
separable_conv2d = _function("separable_conv2d", _convolutions.SeparableConv2D)
average_pooling1d = _function("average_pooling1d", _pools.AveragePooling1D, has_variables=False)
average_pooling2d = _function("average_pooling2d", _pools.AveragePooling2D, has_variables=False)
average_pooling3d = _function("average_pooling3d", _pools.AveragePooling3D, has_variables=False)
max_pooling1d = _function("max_pooling1d", _pools.MaxPooling1D, has_variables=False)
max_pooling2d = _function("max_pooling2d", _pools.MaxPooling2D, has_variables=False)
max_pooling3d = _function("max_pooling3d", _pools.MaxPooling3D, has_variables=False)


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: str | None = None,
) -> Any:
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


def flatten(inputs: Any, name: str | None = None, data_format: str = "channels_last") -> Any:
    return Flatten(data_format, name=name)(inputs)


def batch_normalization(
    inputs: Any,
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
    training: Any = False,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_momentum: float = 0.99,
    fused: bool | None = None,
    virtual_batch_size: int | None = None,
    adjustment: Any = None,
) -> Any:
    options = arguments(locals(), "inputs", "training", "reuse")
    return BatchNormalization(**options, _scope=name, _reuse=reuse)(inputs, training=training)
