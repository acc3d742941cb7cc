"""Names that moved from here into the core."""

from typing import Any

import flowstone as tf
from flowstone import nest
from flowstone._ops.ordering import argsort, sort
from flowstone.layers.utils import constant_value as smart_constant_value
from flowstone.layers.utils import smart_cond
from flowstone.train._checkpoint_reader import (
    init_from_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from flowstone.train._global_step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
)

__all__ = [
    "argsort",
    "assert_global_step",
    "create_global_step",
    "get_global_step",
    "get_name_scope",
    "get_or_create_global_step",
    "init_from_checkpoint",
    "is_tensor",
    "list_variables",
    "load_checkpoint",
    "load_variable",
    "nest",
    "smart_cond",
    "smart_constant_value",
    "sort",
]


def get_name_scope() -> str:
    return str(tf.get_default_graph().get_name_scope())


def is_tensor(x: Any) -> bool:
    return isinstance(x, tf.Tensor | tf.SparseTensor | tf.IndexedSlices | tf.Variable)
