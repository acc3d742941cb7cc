"""The collections that layers put their outputs and variables in."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import flowstone as tf
from flowstone.layers.utils import constant_value as constant_value
from flowstone.layers.utils import smart_cond as smart_cond


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    tensor.aliases = [*getattr(tensor, "aliases", ()), alias.removesuffix("/")]
    return tensor


def get_tensor_aliases(tensor: Any) -> list[str]:
    return getattr(tensor, "aliases", [tensor.name.removesuffix(":0")])


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    """Adds `outputs` to the collections, under a name for `convert_collection_to_dict`."""
    if collections:
        tf.add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    tensors = tf.get_collection(collection)
    if clear_collection:
        tf.get_default_graph().clear_collection(collection)
    return OrderedDict((alias, x) for x in tensors for alias in get_tensor_aliases(x))


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    """A layer takes one list for all its variables, or a dict with one for each name."""
    if isinstance(variables_collections, dict):
        return variables_collections.get(name)
    return variables_collections


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    if (shape.ndims or 0) < min_rank or shape.as_list()[-1] is None:
        raise ValueError(f"{shape} needs a rank of at least {min_rank} and a known last size.")
    return int(shape[-1])
