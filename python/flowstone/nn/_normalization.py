"""Moments, and the normalisations built on them."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "batch_norm_with_global_normalization",
    "batch_normalization",
    "fused_batch_norm",
    "l2_normalize",
    "moments",
    "normalize_moments",
    "sufficient_statistics",
    "weighted_moments",
]

# TensorFlow raises a smaller epsilon to this, the least that cuDNN takes.
_LEAST_FUSED_EPSILON = 1.001e-5


def l2_normalize(
    x: TensorLike,
    axis: Any = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """x / sqrt(max(sum(x ** 2), epsilon)), with the sum along `axis`."""
    axis = renamed("axis", axis, "dim", dim)
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        squares = tf.reduce_sum(tf.square(x), axis, keepdims=True)
        return tf.multiply(x, tf.rsqrt(tf.maximum(squares, epsilon)), name=scope)


def _widened(x: Tensor) -> Tensor:
    return tf.cast(x, tf.float32) if x.dtype == tf.float16 else x


def _finished(
    mean: Tensor, variance: Tensor, x: Tensor, axes: Any, keep_axes: bool | None
) -> tuple[Tensor, Tensor]:
    if not keep_axes:
        mean, variance = tf.squeeze(mean, axes), tf.squeeze(variance, axes)
    return tf.cast(mean, x.dtype), tf.cast(variance, x.dtype)


def moments(
    x: TensorLike,
    axes: Any,
    shift: TensorLike = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`. Two passes make `shift` needless."""
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "moments", [x, axes]):
        x = convert_to_tensor(x, name="x")
        wide = _widened(x)
        mean = tf.reduce_mean(wide, axes, keepdims=True, name="mean")
        squares = tf.squared_difference(wide, tf.stop_gradient(mean))
        variance = tf.reduce_mean(squares, axes, keepdims=True, name="variance")
        return _finished(mean, variance, x, axes, keepdims)


def weighted_moments(
    x: TensorLike,
    axes: Any,
    frequency_weights: TensorLike,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`, with weights that broadcast to `x`."""
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "weighted_moments", [x, frequency_weights, axes]):
        x = convert_to_tensor(x, name="x")
        weights = convert_to_tensor(frequency_weights, name="frequency_weights")
        wide = _widened(x)
        weights = tf.cast(weights, wide.dtype)

        def total(terms: Tensor, name: str) -> Tensor:
            return tf.reduce_sum(terms, axes, keepdims=True, name=name)

        weighted = total(weights * wide, "weighted_input_sum")
        mass = total(weights + tf.zeros_like(wide), "sum_of_weights")
        share = tf.reciprocal(mass, name="inv_weight_sum")
        mean = tf.multiply(weighted, share)
        squares = total(weights * tf.squared_difference(wide, mean), "weighted_distsq")
        return _finished(mean, tf.multiply(squares, share), x, axes, keepdims)


def sufficient_statistics(
    x: TensorLike,
    axes: Any,
    shift: TensorLike = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Along `axes`: the count, the sums of x - shift and of its square, and the shift."""
    keepdims = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
    axes = list(set(axes))
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x = convert_to_tensor(x, name="x")
        known = tf.TensorShape([x.shape[axis] for axis in axes]).num_elements()
        if known is None:
            count = tf.reduce_prod(tf.gather(tf.cast(tf.shape(x), x.dtype), axes), name="count")
        else:
            count = tf.constant(known, x.dtype)
        if shift is None:
            terms, squares = x, tf.square(x)
        else:
            shift = convert_to_tensor(shift, name="shift")
            terms, squares = tf.subtract(x, shift), tf.squared_difference(x, shift)
        terms = tf.reduce_sum(terms, axes, keepdims=keepdims, name="mean_ss")
        return count, terms, tf.reduce_sum(squares, axes, keepdims=keepdims, name="var_ss"), shift


def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance from what `sufficient_statistics` gives."""
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        share = tf.reciprocal(counts, name="divisor")
        shifted = tf.multiply(mean_ss, share, name="mean" if shift is None else "shifted_mean")
        mean = shifted if shift is None else tf.add(shifted, shift, name="mean")
        return mean, tf.subtract(
            tf.multiply(variance_ss, share), tf.square(shifted), name="variance"
        )


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. The last two may be None."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        gain = tf.rsqrt(variance + variance_epsilon)
        if scale is not None:
            gain = gain * scale
        scaled = x * tf.cast(gain, x.dtype)
        return scaled + tf.cast(-mean * gain if offset is None else offset - mean * gain, x.dtype)


def batch_norm_with_global_normalization(
    t: TensorLike = None,
    m: TensorLike = None,
    v: TensorLike = None,
    beta: TensorLike = None,
    gamma: TensorLike = None,
    variance_epsilon: TensorLike = None,
    scale_after_normalization: bool | None = None,
    name: str | None = None,
    input: TensorLike = None,
    mean: TensorLike = None,
    variance: TensorLike = None,
) -> Tensor:
    """`batch_normalization` under its older names."""
    return batch_normalization(
        renamed("input", input, "t", t),
        renamed("mean", mean, "m", m),
        renamed("variance", variance, "v", v),
        beta,
        gamma if scale_after_normalization else None,
        variance_epsilon,
        name,
    )


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises each channel of images, and returns them with the mean and the variance.

    In training these two are the batch's own, the variance unbiased; otherwise they are given.
    """
    x = convert_to_tensor(x, name="input")
    scale = convert_to_tensor(scale, name="scale")
    offset = convert_to_tensor(offset, name="offset")
    if is_training and (mean is not None or variance is not None):
        raise ValueError(
            "fused_batch_norm takes a mean and a variance only if is_training is False"
        )
    given = [tf.constant([]) if value is None else value for value in (mean, variance)]
    op = raw.FusedBatchNormV2 if x.dtype in (tf.float16, tf.bfloat16) else raw.FusedBatchNorm
    epsilon = max(epsilon, _LEAST_FUSED_EPSILON)
    results = op(
        x,
        scale,
        offset,
        *given,
        epsilon=epsilon,
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return results[0], results[1], results[2]
