"""Datasets of the rows of CSV files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data._dataset import Dataset, flag, int64
from flowstone.data._readers import buffer_bytes, compression, paths_as_text
from flowstone.data._structure import Spec

__all__ = ["CsvDataset"]


def _default(value: Any, position: int) -> Tensor:
    """A column's default. A dtype stands for a column that has none."""
    dtype = value if isinstance(value, dtypes.DType) else None
    return convert_to_tensor(value if dtype is None else [], dtype, f"record_defaults_{position}")


class CsvDataset(Dataset):
    """A tuple of scalars for each record, as `decode_csv` reads it."""

    def __init__(
        self,
        filenames: TensorLike,
        record_defaults: Sequence[Any],
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        header: TensorLike = False,
        field_delim: TensorLike = ",",
        use_quote_delim: TensorLike = True,
        na_value: TensorLike = "",
        select_cols: TensorLike = None,
    ) -> None:
        names = convert_to_tensor(paths_as_text(filenames), dtypes.string, "filenames")
        kind = compression(compression_type)
        defaults = [_default(value, i) for i, value in enumerate(record_defaults)]
        handle = raw.ExperimentalCSVDataset(
            names,
            kind,
            buffer_bytes(buffer_size),
            flag(header, "header"),
            convert_to_tensor(field_delim, dtypes.string, "field_delim"),
            flag(use_quote_delim, "use_quote_delim"),
            convert_to_tensor(na_value, dtypes.string, "na_value"),
            int64([] if select_cols is None else select_cols, "select_cols"),
            defaults,
            output_shapes=[[]] * len(defaults),
        )
        super().__init__(handle, tuple(Spec(each.dtype, TensorShape([])) for each in defaults))
