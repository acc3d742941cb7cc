"""String ops, parsing and lookup tables."""

import numpy as np

from op_table.row import Row, floats, ints, special
from op_table.shorthand import calling, i32


def strings(*values):
    return np.array([v.encode() if isinstance(v, str) else v for v in values], object)


def flat(tf, result):
    if isinstance(result, dict):
        return [flat(tf, result[key]) for key in sorted(result)]
    if isinstance(result, (list, tuple)):
        return [flat(tf, item) for item in result]
    if isinstance(result, tf.SparseTensor):
        return [result.indices, result.values, result.dense_shape]
    return result


def row(name, function, *inputs, **options):
    return Row(name, lambda tf, *xs: flat(tf, function(tf, *xs)), *inputs, gradients=0, **options)


def field(number, body):
    length = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *length]) + body


def feature(values):
    """Integers must be below 128."""
    if isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if isinstance(values[0], float):
        return field(2, field(1, np.array(values, "<f4").tobytes()))
    return field(3, field(1, bytes(values)))


def entries(items):
    return b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in items)


def example(**features):
    return field(1, entries((key, feature(features[key])) for key in sorted(features)))


def sequence(context, **lists):
    steps = {key: b"".join(field(1, feature(step)) for step in lists[key]) for key in lists}
    return context + field(2, entries(sorted(steps.items())))


def features(tf):
    return {
        "a": tf.FixedLenFeature([2], tf.float32, [7, 8]),
        "b": tf.FixedLenFeature([], tf.int64),
        "c": tf.VarLenFeature(tf.string),
        "d": tf.FixedLenSequenceFeature([2], tf.int64, True),
        "e": tf.FixedLenSequenceFeature([], tf.string, True, "pad"),
    }


def parse(tf, x):
    return tf.parse_example(x, features(tf))


def parse_sequences(function):
    def build(tf, x):
        context = {key: features(tf)[key] for key in "abc"}
        lists = {"d": features(tf)["d"], "f": tf.VarLenFeature(tf.string)}
        return getattr(tf.io, function)(x, context, lists)

    return build


def after_init(tf, table, function):
    with tf.control_dependencies([table.initializer]):
        return function(table)


def before_init(tf, x):
    table = tf.lookup.StaticHashTable(pairs(tf, ["a"], [5]), -1)
    # The harness would run this collection first.
    tf.get_default_graph().clear_collection("table_initializer")
    return table.lookup(x)


def pairs(tf, keys, values):
    return tf.lookup.KeyValueTensorInitializer(keys, tf.constant(values, tf.int64))


def scalar(value):
    return strings(value).reshape(())


WORDS = strings("", " a b  c ", "Größe", ",x,,y", "The quick brown fox " * 5, "12345678")
GRID = strings(*"abcdefghijkl").reshape(2, 3, 2)
FULL = example(a=[1.0, 2.0], b=[3], c=[b"x", b""], d=[1, 2, 3, 4], e=[b"y"], z=[1])
EXAMPLES = strings(FULL, example(b=[4]), example(b=[5], d=[5, 6], e=[b"p", b"q"]))
STORY = sequence(
    example(a=[1.0, 2.0], b=[3], c=[b"x"]), d=[[1, 2], [3, 4]], f=[[b"u"], [b"v", b"w"]]
)
SHORT = sequence(example(a=[3.0, 4.0], b=[1]), d=[[5, 6]])
COLUMNS = [[1], [0.5], ["none"]]

ROWS = [
    row("join", lambda tf, x: tf.string_join([x, "-", x], "/"), WORDS),
    row("join/mismatch", lambda tf, x, y: tf.string_join([x, y]), WORDS, strings("a", "b")),
    row("reduce_join/all", calling("reduce_join", separator=","), GRID),
    row("reduce_join/axes", calling("reduce_join", [0, -1], keep_dims=True), GRID),
    row("reduce_join/empty", calling("reduce_join", 1), strings().reshape(2, 0)),
    row("split/spaces", calling("string_split"), WORDS),
    row("split/keep_empty", calling("string_split", ", ", skip_empty=False), WORDS),
    row("split/bytes", calling("string_split", ""), WORDS[:3]),
    row("split/python", lambda tf, x: tf.strings.split(x, maxsplit=2), WORDS),
    row("split/separator", lambda tf, x: tf.strings.split(x, ",,"), WORDS),
    row(
        "length", lambda tf, x: [tf.strings.length(x, unit=u) for u in ("BYTE", "UTF8_CHAR")], WORDS
    ),
    row("strip", calling("string_strip"), WORDS),
    row("case", lambda tf, x: [tf.strings.lower(x), tf.strings.upper(x)], WORDS),
    row("substr", calling("substr", -3, 2, unit="UTF8_CHAR"), WORDS[1:]),
    row("substr/broadcast", calling("substr"), WORDS[1:5].reshape(2, 2), i32(1, 2), i32(9, 1)),
    row("substr/outside", calling("substr", 1, 1), WORDS),
    row("regex/replace", calling("regex_replace", r"(\w) ", r"<\1>"), WORDS),
    row("regex/first", calling("regex_replace", "_", replace_global=False), WORDS, scalar("[a-z]")),
    row("regex/match", lambda tf, x: tf.strings.regex_full_match(x, r"\pL*"), WORDS),
    row("regex/invalid", calling("regex_replace", "(", ""), WORDS),
    row("hash/legacy", calling("string_to_hash_bucket", 2**62), WORDS),
    row("hash/fast", calling("string_to_hash_bucket_fast", 2**62), WORDS),
    row("hash/strong", calling("string_to_hash_bucket_strong", 2**62, [98765, 132]), WORDS),
    row("base64/encode", lambda tf, x: [tf.encode_base64(x), tf.encode_base64(x, True)], WORDS),
    row("base64/decode", calling("decode_base64"), strings("", "YQ", "YQ==", "-_-_", "YWI=")),
    row("base64/invalid", calling("decode_base64"), strings("a+b/")),
    row("as_string/float", calling("as_string"), special()),
    row("as_string/scientific", calling("as_string", 2, scientific=True), floats(3)),
    row("as_string/shortest", calling("as_string", shortest=True, width=12), floats(3)),
    row("as_string/padded", calling("as_string", width=4, fill="0"), ints(2, 2, low=-20)),
    row("as_string/bool", calling("as_string"), np.array([True, False])),
    row("as_string/int_precision", calling("as_string", 2), ints(2)),
    row("to_number", calling("string_to_number"), strings(" 1 ", "+2.5", "-1e99", "1e-99", "nan")),
    row("to_number/int", calling("string_to_number", "int64"), strings("-9007199254740993")),
    row("to_number/overflow", calling("string_to_number", "int32"), strings("2147483648")),
    row("to_number/empty", calling("string_to_number"), strings("")),
    row(
        "format",
        lambda tf, x, y: tf.strings.format("{}: {}", [x, y], summarize=2),
        ints(5, 2, 7),
        strings("Größe", 'a"\n'),
    ),
    row("decode_raw", calling("decode_raw", "int16", False), strings("abcd", "efgh")),
    row("decode_raw/empty", calling("decode_raw", "uint8"), strings("", "")),
    row("decode_raw/ragged", calling("decode_raw", "uint8"), strings("a", "bc")),
    row("decode_raw/partial", calling("decode_raw", "float32"), strings("abc")),
    row("tensor/round_trip", lambda tf, x: tf.parse_tensor(tf.serialize_tensor(x), x.dtype), GRID),
    row("tensor/serialize", calling("serialize_tensor"), floats(2, 3)),
    row("tensor/wrong_type", lambda tf, x: tf.parse_tensor(tf.serialize_tensor(x), "int32"), GRID),
    row("csv", calling("decode_csv", COLUMNS), strings("2, 1e3 , a", ",,", '"3",4,"b,""c"""')),
    row(
        "csv/select",
        calling("decode_csv", COLUMNS, ";", na_value="?", select_cols=[0, 2, 3]),
        strings("1;x;?;y;z"),
    ),
    row("csv/no_quotes", calling("decode_csv", COLUMNS, use_quote_delim=False), scalar('1,2,"a')),
    row("csv/required", calling("decode_csv", [[], []]), strings("1,")),
    row("csv/too_many", calling("decode_csv", COLUMNS), strings("1,2,3,4")),
    row("example/batch", parse, EXAMPLES),
    row("example/no_examples", parse, strings()),
    row("example/merged", parse, strings(FULL + example(b=[9]))),
    row("example/missing", parse, strings(example(a=[1.0, 2.0]))),
    row("example/wrong_type", parse, strings(example(b=[1.0]))),
    row("example/wrong_length", parse, strings(example(b=[1, 2]))),
    row("example/half_a_step", parse, strings(example(b=[1], d=[1, 2, 3]))),
    row("example/cut", parse, strings(FULL[:-3])),
    row("example/single", lambda tf, x: tf.parse_single_example(x, features(tf)), scalar(FULL)),
    row(
        "example/sparse_feature",
        lambda tf, x: tf.parse_example(x, {"s": tf.SparseFeature("i", "v", tf.float32, 9)}),
        strings(example(i=[4, 1], v=[1.0, 2.0]), b""),
    ),
    row("sequence/single", parse_sequences("parse_single_sequence_example"), scalar(STORY)),
    row(
        "sequence/absent", parse_sequences("parse_single_sequence_example"), scalar(example(b=[1]))
    ),
    row("sequence/batch", parse_sequences("parse_sequence_example"), strings(STORY, SHORT)),
    row(
        "table/find",
        lambda tf, x: after_init(
            tf,
            tf.lookup.StaticHashTable(pairs(tf, ["a", "d"], [5, 6]), -1),
            lambda table: [table.lookup(x), table.size()],
        ),
        GRID,
    ),
    row(
        "table/buckets",
        lambda tf, x: after_init(
            tf,
            tf.lookup.StaticVocabularyTable(pairs(tf, ["a", "d"], [0, 1]), 7),
            lambda table: [table.lookup(x), table.size()],
        ),
        GRID,
    ),
    row(
        "table/uninitialized",
        before_init,
        GRID,
    ),
    row(
        "table/repeated_key",
        lambda tf, x: after_init(
            tf,
            tf.lookup.StaticHashTable(pairs(tf, ["a", "a"], [5, 6]), -1),
            lambda table: table.lookup(x),
        ),
        GRID,
    ),
]
