"""Arithmetic on sparse tensors, and sums of chosen rows."""

from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.sparse_tensor import (
    SparseTensor,
    SparseTensorValue,
    as_sparse,
    known_sizes,
)
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import renamed

__all__ = [
    "confusion_matrix",
    "edit_distance",
    "sparse_add",
    "sparse_maximum",
    "sparse_minimum",
    "sparse_reduce_max",
    "sparse_reduce_max_sparse",
    "sparse_reduce_sum",
    "sparse_reduce_sum_sparse",
    "sparse_segment_mean",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
    "sparse_softmax",
    "sparse_tensor_dense_matmul",
]


def sparse_add(a: Any, b: Any, threshold: TensorLike = None, thresh: TensorLike = None) -> Any:
    """`a + b`, which is sparse if both are. A sum of two entries below `threshold` is dropped."""
    threshold = renamed("threshold", threshold, "thresh", thresh)
    if not isinstance(a, (SparseTensor, SparseTensorValue)):
        a, b = b, a
    a = as_sparse(a)
    if not isinstance(b, (SparseTensor, SparseTensorValue)):
        return raw.SparseTensorDenseAdd(*a._components, b)
    b = as_sparse(b)
    least = convert_to_tensor(
        0 if threshold is None else threshold, a.dtype.base_dtype.real_dtype, "threshold"
    )
    indices, values, shape = raw.SparseAdd(*a._components, *b._components, least)
    a.shape.merge_with(b.shape)
    return SparseTensor(indices, values, known_sizes(a) or known_sizes(b) or shape)


def _extremum(op_type: str, sp_a: Any, sp_b: Any, name: str | None) -> SparseTensor:
    a, b = as_sparse(sp_a), as_sparse(sp_b)
    with name_scope(name, op_type, [a, b]) as scope:
        indices, values = getattr(raw, op_type)(*a._components, *b._components, name=scope)
    return SparseTensor(indices, values, a.dense_shape)


def sparse_maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The greater of each pair of elements, where a missing one is zero."""
    return _extremum("SparseSparseMaximum", sp_a, sp_b, name)


def sparse_minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The lesser of each pair of elements, where a missing one is zero."""
    return _extremum("SparseSparseMinimum", sp_a, sp_b, name)


def sparse_tensor_dense_matmul(
    sp_a: Any,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The dense product of a sparse matrix and a dense one."""
    a = as_sparse(sp_a)
    with name_scope(name, "SparseTensorDenseMatMul", [a, b]):
        product: Tensor = raw.SparseTensorDenseMatMul(
            *a._components, convert_to_tensor(b, name="b"), adjoint_a=adjoint_a, adjoint_b=adjoint_b
        )
        return product


def sparse_softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax of the stored values along the last axis."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseSoftmax", [x]):
        return x._with_values(raw.SparseSoftmax(*x._components))


def _reduction(op_type: str, name: str) -> Any:
    def reduce(
        sp_input: Any,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        reduction_axes: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Any:
        """Reduces the stored values over `axis`, by default all. Where none is stored, gives 0."""
        x = as_sparse(sp_input)
        keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
        axis = renamed("axis", axis, "reduction_axes", reduction_axes)
        if axis is None:
            rank = x.shape.ndims
            axis = tf.range(tf.rank(x)) if rank is None else tf.constant([*range(rank)], tf.int32)
        result = getattr(raw, op_type)(*x._components, axis, keep_dims=bool(keepdims))
        return result if isinstance(result, Tensor) else SparseTensor(*result)

    reduce.__name__ = reduce.__qualname__ = name
    return reduce


sparse_reduce_sum = _reduction("SparseReduceSum", "sparse_reduce_sum")
sparse_reduce_max = _reduction("SparseReduceMax", "sparse_reduce_max")
sparse_reduce_sum_sparse = _reduction("SparseReduceSumSparse", "sparse_reduce_sum_sparse")
sparse_reduce_max_sparse = _reduction("SparseReduceMaxSparse", "sparse_reduce_max_sparse")


def _segment_reduction(op_type: str, function_name: str) -> Any:
    def reduce(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        name: str | None = None,
        num_segments: TensorLike = None,
    ) -> Any:
        """Reduces the rows `data[indices]` that share an id. Ids must be sorted."""
        if num_segments is None:
            return getattr(raw, op_type)(data, indices, segment_ids, name=name)
        counted = getattr(raw, f"{op_type}WithNumSegments")
        return counted(data, indices, segment_ids, num_segments, name=name)

    reduce.__name__ = reduce.__qualname__ = function_name
    return reduce


sparse_segment_sum = _segment_reduction("SparseSegmentSum", "sparse_segment_sum")
sparse_segment_mean = _segment_reduction("SparseSegmentMean", "sparse_segment_mean")
sparse_segment_sqrt_n = _segment_reduction("SparseSegmentSqrtN", "sparse_segment_sqrt_n")


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """The Levenshtein distances along the last axis, over the truth's lengths if normalized."""
    parts = (*as_sparse(hypothesis)._components, *as_sparse(truth)._components)
    distances: Tensor = raw.EditDistance(*parts, normalize=normalize, name=name)
    return distances


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: TensorLike = None,
) -> Any:
    """Element [i, j] counts the examples with the label i and the prediction j."""
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        labels = convert_to_tensor(labels, name="labels")
        predictions = convert_to_tensor(predictions, name="predictions")
        labels, predictions = _as_classes(labels), _as_classes(predictions)
        if num_classes is None:
            size = tf.maximum(tf.reduce_max(predictions), tf.reduce_max(labels)) + 1
        else:
            size = num_classes
        values = tf.ones_like(predictions, dtype) if weights is None else tf.cast(weights, dtype)
        shape = tf.stack([size, size])
        counts = SparseTensor(
            tf.stack([labels, predictions], axis=1), values, tf.cast(shape, dtypes.int64)
        )
        # The sum checks every class against the shape.
        return sparse_add(tf.zeros(tf.cast(shape, dtypes.int32), dtype), counts)


def _as_classes(x: Tensor) -> Any:
    """A vector, or a matrix of one column, as a vector of int64."""
    if x.shape.ndims is None:
        x = tf.reshape(x, tf.shape(x)[:1])
    elif x.shape.ndims == 2:
        x = tf.squeeze(x, [-1])
    return tf.cast(x, dtypes.int64)
