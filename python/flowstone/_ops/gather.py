"""Picking elements by index or by condition."""

from typing import Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import batch_gather as batched
from flowstone._ops import joining, shapes

__all__ = [
    "batch_gather",
    "boolean_mask",
    "gather",
    "gather_nd",
    "scatter_nd",
    "unique",
    "unique_with_counts",
    "where",
    "where_v2",
]


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`. Indices are always validated.

    The first `batch_dims` axes of `params` and `indices` are walked together.
    """
    if axis is None:
        axis = batch_dims
    if batch_dims != 0:
        with name_scope(name, "Gather", [params, indices, axis]):
            return batched.gather(params, indices, batch_dims, axis)
    if hasattr(params, "sparse_read") and not isinstance(axis, Tensor) and axis == 0:
        return params.sparse_read(indices, name=name)
    return raw.GatherV2(params, indices, axis, name=name)


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """`gather` with all but the last axis of `indices` as batch axes."""
    with name_scope(name, "BatchGather", [params, indices]):
        return batched.gather(params, indices, -1, None)


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """The slices of `params` whose leading coordinates are in the last axis of `indices`."""
    if batch_dims != 0:
        with name_scope(name, "BatchGatherND", [params, indices]):
            return batched.gather_nd(params, indices, batch_dims)
    if hasattr(params, "gather_nd"):
        return params.gather_nd(indices, name=name)
    return raw.GatherNd(params, indices, name=name)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: TensorLike, name: str | None = None
) -> Tensor:
    """Zeros of `shape` with `updates` added at the coordinates in the last axis of `indices`."""
    return raw.ScatterNd(indices, updates, shape, name=name)


def _where(select: Any, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("tf.where takes both x and y, or neither")
    if x is not None:
        return select(condition, x, y, name=name)
    with name_scope(name, "Where", [condition]) as scope:
        condition = convert_to_tensor(condition, name="condition", preferred_dtype=dtypes.bool)
        return raw.Where(condition, name=scope)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere; without them, the coordinates where it holds.

    A vector as `condition` chooses whole rows.
    """
    return _where(raw.Select, condition, x, y, name)


def where_v2(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`where`, but the three arguments broadcast as in NumPy."""
    return _where(raw.SelectV2, condition, x, y, name)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str | None = "boolean_mask", axis: int | None = None
) -> Tensor:
    """Replaces the axes that `mask` covers, from `axis` on, by one with the slices it marks."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor = convert_to_tensor(tensor, name="tensor")
        mask = convert_to_tensor(mask, name="mask")
        if not mask.shape.ndims:
            raise ValueError(f"the mask needs a known rank above 0, but has shape {mask.shape}")
        known, first = tensor.shape, axis or 0
        if first < 0:
            if known.ndims is None or first < -known.ndims:
                raise ValueError(f"axis {axis} cannot be counted from the end of shape {known}")
            first += known.ndims
        last = first + mask.shape.ndims
        known[first:last].assert_is_compatible_with(mask.shape)

        covered = raw.Prod(shapes.shape(tensor)[first:last], [0])
        sizes = [shapes.shape(tensor)[:first], [covered], shapes.shape(tensor)[last:]]
        flat = raw.Reshape(tensor, joining.concat(sizes, 0))
        if known.ndims is not None:
            dims = known.as_list()
            flat.set_shape([*dims[:first], known[first:last].num_elements(), *dims[last:]])
        marked = raw.Squeeze(raw.Where(raw.Reshape(mask, [-1])), squeeze_dims=[1])
        return raw.GatherV2(flat, marked, first)


def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """`y`, the distinct values of a vector in order of appearance, and `idx` with `y[idx] == x`."""
    return raw.Unique(x, out_idx=out_idx, name=name)


def unique_with_counts(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """`unique`, and how often each value appears as `count`."""
    return raw.UniqueWithCounts(x, out_idx=out_idx, name=name)
