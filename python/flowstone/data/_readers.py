"""Datasets of the records in files."""

from __future__ import annotations

import os
from collections.abc import Callable

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike, convert_to_tensor
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_shape import TensorShape
from flowstone.data._dataset import Dataset, int64
from flowstone.data._structure import Spec
from flowstone.data._transformations import parallel_interleave

__all__ = ["FixedLengthRecordDataset", "TFRecordDataset", "TextLineDataset"]

_STRING = Spec(dtypes.string, TensorShape([]))


def paths_as_text(names: TensorLike) -> TensorLike:
    if isinstance(names, (list, tuple)):
        return [paths_as_text(name) for name in names]
    return os.fspath(names) if isinstance(names, os.PathLike) else names


def file_names(filenames: TensorLike) -> Dataset:
    if isinstance(filenames, Dataset):
        if filenames.output_types != dtypes.string:
            raise TypeError(f"A dataset of file names must hold strings, not {filenames!r}")
        if filenames.output_shapes.ndims:
            raise ValueError(f"A dataset of file names must hold scalars, not {filenames!r}")
        return filenames
    names = convert_to_tensor(paths_as_text(filenames), dtypes.string)
    names = tf.reshape(names, [-1], name="flat_filenames")
    return Dataset(raw.TensorSliceDataset([names], output_shapes=[[]]), _STRING)


def compression(compression_type: TensorLike) -> Tensor:
    kind = "" if compression_type is None else compression_type
    return convert_to_tensor(kind, dtypes.string, "compression_type")


def buffer_bytes(buffer_size: TensorLike) -> Tensor:
    return int64(256 << 10 if buffer_size is None else buffer_size, "buffer_size")


class _Records(Dataset):
    def __init__(
        self, filenames: TensorLike, read: Callable[[Tensor], Tensor], at_once: TensorLike
    ) -> None:
        def records(name: Tensor) -> Dataset:
            return Dataset(read(name), _STRING)

        names = file_names(filenames)
        if at_once is None:
            dataset = names.flat_map(records)
        else:
            dataset = names.apply(parallel_interleave(records, at_once))
        super().__init__(dataset._variant_tensor, _STRING, dataset._options)


class TextLineDataset(_Records):
    """The lines of files. With `num_parallel_reads`, so many files give a line each in turn."""

    def __init__(
        self,
        filenames: TensorLike,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
    ) -> None:
        def read(name: Tensor) -> TensorLike:
            kind = compression(compression_type)
            return raw.TextLineDataset(name, kind, buffer_bytes(buffer_size))

        super().__init__(filenames, read, num_parallel_reads)


class TFRecordDataset(_Records):
    """The records of TFRecord files."""

    def __init__(
        self,
        filenames: TensorLike,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
    ) -> None:
        def read(name: Tensor) -> TensorLike:
            kind = compression(compression_type)
            return raw.TFRecordDataset(name, kind, buffer_bytes(buffer_size))

        super().__init__(filenames, read, num_parallel_reads)


class FixedLengthRecordDataset(_Records):
    """The pieces of `record_bytes` between each file's header and footer."""

    def __init__(
        self,
        filenames: TensorLike,
        record_bytes: TensorLike,
        header_bytes: TensorLike = None,
        footer_bytes: TensorLike = None,
        buffer_size: TensorLike = None,
        compression_type: TensorLike = None,
        num_parallel_reads: TensorLike = None,
    ) -> None:
        def read(name: Tensor) -> TensorLike:
            return raw.FixedLengthRecordDatasetV2(
                name,
                int64(0 if header_bytes is None else header_bytes, "header_bytes"),
                int64(record_bytes, "record_bytes"),
                int64(0 if footer_bytes is None else footer_bytes, "footer_bytes"),
                buffer_bytes(buffer_size),
                compression(compression_type),
            )

        super().__init__(filenames, read, num_parallel_reads)
