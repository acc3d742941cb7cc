"""`tf.linalg`: linear algebra."""

# ruff: noqa: F401

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.array import matrix_diag as diag
from flowstone._ops.array import matrix_diag_part as diag_part
from flowstone._ops.array import matrix_set_diag as set_diag
from flowstone._ops.array import matrix_transpose
from flowstone._ops.array import matrix_transpose as transpose
from flowstone._ops.clip import global_norm
from flowstone._ops.contraction import einsum, tensordot
from flowstone._ops.creation import eye
from flowstone._ops.linalg import (
    adjoint,
    cholesky,
    cholesky_solve,
    cross,
    expm,
    logdet,
    lu,
    qr,
    slogdet,
    svd,
    tridiagonal_matmul,
    tridiagonal_solve,
)
from flowstone._ops.linalg import diag as tensor_diag
from flowstone._ops.linalg import diag_part as tensor_diag_part
from flowstone._ops.linalg import matrix_band_part as band_part
from flowstone._ops.linalg import matrix_determinant as det
from flowstone._ops.linalg import matrix_inverse as inv
from flowstone._ops.linalg import matrix_solve as solve
from flowstone._ops.linalg import matrix_solve_ls as lstsq
from flowstone._ops.linalg import matrix_square_root as sqrtm
from flowstone._ops.linalg import matrix_triangular_solve as triangular_solve
from flowstone._ops.linalg import self_adjoint_eig as eigh
from flowstone._ops.linalg import self_adjoint_eigvals as eigvalsh
from flowstone._ops.matmul import matmul, matvec, trace
from flowstone._ops.reductions import norm
from flowstone._ops.triangular import LinearOperatorLowerTriangular
from flowstone.nn import l2_normalize

__getattr__, __dir__ = _lazy_namespace(__name__)
