"""Datasets of the rows of CSV files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone.data._dataset import Dataset, flag
from flowstone.data._readers import TextLineDataset, buffer_bytes, compression, file_names

__all__ = ["CsvDataset"]


def _default(value: Any, position: int) -> Tensor:
    """A column's default. A dtype stands for a column that has none."""
    dtype = value if isinstance(value, dtypes.DType) else None
    return convert_to_tensor(value if dtype is None else [], dtype, f"record_defaults_{position}")


class CsvDataset(Dataset):
    """A tuple of scalars for each line, as `decode_csv` reads it."""

    def __init__(
        self,
        filenames: TensorLike,
        record_defaults: Sequence[Any],
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        header: TensorLike = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
    ) -> None:
        names = file_names(filenames)
        defaults = [_default(value, i) for i, value in enumerate(record_defaults)]
        kind, size = compression(compression_type), buffer_bytes(buffer_size)
        has_header = flag(header, "header")

        def lines(name: Tensor) -> Dataset:
            return TextLineDataset(name, kind, size).skip(raw.Cast(has_header, DstT=dtypes.int64))

        def fields(line: Tensor) -> Any:
            return tf.decode_csv(
                line, defaults, field_delim, use_quote_delim, None, na_value, select_cols
            )

        rows = names.flat_map(lines).map(fields)
        super().__init__(rows._variant_tensor, rows._structure, rows._options)
