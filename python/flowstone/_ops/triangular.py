"""The one linear operator that programs use: attention layers make their causal masks with it."""

from typing import Any

import flowstone as tf
from flowstone._framework.convert import TensorLike


class LinearOperatorLowerTriangular:
    """The lower triangle of a batch of matrices. The hints change no result."""

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: bool | None = None,
        is_self_adjoint: bool | None = None,
        is_positive_definite: bool | None = None,
        is_square: bool | None = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        if is_square is False:
            raise ValueError("A triangular operator must be square, but is_square is False.")
        with tf.name_scope(name, values=[tril]):
            self._dense = tf.matrix_band_part(tf.convert_to_tensor(tril, name="tril"), -1, 0)
            self._diagonal = tf.matrix_diag_part(self._dense)
        self.name, self.dtype, self.shape = name, self._dense.dtype, self._dense.shape

    def to_dense(self, name: str = "to_dense") -> Any:
        return self._dense

    def diag_part(self, name: str = "diag_part") -> Any:
        return self._diagonal

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"flowstone does not provide LinearOperatorLowerTriangular.{name}")
