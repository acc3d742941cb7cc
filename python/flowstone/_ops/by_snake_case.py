"""Every op as TensorFlow's `gen_*_ops` modules spell it, such as `max_pool_grad`."""

import functools
from typing import Any

from flowstone import _engine
from flowstone._framework import raw


@functools.cache
def _op_types() -> dict[str, str]:
    return {op_type.lower(): op_type for op_type in _engine.op_names()}


def __getattr__(name: str) -> Any:
    op = _engine.find_op(_op_types().get(name.replace("_", ""), ""))
    if op is None or name.startswith("__"):
        raise AttributeError(name)
    inferred = {n for a in op.arguments for n in (a.type_attr, a.number_attr, a.type_list_attr)}
    attrs = sorted((a for a in op.attrs if a.name not in inferred), key=lambda a: a.has_default)
    parameters = [*(a.name for a in op.arguments), *(a.name for a in attrs), "name"]

    def build(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(parameters):
            raise TypeError(f"{name} takes at most these arguments: {', '.join(parameters)}")
        return getattr(raw, op.name)(**dict(zip(parameters, args)), **kwargs)

    return build
