"""An output of an operation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from flowstone._framework import dtypes
from flowstone._framework.defaults import run_in_session
from flowstone._framework.operand import Operand
from flowstone._framework.tensor_shape import TensorShape, as_shape

if TYPE_CHECKING:
    from flowstone._engine import Endpoint, Node
    from flowstone._framework.graph import Graph
    from flowstone._framework.operation import Operation

__all__ = ["Tensor"]


class Tensor(Operand):
    """A value that a run can compute. Tensors compare and hash by identity."""

    # Unknown dimensions equal only themselves, so the shape is kept until it is refined.
    _shape = TensorShape(None)
    _sizes: tuple[int | None, ...] | None = None

    def __init__(self, graph: Graph, node: Node, endpoint: Endpoint) -> None:
        self.graph: Graph = graph
        self._node = node
        self._endpoint = endpoint
        dtype = dtypes._BY_NUMBER[node.dtype(endpoint[1])]
        self.dtype: dtypes.DType = dtype._as_ref if node.is_ref(endpoint[1]) else dtype

    @property
    def op(self) -> Operation:
        return self.graph._operation(self._endpoint[0])

    @property
    def value_index(self) -> int:
        return self._endpoint[1]

    @property
    def name(self) -> str:
        return f"{self._node.name}:{self._endpoint[1]}"

    @property
    def device(self) -> str:
        return self._node.device

    @property
    def shape(self) -> TensorShape:
        sizes = self._node.shape(self._endpoint[1])
        if sizes != self._sizes:
            self._shape, self._sizes = TensorShape(sizes), sizes
        return self._shape

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. A contradiction is a ValueError."""
        self._node.refine_shape(self._endpoint[1], as_shape(shape)._sizes)

    def consumers(self) -> list[Operation]:
        return [self.graph._operation(node) for node in self._node.consumers(self._endpoint[1])]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return run_in_session(self, feed_dict, session)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"Tensor '{self.name}' has no value until a run, so it cannot be a Python bool. "
            "Use `is not None` to test for a tensor, and tf.cond to branch on its value."
        )

    def __iter__(self) -> NoReturn:
        raise TypeError(f"Tensor '{self.name}' is not iterable; use tf.unstack or an index")

    def __copy__(self) -> Tensor:
        return self

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"
