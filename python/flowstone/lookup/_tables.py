"""Hash tables in the session."""

from collections.abc import Callable, Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone.train._saveables import SaveableObject, SaveSpec

__all__ = ["HashTable", "LookupInterface", "MutableHashTable", "StaticHashTable"]


class LookupInterface:
    """A mapping from keys of one dtype to values of another."""

    name: str
    resource_handle: Any

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype = tf.as_dtype(key_dtype)
        self.value_dtype = tf.as_dtype(value_dtype)

    def size(self, name: str | None = None) -> Any:
        with tf.name_scope(name, f"{self.name}_Size", [self.resource_handle]):
            return raw.LookupTableSizeV2(self.resource_handle)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        raise NotImplementedError

    def _map_keys(self, keys: Any, function: Callable[[Any], Any]) -> Any:
        """Applies `function` to a tensor of keys, or to the values of a sparse one."""
        if isinstance(keys, tf.SparseTensor):
            values = self._map_keys(keys.values, function)
            return tf.SparseTensor(keys.indices, values, keys.dense_shape)
        keys = tf.convert_to_tensor(keys, preferred_dtype=self.key_dtype, name="keys")
        if keys.dtype.base_dtype != self.key_dtype:
            raise TypeError(f"The keys must be {self.key_dtype.name}, not {keys.dtype.name}")
        return function(keys)

    def _export(self, name: str | None, suffix: str, value_shape: Any) -> tuple[Any, Any]:
        handle = self.resource_handle
        with tf.name_scope(name, f"{self.name}_{suffix}", [handle]):
            keys, values = raw.LookupTableExportV2(
                handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype
            )
        values.set_shape(keys.shape.concatenate(value_shape))
        return keys, values


class StaticHashTable(LookupInterface):
    """A table that `initializer`, or `tf.tables_initializer()`, fills once."""

    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        self.default_value = tf.convert_to_tensor(default_value, self.value_dtype)
        self.default_value.shape.assert_has_rank(0)
        with tf.init_scope():
            self.resource_handle = raw.HashTableV2(
                shared_name=initializer._shared_name,
                key_dtype=self.key_dtype,
                value_dtype=self.value_dtype,
                name=name or "hash_table",
            )
            self.name = self.resource_handle.op.name.rpartition("/")[2]
            self.initializer = self.init = initializer.initialize(self)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default. Sparse keys give a sparse result."""
        handle = self.resource_handle
        with tf.name_scope(name, f"{self.name}_Lookup", [handle]):
            return self._map_keys(
                keys, lambda x: raw.LookupTableFindV2(handle, x, self.default_value)
            )

    def export(self, name: str | None = None) -> tuple[Any, Any]:
        """All keys and their values."""
        return self._export(name, "Export", [])


HashTable = StaticHashTable


class MutableHashTable(LookupInterface):
    """A table that can change. Values have the shape of the default, a scalar or a vector."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        self._default = tf.convert_to_tensor(default_value, self.value_dtype)
        attrs = {
            "key_dtype": key_dtype,
            "value_dtype": value_dtype,
            "use_node_name_sharing": checkpoint,
            "name": name,
        }
        if self._default.shape.ndims == 0:
            self.resource_handle = raw.MutableHashTableV2(**attrs)
        else:
            self.resource_handle = raw.MutableHashTableOfTensorsV2(
                value_shape=self._default.shape, **attrs
            )
        self.name = self.resource_handle.op.name.rpartition("/")[2]
        if checkpoint:
            tf.add_to_collection(tf.GraphKeys.SAVEABLE_OBJECTS, _SavedTable(self, name))

    def _scope(self, name: str | None, action: str) -> Any:
        return tf.name_scope(name, f"{self.name}_lookup_table_{action}", [self.resource_handle])

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default."""
        handle = self.resource_handle
        with self._scope(name, "find"):
            return self._map_keys(keys, lambda x: raw.LookupTableFindV2(handle, x, self._default))

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        with self._scope(name, "insert"):
            keys = tf.convert_to_tensor(keys, self.key_dtype, "keys")
            values = tf.convert_to_tensor(values, self.value_dtype, "values")
            return raw.LookupTableInsertV2(self.resource_handle, keys, values)

    def remove(self, keys: Any, name: str | None = None) -> Any:
        with self._scope(name, "remove"):
            return self._map_keys(keys, lambda x: raw.LookupTableRemoveV2(self.resource_handle, x))

    def export(self, name: str | None = None) -> tuple[Any, Any]:
        """All keys and their values."""
        return self._export(name, "lookup_table_export_values", self._default.shape)


class _SavedTable(SaveableObject):
    def __init__(self, table: MutableHashTable, name: str) -> None:
        keys, values = table.export()
        specs = [SaveSpec(keys, "", f"{name}-keys"), SaveSpec(values, "", f"{name}-values")]
        super().__init__(table, specs, name)
        self._handle = table.resource_handle

    def restore(self, restored_tensors: Sequence[Any], restored_shapes: Any) -> Any:
        with tf.name_scope(None, f"{self.name}_table_restore"):
            return raw.LookupTableImportV2(self._handle, *restored_tensors)
