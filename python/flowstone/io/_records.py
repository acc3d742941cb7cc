"""Reading and writing record files from Python."""

import os
import weakref
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar

from flowstone import _engine
from flowstone.compat import as_bytes

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]


class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


class TFRecordOptions:
    """How records are compressed. The flush mode and buffer sizes cannot change what is read."""

    compression_type_map: ClassVar[dict[int, str]] = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: int | str | None = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        if compression_method not in (None, zlib.DEFLATED):
            raise ValueError(f"The only compression method is {zlib.DEFLATED}")
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """One of "", "ZLIB" and "GZIP", from options, a compression type or such a string."""
        kind: Any = options.compression_type if isinstance(options, TFRecordOptions) else options
        name = cls.compression_type_map.get(kind or 0, kind)
        if name not in cls.compression_type_map.values():
            raise ValueError(f"Not a valid compression_type: {kind!r}")
        return str(name)


def _or(value: int | None, default: int) -> int:
    return default if value is None else value


class TFRecordWriter:
    """Writes records. One that is never closed closes when it is collected or Python exits."""

    def __init__(self, path: str | bytes | os.PathLike[str], options: Any = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(options)
        # The header is chosen by the compression type, not by the 16 that zlib adds for gzip.
        window_bits = _or(options.window_bits, zlib.MAX_WBITS)
        self._writer = _engine.RecordWriter(
            os.fsencode(path),
            options.get_compression_type_string(options).encode(),
            _or(options.compression_level, zlib.Z_DEFAULT_COMPRESSION),
            window_bits - 16 if window_bits > 16 else window_bits,
            _or(options.mem_level, 9),
            _or(options.compression_strategy, zlib.Z_DEFAULT_STRATEGY),
        )
        weakref.finalize(self, self._writer.close)

    def write(self, record: bytes | str) -> None:
        self._writer.write(record if type(record) is bytes else as_bytes(record))

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(
    path: str | bytes | os.PathLike[str], options: Any = None
) -> Iterator[bytes]:
    """Yields the records of a file. A cut or corrupted one raises DataLossError."""
    compression = TFRecordOptions.get_compression_type_string(options).encode()
    yield from iter(_engine.RecordReader(os.fsencode(path), compression).next, None)
