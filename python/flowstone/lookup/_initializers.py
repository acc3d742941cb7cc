"""What fills a table."""

import os
from typing import Any

import flowstone as tf
from flowstone._framework import raw

__all__ = [
    "KeyValueTensorInitializer",
    "TableInitializerBase",
    "TextFileIdTableInitializer",
    "TextFileIndex",
    "TextFileInitializer",
    "TextFileStringTableInitializer",
]


class TextFileIndex:
    """What a key or value is, other than a column."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TableInitializerBase:
    # Tables with one shared name are one table in a session.
    _shared_name = ""

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype = tf.as_dtype(key_dtype).base_dtype
        self.value_dtype = tf.as_dtype(value_dtype).base_dtype

    def initialize(self, table: Any) -> Any:
        """The op that fills `table`."""
        raise NotImplementedError

    def _check(self, table: Any) -> None:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"The table maps {table.key_dtype.name} to {table.value_dtype.name}, "
                f"its initializer {self.key_dtype.name} to {self.value_dtype.name}"
            )


class KeyValueTensorInitializer(TableInitializerBase):
    """Entries from two vectors."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        with tf.init_scope():
            self._keys = tf.convert_to_tensor(keys, key_dtype, "keys")
            self._values = tf.convert_to_tensor(values, value_dtype, "values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: Any) -> Any:
        self._check(table)
        with tf.name_scope(self._name, values=[table.resource_handle]):
            op = raw.LookupTableImportV2(table.resource_handle, self._keys, self._values)
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, op)
        return op


class TextFileInitializer(TableInitializerBase):
    """An entry for each line of a file. An index is a column or a `TextFileIndex`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if not tf.is_tensor(filename):
            if not filename:
                raise ValueError("A table's file needs a name")
            filename = os.fsdecode(filename)
            size = f"_{vocab_size}" if vocab_size else ""
            # Tables that read one file in different ways must not be shared.
            separator = "" if delimiter == "\t" else f"_{delimiter}"
            self._shared_name = f"hash_table_{filename}{size}_{key_index}_{value_index}{separator}"
        for index, dtype in ((key_index, self.key_dtype), (value_index, self.value_dtype)):
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"Invalid column index {index}")
            if index == TextFileIndex.LINE_NUMBER and dtype != tf.int64:
                raise ValueError(f"Line numbers are int64, not {dtype.name}")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"Invalid vocab_size {vocab_size}")
        with tf.init_scope():
            self._filename = tf.convert_to_tensor(filename, tf.string, "asset_path")
        self._name = name
        self._attrs = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
        }

    def initialize(self, table: Any) -> Any:
        self._check(table)
        handle = table.resource_handle
        with tf.name_scope(self._name, "text_file_init", [handle]):
            op = raw.InitializeTableFromTextFileV2(handle, self._filename, **self._attrs)
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, op)
        if self._filename.op.type == "Const":
            tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, self._filename)
        return op


class TextFileIdTableInitializer(TextFileInitializer):
    """By default from each line to its number."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = TextFileIndex.WHOLE_LINE,
        value_column_index: int = TextFileIndex.LINE_NUMBER,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_id_table_init",
        key_dtype: Any = tf.string,
    ) -> None:
        columns = (key_dtype, key_column_index, tf.int64, value_column_index)
        super().__init__(filename, *columns, vocab_size, delimiter, name)


class TextFileStringTableInitializer(TextFileInitializer):
    """By default from each line's number to the line."""

    def __init__(
        self,
        filename: Any,
        key_column_index: int = TextFileIndex.LINE_NUMBER,
        value_column_index: int = TextFileIndex.WHOLE_LINE,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_string_table_init",
    ) -> None:
        columns = (tf.int64, key_column_index, tf.string, value_column_index)
        super().__init__(filename, *columns, vocab_size, delimiter, name)
