"""The string ops under their names in `tf.strings`."""

from typing import Any

import flowstone as tf
from flowstone._framework import raw
from flowstone._ops import strings
from flowstone._ops.keywords import renamed

__all__ = [
    "as_string",
    "format",
    "join",
    "length",
    "lower",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "split",
    "strip",
    "substr",
    "to_hash_bucket",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "upper",
]

as_string = strings.as_string
join = strings.string_join
reduce_join = strings.reduce_join
regex_replace = strings.regex_replace
strip = strings.string_strip
substr = strings.substr
to_hash_bucket = strings.string_to_hash_bucket
to_hash_bucket_fast = strings.string_to_hash_bucket_fast
to_hash_bucket_strong = strings.string_to_hash_bucket_strong
to_number = strings.string_to_number


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """ASCII letters in lower case."""
    return raw.StringLower(input=input, encoding=encoding, name=name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """ASCII letters in upper case."""
    return raw.StringUpper(input=input, encoding=encoding, name=name)


def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Any:
    """The length of each string, in "BYTE"s or "UTF8_CHAR"s."""
    return raw.StringLength(input, unit=unit, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether each string as a whole matches an RE2 pattern."""
    op = raw.StaticRegexFullMatch if isinstance(pattern, str | bytes) else raw.RegexFullMatch
    return op(input, pattern=pattern, name=name)


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Any:
    """`template` with a tensor at each placeholder, shortened to `summarize` items at each end."""
    tensors = [inputs] if tf.is_tensor(inputs) else inputs
    return raw.StringFormat(
        inputs=tensors, template=template, placeholder=placeholder, summarize=summarize, name=name
    )


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """Splits a vector of strings as `str.split` does. A scalar gives a vector of its tokens."""
    strings.require_sparse_result(result_type)
    input = renamed("input", input, "source", source)
    with tf.name_scope(name, "StringSplit", [input]):
        input = tf.convert_to_tensor(input, tf.string, "input")
        is_scalar = input.shape.ndims == 0
        sep = tf.convert_to_tensor("" if sep is None else sep, tf.string)
        vector = tf.expand_dims(input, 0) if is_scalar else input
        tokens = tf.SparseTensor(*raw.StringSplitV2(vector, sep, maxsplit=maxsplit))
        return tokens.values if is_scalar else tokens
