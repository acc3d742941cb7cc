"""Fetching files, and reading tables of numbers."""

import csv
import os
from typing import Any, NamedTuple

import numpy as np

from flowstone.examples.tutorials.mnist import _idx
from flowstone.examples.tutorials.mnist.input_data import Datasets as Datasets


class Dataset(NamedTuple):
    data: Any
    target: Any


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    """The path of the file, which is downloaded if it is missing."""
    path = os.path.join(work_directory, filename)
    if not os.path.exists(path):
        _idx.store(_idx.fetch(source_url, path), path)
    return path


def _rows(filename: str) -> list[list[str]]:
    with open(filename, newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.reader(file) if row]


def _split(rows: list[list[str]], target_dtype: Any, features_dtype: Any, column: int) -> Dataset:
    targets = [row.pop(column) for row in rows]
    return Dataset(np.array(rows, features_dtype), np.array(targets, target_dtype))


def load_csv_without_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    return _split(_rows(filename), target_dtype, features_dtype, target_column)


def load_csv_with_header(
    filename: str, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """The first line starts with the numbers of examples and of features."""
    header, *rows = _rows(filename) or [[]]
    table = _split(rows, target_dtype, features_dtype, target_column)
    if tuple(map(int, header[:2])) != table.data.shape:
        raise ValueError(
            f"{filename} announces {header[:2]} examples and features, but has {table.data.shape}."
        )
    return table
