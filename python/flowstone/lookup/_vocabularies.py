"""Tables between words and their ids."""

from typing import Any, NamedTuple

import flowstone as tf
from flowstone.lookup._initializers import (
    KeyValueTensorInitializer,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileStringTableInitializer,
)
from flowstone.lookup._tables import LookupInterface, StaticHashTable

__all__ = [
    "FastHashSpec",
    "HasherSpec",
    "IdTableWithHashBuckets",
    "StaticVocabularyTable",
    "StrongHashSpec",
    "index_table_from_file",
    "index_table_from_tensor",
    "index_to_string_table_from_file",
    "index_to_string_table_from_tensor",
]


class HasherSpec(NamedTuple):
    """A hash function: "fasthash", "legacy", or "stronghash" with its key."""

    hasher: str
    key: Any


FastHashSpec = HasherSpec("fasthash", None)


def StrongHashSpec(key: Any) -> HasherSpec:
    if len(key) != 2 or not all(isinstance(half, int) for half in key):
        raise ValueError(f"The key must be two integers, not {key}")
    return HasherSpec("stronghash", key)


class IdTableWithHashBuckets(LookupInterface):
    """Gives the keys that `table` lacks one of `num_oov_buckets` ids after its own."""

    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        super().__init__(key_dtype or (tf.string if table is None else table.key_dtype), tf.int64)
        if table is None and num_oov_buckets <= 0:
            raise ValueError("Without a table, num_oov_buckets must be positive")
        if table is not None and table.value_dtype != tf.int64:
            raise TypeError(f"Ids must be int64, not {table.value_dtype.name}")
        if hasher_spec.hasher not in ("fasthash", "legacy", "stronghash"):
            raise ValueError(f"Unknown hasher {hasher_spec.hasher}")
        self._table, self._buckets, self._hasher = table, num_oov_buckets, hasher_spec
        name = name or ("hash_bucket" if table is None else table.name)
        self.name = name.rstrip("/").rpartition("/")[2]
        self.resource_handle = None if table is None else table.resource_handle

    @property
    def initializer(self) -> Any:
        return tf.no_op() if self._table is None else self._table.initializer

    @property
    def init(self) -> Any:
        return self.initializer

    def size(self, name: str | None = None) -> Any:
        with tf.name_scope(name, f"{self.name}_Size"):
            known = tf.constant(0, tf.int64) if self._table is None else self._table.size()
            return known + self._buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The id of each key. Sparse keys give a sparse result."""
        return self._map_keys(keys, lambda dense: self._ids(dense, name))

    def _ids(self, keys: Any, name: str | None) -> Any:
        if self._table is not None and self._table.key_dtype == tf.int64:
            keys = tf.cast(keys, tf.int64)
        if self._buckets == 0:
            return self._table.lookup(keys, name)
        with tf.name_scope(name, f"{self.name}_Lookup", [keys]):
            buckets = self._hashed(keys if self.key_dtype == tf.string else tf.as_string(keys))
            if self._table is None:
                return buckets
            ids = self._table.lookup(keys)
            buckets = tf.add(buckets, self._table.size())
            return tf.where(tf.not_equal(ids, self._table.default_value), ids, buckets)

    def _hashed(self, words: Any) -> Any:
        hasher, key = self._hasher
        if hasher == "stronghash":
            return tf.string_to_hash_bucket_strong(words, self._buckets, key, name="hash_bucket")
        function = tf.string_to_hash_bucket if hasher == "legacy" else tf.string_to_hash_bucket_fast
        return function(words, self._buckets, name="hash_bucket")


class StaticVocabularyTable(IdTableWithHashBuckets):
    """Ids from an initializer, and after them `num_oov_buckets` for all other keys."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError("num_oov_buckets must be positive")
        table = None if initializer is None else StaticHashTable(initializer, -1)
        super().__init__(table, num_oov_buckets, name=name, key_dtype=lookup_key_dtype)


def _stored_dtype(dtype: Any, num_oov_buckets: int) -> Any:
    if num_oov_buckets < 0:
        raise ValueError(f"num_oov_buckets cannot be negative: {num_oov_buckets}")
    dtype = tf.as_dtype(dtype).base_dtype
    if not dtype.is_integer and dtype != tf.string:
        raise TypeError(f"Keys must be integers or strings, not {dtype.name}")
    return tf.int64 if dtype.is_integer else tf.string


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = tf.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> LookupInterface:
    """From each line of a file to its number."""
    stored = _stored_dtype(key_dtype, num_oov_buckets)
    with tf.name_scope(name, "string_to_index"):
        with tf.name_scope(None, "hash_table"):
            columns = (key_column_index, value_column_index)
            initializer = TextFileIdTableInitializer(
                vocabulary_file, *columns, vocab_size, delimiter, "table_init", stored
            )
            table = StaticHashTable(initializer, default_value)
        if num_oov_buckets == 0:
            return table
        return IdTableWithHashBuckets(table, num_oov_buckets, hasher_spec, key_dtype=key_dtype)


def _positions(vocabulary: Any) -> Any:
    return tf.cast(tf.range(tf.size(vocabulary)), tf.int64)


def index_table_from_tensor(
    vocabulary_list: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = tf.string,
    name: str | None = None,
) -> LookupInterface:
    """From each element of a vector to its position."""
    stored = _stored_dtype(dtype, num_oov_buckets)
    with tf.name_scope(name, "string_to_index"):
        keys = tf.convert_to_tensor(vocabulary_list)
        if _stored_dtype(keys.dtype, 0) != stored:
            raise ValueError(f"Expected {tf.as_dtype(dtype).name} keys, got {keys.dtype.name}")
        ids = _positions(keys)
        with tf.name_scope(None, "hash_table"):
            initializer = KeyValueTensorInitializer(tf.cast(keys, stored), ids, name="table_init")
            table = StaticHashTable(initializer, default_value)
        if num_oov_buckets == 0:
            return table
        return IdTableWithHashBuckets(table, num_oov_buckets, hasher_spec, key_dtype=dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: str = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    """From the number of each line of a file to the line."""
    with tf.name_scope(name, "index_to_string"):
        columns = (key_column_index, value_column_index)
        initializer = TextFileStringTableInitializer(
            vocabulary_file, *columns, vocab_size, delimiter, "table_init"
        )
        return StaticHashTable(initializer, default_value)


def index_to_string_table_from_tensor(
    vocabulary_list: Any, default_value: str = "UNK", name: str | None = None
) -> StaticHashTable:
    """From each position of a vector to its element."""
    with tf.name_scope(name, "index_to_string"):
        words = tf.convert_to_tensor(vocabulary_list, tf.string)
        initializer = KeyValueTensorInitializer(_positions(words), words, name="table_init")
        return StaticHashTable(initializer, default_value)
