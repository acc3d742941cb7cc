"""The string ops that `tf` itself has."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._ops.keywords import renamed

__all__ = [
    "as_string",
    "reduce_join",
    "regex_replace",
    "string_join",
    "string_split",
    "string_strip",
    "string_to_hash_bucket",
    "string_to_hash_bucket_fast",
    "string_to_hash_bucket_strong",
    "string_to_number",
    "substr",
]


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Numbers as text, formatted as by printf."""
    return raw.AsString(
        input=input,
        precision=precision,
        scientific=scientific,
        shortest=shortest,
        width=width,
        fill=fill,
        name=name,
    )


def string_join(inputs: Any, separator: str = "", name: str | None = None) -> Any:
    """Joins tensors of one shape, and scalars, element by element."""
    return raw.StringJoin(inputs=inputs, separator=separator, name=name)


def string_strip(input: Any, name: str | None = None) -> Any:
    """Each string without the ASCII spaces at its ends."""
    return raw.StringStrip(input=input, name=name)


def string_to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """Each string's FarmHash fingerprint, modulo `num_buckets`."""
    return raw.StringToHashBucketFast(input=input, num_buckets=num_buckets, name=name)


def string_to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Any, name: str | None = None
) -> Any:
    """Each string's SipHash under a key of two integers, modulo `num_buckets`."""
    return raw.StringToHashBucketStrong(input=input, num_buckets=num_buckets, key=key, name=name)


def string_to_hash_bucket(
    string_tensor: Any = None,
    num_buckets: int | None = None,
    name: str | None = None,
    input: Any = None,
) -> Any:
    """Each string's MurmurHash, modulo `num_buckets`."""
    strings = renamed("input", input, "string_tensor", string_tensor)
    return raw.StringToHashBucket(strings, num_buckets=num_buckets, name=name)


def string_to_number(
    string_tensor: Any = None,
    out_type: Any = tf.float32,
    name: str | None = None,
    input: Any = None,
) -> Any:
    """The number in each string."""
    strings = renamed("input", input, "string_tensor", string_tensor)
    return raw.StringToNumber(strings, out_type=out_type, name=name)


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Any:
    """At most `len` units of each string from `pos`, which counts from the end if negative."""
    return raw.Substr(input, pos, len, unit=unit, name=name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Any:
    """Joins along each of the axes in turn; by default along all, from the last."""
    keep_dims = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
    axis = renamed("axis", axis, "reduction_indices", reduction_indices)
    inputs = tf.convert_to_tensor(inputs)
    if axis is None and inputs.shape.ndims is None:
        axis = tf.range(tf.rank(inputs) - 1, -1, -1)
    elif axis is None:
        axis = tf.constant(list(reversed(range(inputs.shape.ndims))), tf.int32)
    return raw.ReduceJoin(inputs, axis, keep_dims=keep_dims, separator=separator, name=name)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    """Replaces the matches of an RE2 pattern. `rewrite` may refer to its groups by number."""
    is_static = isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes)
    op = raw.StaticRegexReplace if is_static else raw.RegexReplace
    return op(input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name)


def require_sparse_result(result_type: str) -> None:
    if result_type != "SparseTensor":
        raise ValueError(f"The only result_type is 'SparseTensor', not {result_type!r}")


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Splits a vector of strings at each byte of `sep`, or into bytes if that is empty."""
    require_sparse_result(result_type)
    sep = renamed("sep", sep, "delimiter", delimiter)
    with tf.name_scope(name, "StringSplit", [source]):
        sep = tf.convert_to_tensor(" " if sep is None else sep, tf.string)
        source = tf.convert_to_tensor(source, tf.string)
        return tf.SparseTensor(*raw.StringSplit(source, sep, skip_empty=skip_empty))
