"""Readers, which take file names from a queue and give the files' records."""

from typing import Any, NoReturn

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone.errors import UnimplementedError
from flowstone.io._records import TFRecordOptions

__all__ = [
    "FixedLengthRecordReader",
    "IdentityReader",
    "ReaderBase",
    "TFRecordReader",
    "TextLineReader",
    "WholeFileReader",
]


class ReaderBase:
    """Gives (key, value) pairs. The key tells which file a record is from, and where in it."""

    def __init__(self, reader_ref: Any, supports_serialize: bool = False) -> None:
        self.reader_ref = reader_ref
        self.supports_serialize = supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Any:
        return raw.ReaderReadV2(self.reader_ref, getattr(queue, "queue_ref", queue), name=name)

    def read_up_to(self, queue: Any, num_records: TensorLike, name: str | None = None) -> Any:
        """Vectors of keys and values, which are shorter than asked at the end of each file."""
        handle = getattr(queue, "queue_ref", queue)
        return raw.ReaderReadUpToV2(self.reader_ref, handle, num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Any:
        return raw.ReaderNumRecordsProducedV2(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Any:
        return raw.ReaderNumWorkUnitsCompletedV2(self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Any:
        """Drops the current file and clears the counters."""
        return raw.ReaderResetV2(self.reader_ref, name=name)

    def serialize_state(self, name: str | None = None) -> NoReturn:
        raise UnimplementedError(None, None, "flowstone cannot save a reader's state")

    def restore_state(self, state: TensorLike, name: str | None = None) -> NoReturn:
        raise UnimplementedError(None, None, "flowstone cannot restore a reader's state")


class TextLineReader(ReaderBase):
    """Gives lines, without their LF or CRLF and without the file's byte-order mark."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw.TextLineReaderV2(skip_header_lines=skip_header_lines, name=name))


class TFRecordReader(ReaderBase):
    """Gives the records that a TFRecordWriter wrote."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(raw.TFRecordReaderV2(compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    """Gives `record_bytes` at a time, from starts that are `hop_bytes` apart if that is given."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = raw.FixedLengthRecordReaderV2(
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
            encoding=encoding,
            name=name,
        )
        super().__init__(handle)


class WholeFileReader(ReaderBase):
    """Gives each file's name and contents."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.WholeFileReaderV2(name=name))


class IdentityReader(ReaderBase):
    """Gives each queued string as both key and value."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.IdentityReaderV2(name=name))
