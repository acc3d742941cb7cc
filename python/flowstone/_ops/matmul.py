"""Matrix products."""

from __future__ import annotations

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import (
    TensorLike,
    convert_to_tensor,
)
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor

__all__ = ["matmul", "sparse_matmul", "trace"]


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes. The axes before them broadcast."""
    if transpose_a and adjoint_a:
        raise ValueError("Only one of transpose_a and adjoint_a can be True.")
    if transpose_b and adjoint_b:
        raise ValueError("Only one of transpose_b and adjoint_b can be True.")
    # Of a real matrix, the adjoint is the transpose.
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    with name_scope(name, "MatMul", [a, b]) as scope:
        a = convert_to_tensor(a, name="a")
        b = convert_to_tensor(b, name="b")
        ranks = (a.shape.ndims, b.shape.ndims)
        is_hinted = a_is_sparse or b_is_sparse
        if any(not is_hinted if rank is None else rank > 2 for rank in ranks):
            return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=scope)
        if is_hinted and a.dtype.base_dtype == b.dtype.base_dtype == dtypes.float32:
            return sparse_matmul(a, b, flip_a, flip_b, a_is_sparse, b_is_sparse, scope)
        return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)


def sparse_matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of two dense matrices. The hints that they are mostly zero change no result."""
    return raw.SparseMatMul(
        a,
        b,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        a_is_sparse=a_is_sparse,
        b_is_sparse=b_is_sparse,
        name=name,
    )


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices `a` and vectors `b`."""
    with name_scope(name, "MatVec", [a, b]):
        column = matmul(
            a,
            tf.expand_dims(b, -1),
            transpose_a=transpose_a,
            adjoint_a=adjoint_a,
            a_is_sparse=a_is_sparse,
            b_is_sparse=b_is_sparse,
        )
        return tf.squeeze(column, [-1])


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of the diagonal of each matrix."""
    with name_scope(name, "Trace", [x]) as scope:
        return raw.Sum(raw.MatrixDiagPart(convert_to_tensor(x, name="x")), [-1], name=scope)
