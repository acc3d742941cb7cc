"""Moving the values of sparse tensors, and making them dense."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import SparseTensor, as_sparse, known_sizes
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "sparse_concat",
    "sparse_fill_empty_rows",
    "sparse_mask",
    "sparse_merge",
    "sparse_reorder",
    "sparse_reset_shape",
    "sparse_reshape",
    "sparse_retain",
    "sparse_slice",
    "sparse_split",
    "sparse_tensor_to_dense",
    "sparse_to_dense",
    "sparse_to_indicator",
    "sparse_transpose",
]


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A tensor of `default_value`, with `sparse_values` at `sparse_indices`.

    Indices are always checked against the shape; `validate_indices` also wants them sorted and
    distinct.
    """
    dense: Tensor = raw.SparseToDense(
        sparse_indices,
        output_shape,
        sparse_values,
        default_value,
        validate_indices=validate_indices,
        name=name,
    )
    return dense


def sparse_tensor_to_dense(
    sp_input: Any,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """The dense tensor that `sp_input` stands for."""
    x = as_sparse(sp_input)
    return sparse_to_dense(
        x.indices, x.dense_shape, x.values, default_value, validate_indices, name
    )


def sparse_to_indicator(sp_input: Any, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """For each row of ids, `vocab_size` booleans that say which ids it has."""
    ids = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [ids]) as scope:
        present = ids._with_values(tf.fill(tf.expand_dims(tf.shape(ids.indices)[0], 0), True))
        merged = _merge([ids], present, [vocab_size], already_sorted=False)
        return sparse_tensor_to_dense(merged, False, validate_indices=False, name=scope)


def sparse_merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: Any,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """`sp_values`, with the ids in place of the last coordinate. A list of ids gives several."""
    if isinstance(sp_ids, (SparseTensor, tf.SparseTensorValue)):
        sp_ids, vocab_size = [sp_ids], [vocab_size]
    if len(sp_ids) != len(vocab_size):
        raise ValueError("sp_ids and vocab_size must have equal lengths")
    with name_scope(name, "SparseMerge", [*sp_ids, sp_values]):
        return _merge(
            list(map(as_sparse, sp_ids)), as_sparse(sp_values), vocab_size, already_sorted
        )


def _merge(
    ids: list[SparseTensor], x: SparseTensor, sizes: Sequence[Any], already_sorted: bool
) -> SparseTensor:
    columns = [tf.expand_dims(tf.cast(part.values, dtypes.int64), 1) for part in ids]
    sizes = [tf.cast(size, dtypes.int64) for size in sizes]
    indices = tf.concat([ids[0].indices[:, :-1], *columns], 1)
    shape = tf.concat([ids[0].dense_shape[:-1], sizes], 0)
    merged = SparseTensor(indices, x.values, shape)
    if already_sorted:
        return merged
    merged = sparse_reorder(merged)
    return SparseTensor(merged.indices, merged.values, shape)


def sparse_reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same tensor with its entries in row-major order."""
    x = as_sparse(sp_input)
    indices, values = raw.SparseReorder(*x._components, name=name)
    return SparseTensor(indices, values, known_sizes(x) or tf.identity(x.dense_shape))


def sparse_reshape(sp_input: Any, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """The same elements in another shape, of which one size may be -1."""
    x = as_sparse(sp_input)
    shape = tf.cast(shape, dtypes.int64)
    with name_scope(name, "SparseReshape", [x]) as scope:
        indices, sizes = raw.SparseReshape(x.indices, x.dense_shape, shape, name=scope)
        old, wanted = known_sizes(x), constant_value(shape)
        if old is not None and wanted is not None:
            sizes = _resolve_sizes(old, wanted.tolist())
        return SparseTensor(indices, tf.identity(x.values), sizes)


def _resolve_sizes(old: list[int], wanted: list[int]) -> list[int]:
    total = int(np.prod(old, dtype=object))
    given = int(np.prod([size for size in wanted if size != -1], dtype=object))
    sizes = [total // given if size == -1 and given else size for size in wanted]
    if wanted.count(-1) > 1 or min(sizes, default=0) < 0 or np.prod(sizes, dtype=object) != total:
        raise ValueError(f"Cannot reshape a sparse tensor of shape {old} to {wanted}")
    return sizes


def sparse_reset_shape(sp_input: Any, new_shape: TensorLike = None) -> SparseTensor:
    """The same entries in a shape that is no smaller, or by default in the smallest that fits."""
    x = as_sparse(sp_input)
    indices, values, old = (tf.identity(part) for part in x._components)
    if new_shape is None:
        last = tf.reduce_max(indices, axis=0)
        zero = tf.constant(0, dtypes.int64)
        return SparseTensor(indices, values, tf.maximum(zero, tf.add(last, tf.ones_like(old))))
    new = convert_to_tensor(new_shape)
    new.shape.with_rank(1).merge_with(old.shape)
    new = tf.cast(new, dtypes.int64)
    sizes, wanted = known_sizes(x), constant_value(new)
    if sizes is not None and wanted is not None:
        if np.any(wanted < sizes):
            raise ValueError(f"The new shape {wanted.tolist()} is smaller than the old, {sizes}")
        return SparseTensor(indices, values, wanted)
    fits = tf.equal(tf.size(old), tf.size(new)) & tf.reduce_all(old <= new)
    with tf.control_dependencies([tf.Assert(fits, ["The shape", old, "does not fit in", new])]):
        return SparseTensor(indices, values, tf.identity(new))


def sparse_retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """The entries for which `to_retain` is true."""
    x = as_sparse(sp_input)
    mask = convert_to_tensor(to_retain)
    mask.shape.with_rank(1).merge_with(x.values.shape)
    kept = tf.reshape(tf.where(mask), [-1])
    indices, values = tf.gather(x.indices, kept), tf.gather(x.values, kept)
    return SparseTensor(indices, values, tf.identity(x.dense_shape))


def sparse_mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> Any:
    """The slices of `a` whose indices are not in `mask_indices`."""
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(tf.gather(a.values, kept, name=scope), indices, a.dense_shape)


def sparse_transpose(
    sp_input: Any, perm: TensorLike = None, name: str | None = None
) -> SparseTensor:
    """Axis i of the result is axis `perm[i]`. The default reverses the axes."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseTranspose", [x]):
        if perm is None:
            rank = tf.rank(x)
            perm = (rank - 1) - tf.range(0, rank, 1)
        indices = tf.transpose(tf.gather(tf.transpose(x.indices), perm))
        order, sizes = constant_value(convert_to_tensor(perm)), known_sizes(x)
        if order is not None and sorted(order) != list(range(len(sizes or order))):
            raise ValueError(f"{order.tolist()} is not a permutation of the axes")
        if order is not None and sizes is not None:
            shape = [sizes[axis] for axis in order]
        else:
            shape = tf.gather(x.dense_shape, perm)
        return sparse_reorder(SparseTensor(indices, x.values, shape))


def sparse_concat(
    axis: Any,
    sp_inputs: Sequence[Any],
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: int | None = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """Joins along `axis`. The other axes must agree, unless they may expand to the largest."""
    axis = renamed("axis", axis, "concat_dim", concat_dim)
    parts = [as_sparse(x) for x in sp_inputs]
    if len(parts) == 1:
        return parts[0]
    shapes = [x.dense_shape for x in parts]
    if expand_nonconcat_dim or expand_nonconcat_dims:
        most = tf.reduce_max(tf.concat([tf.reshape(shape, [1, -1]) for shape in shapes], 0), 0)
        shapes = [
            tf.concat([most[:axis], own[-1:], []], 0)
            if axis == -1
            else tf.concat([most[:axis], own[axis : axis + 1], most[axis + 1 :]], 0)
            for own in shapes
        ]
    indices, values, shape = raw.SparseConcat(
        [x.indices for x in parts], [x.values for x in parts], shapes, concat_dim=axis, name=name
    )
    known: list[Any] = [known_sizes(x) for x in parts]
    if None not in known and -len(known[0]) <= axis < len(known[0]):
        sizes = np.max(known, axis=0)
        sizes[axis] = sum(own[axis] for own in known)
        shape = convert_to_tensor(sizes, dtypes.int64)
    return SparseTensor(indices, values, shape)


def sparse_split(
    keyword_required: None = None,
    sp_input: Any = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
    split_dim: TensorLike = None,
) -> list[SparseTensor]:
    """Cuts `axis` into `num_split` parts, of which the first may be longer by one."""
    axis = renamed("axis", axis, "split_dim", split_dim)
    if keyword_required is not None or sp_input is None or num_split is None or axis is None:
        raise ValueError("sparse_split needs sp_input, num_split and axis, by keyword")
    parts = raw.SparseSplit(axis, *as_sparse(sp_input)._components, num_split=num_split, name=name)
    return [SparseTensor(*part) for part in zip(*parts, strict=True)]


def sparse_slice(
    sp_input: Any, start: TensorLike, size: TensorLike, name: str | None = None
) -> SparseTensor:
    """The box of `size` at `start`, cut off at the tensor's ends."""
    x = as_sparse(sp_input)
    start, size = convert_to_tensor(start, dtypes.int64), convert_to_tensor(size, dtypes.int64)
    with name_scope(name, "SparseSlice", [x]) as scope:
        return SparseTensor(*raw.SparseSlice(*x._components, start, size, name=scope))


def sparse_fill_empty_rows(
    sp_input: Any, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Starts each empty row with `default_value`, and tells which rows were empty."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseFillEmptyRows", [x]):
        default = convert_to_tensor(default_value, x.dtype.base_dtype)
        indices, values, was_empty, _ = raw.SparseFillEmptyRows(*x._components, default)
        return SparseTensor(indices, values, x.dense_shape), was_empty


def expand_dims(sp_input: Any, axis: TensorLike = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of size 1, by default at the end."""
    x = as_sparse(sp_input)
    with name_scope(name, "expand_dims", [x]):
        rank = x.dense_shape.shape.with_rank(1).as_list()[0]
        if rank is None:
            rank = tf.rank(x)
        axis = convert_to_tensor(-1 if axis is None else axis, dtypes.int32, "axis")
        axis = tf.where(axis >= 0, axis, axis + rank + 1)
        zeros = tf.zeros([tf.shape(x.indices)[0], 1], dtypes.int64)
        before = tf.slice(x.indices, [0, 0], [-1, axis])
        indices = tf.concat([before, zeros, tf.slice(x.indices, [0, axis], [-1, -1])], 1)
        one = tf.constant([1], dtypes.int64, name="new_shape")
        outer, inner = tf.slice(x.dense_shape, [0], [axis]), tf.slice(x.dense_shape, [axis], [-1])
        return SparseTensor(indices, x.values, tf.concat([outer, one, inner], 0))


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    """A matrix with ones on its diagonal."""

    def as_size(size: TensorLike, label: str) -> Any:
        if isinstance(size, int):
            return convert_to_tensor(size, dtypes.int64, label)
        return tf.cast(size, dtypes.int64)

    with name_scope(name, "eye", [num_rows, num_columns]):
        rows = as_size(num_rows, "num_rows")
        columns = rows if num_columns is None else as_size(num_columns, "num_columns")
        length = tf.minimum(rows, columns)
        diagonal = tf.range(length, dtype=dtypes.int64)
        indices = tf.stack([diagonal, diagonal], axis=1)
        return SparseTensor(indices, tf.ones(length, dtype), [rows, columns])
