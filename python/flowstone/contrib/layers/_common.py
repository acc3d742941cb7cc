"""What turns a layer of `tf.layers` into one of these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf
from flowstone._variables.partitioned import parts_of
from flowstone.contrib.framework._arg_scope import add_arg_scope
from flowstone.contrib.framework._variables import model_variable
from flowstone.contrib.layers.utils import collect_named_outputs, get_variable_collections

_OWN_NAMES = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


def model_scope(
    scope: Any, default_name: str, inputs: Any, reuse: Any, names: dict[str, str] = _OWN_NAMES
) -> Any:
    """A variable scope in which all variables are model variables, renamed by `names`."""

    def get(
        getter: Any, name: str, reuse: Any = None, validate_shape: bool = True, **options: Any
    ) -> Any:
        prefix, slash, last = name.rpartition("/")

        def finish(**given: Any) -> Any:
            return getter(**given, validate_shape=validate_shape, constraint=constraint)

        constraint = options.pop("constraint", None)
        return model_variable(
            prefix + slash + names.get(last, last), custom_getter=finish, **options
        )

    return tf.variable_scope(scope, default_name, [inputs], reuse=reuse, custom_getter=get)


def named_layer(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """One of a family of layers. `repeat` and `stack` derive scopes from its name."""
    function.__name__ = function.__qualname__ = name
    return add_arg_scope(function)


def collect_variables(collections: Any, **variables: Any) -> None:
    for role, variable in variables.items():
        for key in get_variable_collections(collections, role) or ():
            for part in parts_of(variable):
                if part is not None and part not in tf.get_collection_ref(key):
                    tf.add_to_collection(key, part)


def finished(outputs: Any, activation_fn: Any, collections: Any, alias: str) -> Any:
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    return collect_named_outputs(collections, alias, outputs)


def layers_format(data_format: str | None) -> str:
    """A layout such as "NHWC" as `tf.layers` spells it."""
    if data_format not in (None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(f"data_format must be a layout such as NHWC or NCHW, not {data_format!r}.")
    return "channels_first" if (data_format or "").startswith("NC") else "channels_last"


def channel_count(inputs: Any, data_format: str | None) -> int:
    axis = 1 if layers_format(data_format) == "channels_first" else -1
    if not inputs.shape.ndims or inputs.shape.as_list()[axis] is None:
        raise ValueError(f"The number of channels of {inputs.name} is unknown: {inputs.shape}.")
    return int(inputs.shape[axis])
