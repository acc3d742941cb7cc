"""Decompositions and solvers over the last two axes, and the diagonal of a whole tensor."""

from __future__ import annotations

import math
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.operand import Operand
from flowstone._framework.scopes import name_scope

__all__ = [
    "cholesky",
    "cholesky_solve",
    "cross",
    "diag",
    "diag_part",
    "matrix_band_part",
    "matrix_determinant",
    "matrix_inverse",
    "matrix_solve",
    "matrix_solve_ls",
    "matrix_square_root",
    "matrix_triangular_solve",
    "qr",
    "self_adjoint_eig",
    "self_adjoint_eigvals",
    "svd",
]


def diag(diagonal: TensorLike, name: str | None = None) -> Any:
    """Zeros of shape s + s, with `diagonal`, of shape s, where both halves of the index agree."""
    return raw.Diag(diagonal, name=name)


def diag_part(input: TensorLike, name: str | None = None) -> Any:
    """The inverse of `diag`."""
    return raw.DiagPart(input, name=name)


def matrix_band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: str | None = None
) -> Any:
    """Keeps this many diagonals below and above the main one, or all where a count is negative."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def adjoint(matrix: TensorLike, name: str | None = None) -> Any:
    with name_scope(name, "adjoint", [matrix]):
        return tf.matrix_transpose(convert_to_tensor(matrix, name="matrix"), conjugate=True)


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Any:
    """The cross product along the last axis, which has size 3."""
    return raw.Cross(a, b, name=name)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Any:
    """(q, r) for each matrix: q has orthonormal columns, and r is upper triangular."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)


def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """(lu, p): both triangular factors in one matrix, and the order of the rows they give."""
    return raw.Lu(input, output_idx_type=output_idx_type, name=name)


def cholesky(input: TensorLike, name: str | None = None) -> Any:
    """The lower triangular l with l @ l.T == input, of which only the lower triangle is read."""
    return raw.Cholesky(input, name=name)


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """(s, u, v) with u @ diag(s) @ v.T == tensor and s descending, or s alone."""
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (s, u, v) if compute_uv else s


def self_adjoint_eig(tensor: TensorLike, name: str | None = None) -> Any:
    """Ascending eigenvalues, and eigenvectors as columns. Only the lower triangle is read."""
    return tuple(raw.SelfAdjointEigV2(tensor, compute_v=True, name=name))


def self_adjoint_eigvals(tensor: TensorLike, name: str | None = None) -> Any:
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name).e


def matrix_determinant(input: TensorLike, name: str | None = None) -> Any:
    return raw.MatrixDeterminant(input, name=name)


def slogdet(input: TensorLike, name: str | None = None) -> Any:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return raw.LogMatrixDeterminant(input, name=name)


def logdet(matrix: TensorLike, name: str | None = None) -> Any:
    """The logarithm of the determinant of a positive definite matrix."""
    with name_scope(name, "logdet", [matrix]):
        return 2.0 * tf.reduce_sum(raw.Log(raw.MatrixDiagPart(cholesky(matrix))), [-1])


def matrix_inverse(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Any:
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


def matrix_square_root(input: TensorLike, name: str | None = None) -> Any:
    """The principal r with r @ r == input, or NaN where that is not real."""
    return raw.MatrixSquareRoot(input, name=name)


def expm(input: TensorLike, name: str | None = None) -> Any:
    """The matrix exponential."""
    # A matrix is halved until its norm is at most 1, where 18 Taylor terms reach float64's
    # precision, and the result is squared as often.
    with name_scope(name, "matrix_exponential", [input]):
        given = convert_to_tensor(input, name="input")
        if not given.dtype.is_floating:
            raise ValueError(f"expm needs a floating matrix, got {given.dtype.name}")
        x = tf.cast(given, dtypes.float64)
        norm = tf.reduce_max(tf.reduce_sum(tf.abs(x), -1, keepdims=True), -2, keepdims=True)
        halvings = tf.ceil(tf.log(tf.maximum(tf.stop_gradient(norm), 1.0)) / math.log(2))
        halvings = tf.where(tf.is_finite(halvings), halvings, tf.zeros_like(halvings))
        x *= 0.5**halvings
        power = one = raw.MatrixDiag(tf.ones_like(raw.MatrixDiagPart(x)))
        for term in range(18, 0, -1):
            power = one + tf.matmul(x, power) / term

        def square(done: Any, matrices: Any) -> Any:
            is_due = tf.broadcast_to(done < halvings, tf.shape(matrices))
            return done + 1, tf.where(is_due, tf.matmul(matrices, matrices), matrices)

        most, start = tf.reduce_max(halvings), tf.constant(0, dtypes.float64)
        invariants = [start.shape, tf.TensorShape(None)]
        _, power = tf.while_loop(lambda done, _: done < most, square, [start, power], invariants)
        power.set_shape(given.shape)
        return tf.cast(power, given.dtype.base_dtype)


def matrix_solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Any:
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def matrix_triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Any:
    """Solves with one triangle of `matrix`. The other is not read."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Any:
    """Solves a @ x == rhs, given `cholesky(a)`."""
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)


def matrix_solve_ls(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Any:
    """The least-squares solution of least norm. Only `fast=False` copes with deficient rank."""
    if isinstance(l2_regularizer, Operand):
        l2_regularizer = tf.cast(l2_regularizer, dtypes.float64)
    return raw.MatrixSolveLs(matrix, rhs, l2_regularizer, fast=fast, name=name)


def _compact_diagonals(diagonals: Any, form: str) -> Any:
    """[..., 3, n]: the diagonals above, on and below the main one, each aligned by row."""
    if form == "compact":
        return convert_to_tensor(diagonals)
    if form == "matrix":
        matrix = convert_to_tensor(diagonals)
        diagonals = [raw.MatrixDiagPart(raw.Roll(matrix, shift, -1)) for shift in (-1, 0, 1)]
    elif form != "sequence":
        raise ValueError(f"diagonals_format is 'compact', 'sequence' or 'matrix', got {form!r}")
    above, main, below = map(convert_to_tensor, diagonals)
    # The outer diagonals may come with or without the element that lies outside the matrix.
    zero = tf.zeros_like(main[..., :1])
    size = tf.shape(main)[-1]

    def padding(outer: Any) -> Any:
        return zero[..., : size - tf.shape(outer)[-1]]

    above, below = tf.concat([above, padding(above)], -1), tf.concat([padding(below), below], -1)
    return tf.stack([above, main, below], -2)


def tridiagonal_solve(
    diagonals: Any,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
) -> Any:
    """Solves tridiagonal systems in linear time. `rhs` holds matrices or vectors."""
    bands, rhs = _compact_diagonals(diagonals, diagonals_format), convert_to_tensor(rhs)
    is_vector = rhs.shape.ndims is not None and rhs.shape.ndims + 1 == bands.shape.ndims
    if is_vector:
        rhs = tf.expand_dims(rhs, -1)
    elif transpose_rhs:
        rhs = tf.matrix_transpose(rhs)
    x = raw.TridiagonalSolve(bands, rhs, partial_pivoting=partial_pivoting, name=name)
    return tf.squeeze(x, [-1]) if is_vector else x


def tridiagonal_matmul(
    diagonals: Any, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Any:
    """The product of tridiagonal matrices and the matrices `rhs`."""
    with name_scope(name, "TridiagonalMatMul", [rhs]):
        bands = tf.expand_dims(_compact_diagonals(diagonals, diagonals_format), -1)
        above, main, below = tf.unstack(bands, 3, -3)
        rhs = convert_to_tensor(rhs, bands.dtype.base_dtype)
        edge = tf.zeros_like(rhs[..., :1, :])
        from_next = tf.concat([above[..., :-1, :] * rhs[..., 1:, :], edge], -2)
        from_previous = tf.concat([edge, below[..., 1:, :] * rhs[..., :-1, :]], -2)
        return main * rhs + from_next + from_previous
