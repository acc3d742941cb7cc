"""Jacobians by backpropagation and by central differences, to compare."""

from typing import Any

import numpy as np

import flowstone as tf

__all__ = ["compute_gradient", "compute_gradient_error"]


def _jacobians(
    x: Any, x_shape: Any, y: Any, y_shape: Any, value: Any, delta: float, feeds: dict[Any, Any]
) -> tuple[Any, Any]:
    for tensor in (x, y):
        if not tensor.dtype.is_floating:
            raise TypeError(f"Gradients are checked for floats, not for {tensor.dtype.name}")
    dtype = x.dtype.as_numpy_dtype
    value = np.array(np.random.random_sample(x_shape) if value is None else value, dtype, order="C")
    if list(value.shape) != list(x_shape):
        raise ValueError(f"x_shape is {x_shape}, but x_init_value has shape {value.shape}")
    feeds = {**feeds, x: value}
    seed = np.zeros(y_shape, y.dtype.as_numpy_dtype)
    analytic, numeric = np.zeros((2, value.size, seed.size), dtype)

    dy = tf.placeholder(y.dtype.base_dtype, y_shape)
    (dx,) = tf.gradients(y, x, dy)
    if dx is None:
        raise ValueError(f"{y.name} has no gradient for {x.name}")
    dx = tf.convert_to_tensor(dx)
    for column in range(seed.size):
        seed.flat[column] = 1
        analytic[:, column] = dx.eval({**feeds, dy: seed}).ravel()
        seed.flat[column] = 0

    for row, centre in enumerate(value.flatten()):
        sides = []
        for moved in (centre + delta, centre - delta):
            value.flat[row] = moved
            sides.append(np.array(y.eval(feeds)).ravel())
        value.flat[row] = centre
        numeric[row] = (sides[0] - sides[1]) / (2 * delta)
    return analytic, numeric


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """Both Jacobians, with a row for each element of `x`. A list of `x` gives a list of pairs."""
    for target in init_targets or ():
        target.run()
    feeds = extra_feed_dict or {}
    if not isinstance(x, list):
        return _jacobians(x, x_shape, y, y_shape, x_init_value, delta, feeds)
    values = [None] * len(x) if x_init_value is None else x_init_value
    return [
        _jacobians(one, shape, y, y_shape, value, delta, feeds)
        for one, shape, value in zip(x, x_shape, values, strict=True)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The largest difference between the two Jacobians."""
    pairs = compute_gradient(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    pairs = pairs if isinstance(x, list) else [pairs]
    return np.max([np.abs(analytic - numeric).max(initial=0) for analytic, numeric in pairs])
