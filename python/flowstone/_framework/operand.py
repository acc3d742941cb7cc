"""Python's operators, for tensors and variables."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowstone._framework.tensor import Tensor

# The modules that build ops import Tensor, so they can only be loaded once it exists.
_module = functools.cache(importlib.import_module)


def _binary(name: str, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    def method(self: Operand, other: Any) -> Any:
        return _module("flowstone._framework.operators").binary(name, self, other, reflected)

    return method


def _plain(op_type: str) -> Callable[..., Tensor]:
    def method(*operands: Any) -> Any:
        return getattr(_module("flowstone._framework.raw"), op_type)(*operands)

    return method


class Operand:
    """A subclass has a `graph`, a `dtype` and an `op`, and converts to a tensor."""

    if TYPE_CHECKING:
        graph: Any
        dtype: Any

    # Makes `array + tensor` call the tensor's operator once, instead of once per element.
    __array_priority__ = 100

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __div__, __rdiv__ = _binary("div"), _binary("div", True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", True)
    __lt__ = _plain("Less")
    __le__ = _plain("LessEqual")
    __gt__ = _plain("Greater")
    __ge__ = _plain("GreaterEqual")
    __neg__ = _plain("Neg")
    __invert__ = _plain("LogicalNot")

    def __abs__(self) -> Tensor:
        result: Tensor = _module("flowstone").abs(self)
        return result

    def __getitem__(self, key: Any) -> Tensor:
        result: Tensor = _module("flowstone._ops.slicing").getitem(self, key)
        return result
