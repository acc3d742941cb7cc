"""Gathers with batch axes, composed of plain ones that TensorFlow 1.14 can run too."""

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone._ops import array, creation, shapes
from flowstone._ops.joining import concat, stack, unstack


def gather(params: TensorLike, indices: TensorLike, batch_dims: int, axis: TensorLike) -> Tensor:
    """`tf.gather`. An `axis` of None is the first one after the batch."""
    indices = convert_to_tensor(indices, name="indices")
    params = convert_to_tensor(params, name="params")
    ndims = indices.shape.ndims
    if ndims is None:
        raise ValueError("with batch_dims, the rank of the indices must be known")
    given = batch_dims
    if batch_dims < 0:
        batch_dims += ndims
    if not 0 <= batch_dims < min(ndims, params.shape.ndims or ndims):
        raise ValueError(
            f"batch_dims = {given} does not fit params of shape {params.shape} and indices of "
            f"shape {indices.shape}"
        )
    if axis is None or (not isinstance(axis, Tensor) and axis in (given, batch_dims)):
        return _gather_after_batch(params, indices, batch_dims, ndims)

    if isinstance(axis, Tensor):
        axis = raw.Select(axis < 0, axis + shapes.rank(params), axis)
    elif params.shape.ndims is None:
        axis = axis if axis >= 0 else axis + shapes.rank(params)
    else:
        count = params.shape.ndims
        if not (-count <= axis < count and axis % count >= batch_dims):
            raise ValueError(f"axis {axis} of shape {params.shape} is not after the batch axes")
        axis %= count
    batch = list(range(batch_dims))
    others = [raw.Range(batch_dims, axis, 1), raw.Range(axis + 1, shapes.rank(params), 1)]
    moved = array.transpose(params, concat([batch, [axis], *others], 0))
    result = _gather_after_batch(moved, indices, batch_dims, ndims)
    skipped = ndims + axis - batch_dims
    order = [
        batch,
        raw.Range(ndims, skipped, 1),
        list(range(batch_dims, ndims)),
        raw.Range(skipped, shapes.rank(result), 1),
    ]
    return array.transpose(result, concat(order, 0))


def _gather_after_batch(params: Tensor, indices: Tensor, batch_dims: int, ndims: int) -> Tensor:
    """Joins the batch axes with the gathered one, and moves each index to its batch entry."""
    dtype = indices.dtype.base_dtype
    indices_shape, params_shape = shapes.shape(indices), shapes.shape(params)
    stride = creation.ones((), dtype)
    sizes = raw.Cast(params_shape, DstT=dtype)
    # Once moved, an index out of range would name another entry's row. This gather refuses it.
    valid = raw.Range(creation.zeros((), dtype), sizes[batch_dims], stride)
    positions = raw.GatherV2(valid, indices, 0)
    for axis in reversed(range(batch_dims)):
        size = sizes[axis]
        stride *= sizes[axis + 1]
        starts = raw.Range(creation.zeros((), dtype), size, creation.ones((), dtype)) * stride
        positions += raw.Reshape(starts, stack([size if i == axis else 1 for i in range(ndims)]))
    positions = raw.Reshape(positions, [-1])
    inner = params_shape[batch_dims + 1 :]
    joined = raw.Prod(params_shape[: batch_dims + 1], [0])
    picked = raw.GatherV2(raw.Reshape(params, concat([[joined], inner], 0)), positions, 0)
    result = raw.Reshape(picked, concat([indices_shape, inner], 0))
    batch = indices.shape[:batch_dims].merge_with(params.shape[:batch_dims])
    result.set_shape(
        batch.concatenate(indices.shape[batch_dims:]).concatenate(params.shape[batch_dims + 1 :])
    )
    return result


def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: TensorLike) -> Tensor:
    """`tf.gather_nd`: puts each batch entry's coordinates in front of its indices."""
    indices = convert_to_tensor(indices, name="indices")
    params = convert_to_tensor(params, name="params")
    if isinstance(batch_dims, Tensor):
        if (value := constant_value(batch_dims)) is None:
            raise TypeError("batch_dims must be known when the graph is built")
        batch_dims = int(value)
    if batch_dims == 0:
        return raw.GatherNd(params, indices)
    ranks = (each.shape.ndims for each in (params, indices))
    if batch_dims < 0 or any(ndims is not None and batch_dims >= ndims for ndims in ranks):
        raise ValueError(
            f"batch_dims = {batch_dims} does not fit params of shape {params.shape} and indices "
            f"of shape {indices.shape}"
        )
    params_shape, indices_shape = shapes.shape(params), shapes.shape(indices)
    batch_shape = params_shape[:batch_dims]
    batch_size = raw.Prod(batch_shape, [0])
    middle_rank = shapes.rank(indices) - batch_dims - 1
    middle_shape = indices_shape[batch_dims:-1]

    dtype = indices.dtype.base_dtype
    lines = [raw.Cast(raw.Range(0, size, 1), DstT=dtype) for size in unstack(batch_shape)]
    grids = [raw.Reshape(grid, [-1]) for grid in array.meshgrid(*lines, indexing="ij")]
    entries = array.transpose(stack(grids))
    table = shapes.shape(entries)
    padded = [table[:1], creation.ones(middle_rank, dtypes.int32), table[1:]]
    entries = raw.Reshape(entries, concat(padded, 0))
    entries = raw.Tile(entries, concat([[1], middle_shape, [1]], 0))

    flat = raw.Reshape(indices, concat([[batch_size], indices_shape[batch_dims:]], 0))
    picked = raw.GatherNd(params, concat([entries, flat], -1))
    return raw.Reshape(picked, concat([batch_shape, shapes.shape(picked)[1:]], 0))
