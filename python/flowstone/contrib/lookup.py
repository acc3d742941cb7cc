"""`tf.contrib.lookup`: `tf.lookup`, with some arguments under older names."""

import copy
from typing import Any

import flowstone as tf
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone.lookup import _vocabularies
from flowstone.lookup._tables import StaticHashTable
from flowstone.lookup._vocabularies import FastHashSpec, HasherSpec

__getattr__, __dir__ = _lazy_namespace(__name__, parts=["flowstone.lookup"])


class HashTable(StaticHashTable):
    """Tables with one `shared_name` are one table in a session."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        if shared_name:
            initializer = copy.copy(initializer)
            initializer._shared_name = shared_name
        super().__init__(initializer, default_value, name)


def index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = tf.string,
    name: str | None = None,
) -> Any:
    return _vocabularies.index_table_from_tensor(
        mapping, num_oov_buckets, default_value, hasher_spec, dtype, name
    )


def index_to_string_table_from_tensor(
    mapping: Any, default_value: str = "UNK", name: str | None = None
) -> Any:
    return _vocabularies.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    name: str | None = None,
) -> Any:
    return index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    name: str | None = None,
) -> Any:
    return _vocabularies.index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )


def string_to_index(
    tensor: Any, mapping: Any, default_value: int = -1, name: str | None = None
) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: Any, mapping: Any, default_value: str = "UNK", name: str | None = None
) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
