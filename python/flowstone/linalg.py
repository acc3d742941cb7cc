"""`tf.linalg`: linear algebra."""

# ruff: noqa: F401

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.array import matrix_diag as diag
from flowstone._ops.array import matrix_diag_part as diag_part
from flowstone._ops.array import matrix_set_diag as set_diag
from flowstone._ops.array import matrix_transpose
from flowstone._ops.array import matrix_transpose as transpose
from flowstone._ops.clip import global_norm
from flowstone._ops.creation import eye
from flowstone._ops.linalg import diag as tensor_diag
from flowstone._ops.linalg import diag_part as tensor_diag_part
from flowstone._ops.linalg import qr
from flowstone._ops.matmul import matmul, matvec, trace
from flowstone._ops.reductions import norm
from flowstone.nn import l2_normalize

__getattr__, __dir__ = _lazy_namespace(__name__)
