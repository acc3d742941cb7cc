"""Python functions as nodes."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowstone import _engine, errors
from flowstone._framework import dtypes, raw
from flowstone._framework.arrays import string_array
from flowstone._framework.graph import graph_of

__all__ = ["numpy_function", "py_func"]

_ERROR_CODES: list[tuple[Any, int]] = [
    ((ValueError, TypeError), errors.INVALID_ARGUMENT),
    (StopIteration, errors.OUT_OF_RANGE),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (NotImplementedError, errors.UNIMPLEMENTED),
    (Exception, errors.UNKNOWN),
]


class _Function:
    """Its graph alone keeps this alive, and with it whatever the function refers to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


_functions: weakref.WeakValueDictionary[str, _Function] = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


def _as_output(value: Any, position: int, wanted: dtypes.DType) -> NDArray[Any]:
    array = np.asarray(value)
    found = dtypes.as_dtype(array.dtype)
    if found is not wanted:
        raise TypeError(f"result {position} is {found.name}, but Tout says {wanted.name}")
    return string_array(value) if found is dtypes.string else array


def _as_outputs(returned: Any, output_dtypes: list[int]) -> list[NDArray[Any]]:
    if returned is None:
        returned = []
    elif not isinstance(returned, (list, tuple)):
        returned = [returned]
    if len(returned) != len(output_dtypes):
        raise ValueError(f"it returned {len(returned)} values, but Tout has {len(output_dtypes)}")
    return [
        _as_output(value, i, dtypes.as_dtype(output_dtypes[i])) for i, value in enumerate(returned)
    ]


def _call(token: str, inputs: list[NDArray[Any]], output_dtypes: list[int]) -> list[Any]:
    entry = _functions.get(token)
    if entry is None:
        raise errors.NotFoundError(
            None, None, f"The Python function {token} is not here: a saved graph cannot hold one"
        )
    try:
        arguments = [array if array.ndim else array[()] for array in inputs]
        return _as_outputs(entry.function(*arguments), output_dtypes)
    except errors.OpError:
        raise
    except Exception as error:
        import traceback

        code = next(code for kinds, code in _ERROR_CODES if isinstance(error, kinds))
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
        where = f" (raised at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
        message = f"{type(error).__name__} in {token}: {error}{where}"
        raise errors._from_engine(code, message, None) from error


_engine.set_py_func_caller(_call)


def py_func(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Calls `func` during a run with NumPy values for `inp`. It returns values of types `Tout`.

    Gives a list of tensors if `Tout` is a list, and one tensor otherwise. Unless `stateful`, a
    run may share one call between nodes that have the same inputs.
    """
    if not callable(func):
        raise ValueError(f"func must be callable, not {func!r}")
    token = f"pyfunc_{next(_serial_numbers)}"
    is_list = isinstance(Tout, (list, tuple))
    build = raw.PyFunc if stateful else raw.PyFuncStateless
    outputs = build(inp, token=token, Tout=Tout if is_list else [Tout], name=name)
    entry = _functions[token] = _Function(func)
    graph_of(inp)._py_funcs.append(entry)
    return outputs if is_list else outputs[0]


def numpy_function(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,
    name: str | None = None,
) -> Any:
    """A stateful `py_func`."""
    return py_func(func, inp, Tout, name=name)
