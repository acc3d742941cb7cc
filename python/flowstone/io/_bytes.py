"""Decoding strings, and files as strings."""

from typing import Any

from flowstone._framework import raw
from flowstone._ops.keywords import renamed

__all__ = [
    "decode_base64",
    "decode_csv",
    "decode_raw",
    "encode_base64",
    "matching_files",
    "parse_tensor",
    "read_file",
    "serialize_tensor",
    "write_file",
]


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
) -> Any:
    """The bytes of strings of one length as numbers, along a new last axis."""
    input_bytes = renamed("input_bytes", input_bytes, "bytes", bytes)
    if out_type is None:
        raise ValueError("decode_raw() needs out_type")
    return raw.DecodeRaw(input_bytes, out_type=out_type, little_endian=little_endian, name=name)


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Any = None,
) -> Any:
    """One tensor for each column. A default gives its type; an empty default makes it required."""
    return raw.DecodeCSV(
        records=records,
        record_defaults=record_defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor in a serialised TensorProto."""
    return raw.ParseTensor(serialized=serialized, out_type=out_type, name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """A tensor as a serialised TensorProto."""
    return raw.SerializeTensor(tensor=tensor, name=name)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    """Web-safe base64."""
    return raw.EncodeBase64(input=input, pad=pad, name=name)


def decode_base64(input: Any, name: str | None = None) -> Any:
    """The bytes in web-safe base64, padded or not."""
    return raw.DecodeBase64(input=input, name=name)


def read_file(filename: Any, name: str | None = None) -> Any:
    """The bytes of a file."""
    return raw.ReadFile(filename=filename, name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Any:
    """Writes a file, and makes its folder if needed."""
    return raw.WriteFile(filename=filename, contents=contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Any:
    """The sorted paths that match any of the patterns."""
    return raw.MatchingFiles(pattern=pattern, name=name)
