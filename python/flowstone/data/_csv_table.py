"""Batches of named columns from CSV files, whose header and first rows say what they hold."""

from __future__ import annotations

import csv
import gzip
import itertools
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import flowstone as tf
from flowstone._framework import dtypes
from flowstone._framework.convert import TensorLike, constant
from flowstone._framework.tensor import Tensor
from flowstone.data import _transformations
from flowstone.data._csv import CsvDataset
from flowstone.data._dataset import Dataset

__all__ = ["make_csv_dataset"]

# Each can hold all that those before it can.
_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64, dtypes.string)


def _rows(path: str, compression: str | None, delimiter: str, quotes: bool) -> Iterator[list[str]]:
    if compression not in (None, "", "GZIP"):
        raise ValueError(f"{compression} files need column_names and column_defaults")
    opener: Any = gzip.open if compression else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="") as file:
        quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        yield from csv.reader(file, delimiter=delimiter, quoting=quoting)


def _narrowest_type(field: str) -> dtypes.DType:
    if not field.isascii() or "_" in field:  # which Python would take for numbers
        return dtypes.string
    try:
        number = float(field)
    except ValueError:
        return dtypes.string
    if field.strip().lstrip("+-").isdigit():
        for dtype in _TYPES[:2]:
            if dtype.min <= int(field) <= dtype.max:
                return dtype
    too_large = np.isfinite(number) and abs(number) > float(dtypes.float32.max)
    return dtypes.float64 if too_large else dtypes.float32


def _inferred_default(fields: Sequence[str], na_value: str) -> Tensor:
    types = (_narrowest_type(field) for field in fields if field not in ("", na_value))
    dtype = max(types, key=_TYPES.index, default=dtypes.string)
    return constant(["" if dtype is dtypes.string else 0], dtype)


def _positions(selected: Sequence[Any], names: list[str]) -> list[int]:
    for column in selected:
        if column not in names and column not in range(len(names)):
            raise ValueError(f"There is no column {column!r} among {names}")
    positions = sorted(names.index(c) if isinstance(c, str) else c for c in selected)
    if len(set(positions)) < len(positions):
        raise ValueError(f"select_columns names a column twice: {selected!r}")
    return positions


def _header_hint(names: list[str]) -> str:
    """The likely reason why the first line does not name the columns of the rest."""
    if sum(map(bool, names)) > 1:
        return ""
    for separator in ",;\t|":
        if separator in "".join(names):
            return f"; if the separator is {separator!r}, pass that as field_delim"
    return "; if the first line is a title or a comment, remove it"


def _matching_files(file_pattern: Any) -> list[str]:
    patterns = file_pattern if isinstance(file_pattern, (list, tuple)) else [file_pattern]
    paths = sorted(path for pattern in patterns for path in tf.gfile.Glob(os.fspath(pattern)))
    if not paths:
        raise ValueError(f"No files match {file_pattern!r}")
    return paths


def make_csv_dataset(
    file_pattern: Any,
    batch_size: TensorLike,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: TensorLike = 10000,
    shuffle_seed: TensorLike = None,
    prefetch_buffer_size: TensorLike = -1,
    num_parallel_reads: TensorLike = 1,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
) -> Dataset:
    """Dicts from column names to batches, paired with the column `label_name` if that is given."""
    paths = _matching_files(file_pattern)
    dataset = Dataset.from_tensor_slices(paths)
    if shuffle:
        dataset = dataset.shuffle(len(paths), shuffle_seed)

    def rows(path: str) -> Iterator[list[str]]:
        return _rows(path, compression_type, field_delim, use_quote_delim)

    if column_names is None:
        if not header:
            raise ValueError("Files without a header need column_names")
        column_names, *others = (next(rows(path), []) for path in paths)
        if not column_names:
            raise ValueError(f"{paths[0]} is empty or starts with a blank line, not a header")
        if any(other != column_names for other in others):
            raise ValueError(f"Each of {paths} must start with the same header")
    names = list(column_names)
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns have the same name: {names}{_header_hint(names)}")
    chosen = range(len(names)) if select_columns is None else _positions(select_columns, names)

    defaults: list[Any]
    if column_defaults is None:
        bodies = (row for path in paths for row in itertools.islice(rows(path), int(header), None))
        # Blank lines say nothing of types, and the dataset names those that are mistakes.
        filled = (row for row in bodies if len(row) > 1 or "".join(row).strip())
        sample = list(itertools.islice(filled, num_rows_for_inference))
        for row in sample:
            if len(row) != len(names):
                hint = _header_hint(names)
                raise ValueError(f"The row {row} does not have a field for each of {names}{hint}")
        defaults = [_inferred_default([row[i] for row in sample], na_value) for i in chosen]
    else:
        defaults = [constant([], d) if isinstance(d, dtypes.DType) else d for d in column_defaults]
    names = [names[i] for i in chosen]
    if len(defaults) != len(names):
        raise ValueError(f"column_defaults must have an entry for each of {names}")
    if label_name is not None and label_name not in names:
        raise ValueError(f"There is no column {label_name!r} among {names}")

    def read(path: Tensor) -> Dataset:
        columns = None if select_columns is None else chosen
        layout = header, field_delim, use_quote_delim, na_value, columns
        records = CsvDataset(path, defaults, compression_type, None, *layout)
        return records.apply(_transformations.ignore_errors()) if ignore_errors else records

    def named(*columns: Tensor) -> Any:
        features = OrderedDict(zip(names, columns, strict=True))
        return features if label_name is None else (features, features.pop(label_name))

    dataset = dataset.apply(
        _transformations.parallel_interleave(read, num_parallel_reads, 1, sloppy)
    )
    if shuffle and num_epochs != 1:
        shuffling = _transformations.shuffle_and_repeat(
            shuffle_buffer_size, num_epochs, shuffle_seed
        )
        dataset = dataset.apply(shuffling)
    elif shuffle:
        dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed)
    elif num_epochs != 1:
        dataset = dataset.repeat(num_epochs)
    return dataset.batch(batch_size, num_epochs is None).map(named).prefetch(prefetch_buffer_size)
