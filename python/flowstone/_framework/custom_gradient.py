"""Functions that bring their own gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from flowstone import nest
from flowstone._framework import raw
from flowstone._framework.convert import convert_n_to_tensor, convert_to_tensor
from flowstone._framework.graph import graph_of
from flowstone._framework.operation import Operation
from flowstone._framework.tensor import Tensor
from flowstone._variables.lists import trainable_variables, trainable_variables_behind
from flowstone._variables.variable import Variable

__all__ = ["custom_gradient"]

_CAPTURES = ("Switch", "RefSwitch", "Enter", "RefEnter")


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates `f(*xs)`, which returns `(ys, grad_fn)`, so that it returns `ys`.

    `grad_fn(*grad_ys)` gives the gradients of the xs. If `f` uses trainable variables, it takes
    the keyword `variables` too, and returns a pair: the gradients of the xs and of those.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError(f"A custom_gradient function takes no keywords: {sorted(kwargs)}")
        with graph_of(args).as_default() as graph:
            xs = [convert_to_tensor(x) for x in args]
            last_id = graph._last_id
            result, grad_fn = f(*xs)
            ys = convert_n_to_tensor(nest.flatten(result))
            variables = _variables_for(grad_fn, xs, ys, last_id)
            name = f"CustomGradient-{len(graph._custom_gradients)}"
            graph._custom_gradients[name] = functools.partial(_rule, grad_fn, len(ys), variables)
            with graph.gradient_override_map({"IdentityN": name}):
                outputs = raw.IdentityN([*ys, *xs, *variables])
        return nest.pack_sequence_as(result, outputs[: len(ys)])

    return decorated


def _variables_for(
    grad_fn: Callable[..., Any], xs: list[Tensor], ys: list[Tensor], last_id: int
) -> list[Variable]:
    """The trainable variables that the nodes after `last_id` use, other than through `xs`."""
    import inspect

    own = {t for v in trainable_variables() for t in (v._variable, v._snapshot)}

    def follows(tensor: Tensor) -> bool:
        is_inside = tensor.op._id > last_id or tensor.op.type in _CAPTURES
        return (is_inside or tensor in own) and tensor not in xs

    variables = trainable_variables_behind(ys, follows)
    parameters = inspect.signature(grad_fn).parameters
    if "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return variables
    # As in TensorFlow, an existing variable of the default kind may serve as a constant.
    if needy := [v.name for v in variables if v._is_resource or v.op._id > last_id]:
        raise TypeError(f"The function uses {needy}, so its grad_fn must take 'variables'")
    return []


def _rule(
    grad_fn: Callable[..., Any], count: int, variables: list[Variable], op: Operation, *grads: Any
) -> list[Any]:
    if variables:
        of_xs, of_variables = grad_fn(*grads[:count], variables=variables)
        if len(of_variables) != len(variables):
            raise ValueError(
                f"grad_fn returned {len(of_variables)} gradients for {len(variables)} variables"
            )
    else:
        of_xs, of_variables = grad_fn(*grads[:count]), []
    return [*[None] * count, *nest.flatten(of_xs), *of_variables]
