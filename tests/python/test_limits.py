"""The limits of docs/limits.md, with little memory to spare."""

import gzip
import struct
import sys

import numpy as np
import pytest
from google.protobuf import text_format

import flowstone as tf
from caps import memory_to_spare

Dataset = tf.data.Dataset


@pytest.fixture(autouse=True)
def little_memory():
    run(tf.reduce_sum(tf.random_normal([1 << 20])))  # starts the threads, whose stacks count
    tf.reset_default_graph()
    with memory_to_spare(400):
        yield


def run(fetches, feed_dict=None):
    with tf.Session() as sess:
        return sess.run(fetches, feed_dict)


def first_of(dataset):
    iterator = tf.data.make_initializable_iterator(dataset)
    with tf.Session() as sess:
        sess.run(iterator.initializer)
        return sess.run(iterator.get_next())


def repeated(step, value, times):
    for _ in range(times):
        value = step(value)
    return value


def import_text(*nodes):
    tf.import_graph_def(text_format.Parse("".join(nodes), tf.GraphDef()), name="")


def node(name, op, inputs=(), **attrs):
    fields = "".join(f"attr {{ key: '{key}' value {{ {each} }} }}" for key, each in attrs.items())
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {fields} }}"


def test_rank():
    x = tf.zeros([1] * 254, tf.int32)
    assert run(tf.reduce_sum(x + 1)) == 1
    for grow in (lambda x: tf.expand_dims(x, 0), lambda x: tf.gather(x, x)):
        with pytest.raises(ValueError, match="at most 254 axes"):
            grow(x)
    unknown = tf.placeholder(tf.int32)
    doubled = repeated(lambda x: tf.gather(x, x), unknown, 40)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 254 axes"):
        run(doubled, {unknown: [[0]]})


def test_absurd_sizes_leave_the_session_usable():
    n = tf.placeholder(tf.int32, [])
    ones = tf.ones([n])
    too_large = [
        tf.zeros([n, n]),
        ones[:, None] - ones,
        tf.one_hot(tf.range(n), n),
        tf.random_normal([n, n]),
        tf.tile(["a" * 100_000], [n]),
        tf.TensorArray(tf.float32, 0, dynamic_size=True).write(n * 60, 1.0).size(),
    ]
    with tf.Session() as sess:
        for tensor in too_large:
            with pytest.raises(tf.errors.ResourceExhaustedError, match="out of memory") as raised:
                sess.run(tensor, {n: 1_000_000})
            assert raised.value.op is not None
        with pytest.raises(tf.errors.InvalidArgumentError, match="-3"):
            sess.run(ones, {n: -3})
        assert sess.run(ones, {n: 2}).tolist() == [1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many elements"):
        run(tf.zeros([2**40, 2**40]))


def test_positions_past_int32():
    x = tf.placeholder(tf.float32, [None, 0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="too long for int32"):
        run(tf.argmax(x, output_type=tf.int32), {x: np.zeros((2**31, 0))})


def test_outputs():
    with pytest.raises(ValueError, match=r"num_split.*1048576"):
        tf.split(tf.placeholder(tf.float32), 2**30)
    x = node("x", "Placeholder", dtype="type: DT_FLOAT")

    def unpack(name, count):
        return node(name, "Unpack", ["x"], T="type: DT_FLOAT", num=f"i: {count}")

    def use(name, tensor):
        return node(name, "Neg", [tensor], T="type: DT_FLOAT")

    with pytest.raises(tf.errors.ResourceExhaustedError, match="2097152 outputs"):
        import_text(x, *(unpack(f"u{i}", 10**6) for i in range(100)))
    with pytest.raises(tf.errors.ResourceExhaustedError, match="2097152 outputs"):
        import_text(*(node(f"u{i}", "Odd") + use(f"y{i}", f"u{i}:999999") for i in range(100)))
    import_text(x, unpack("u", 70_000), use("y", "u:69999"))
    assert run("y:0", {"x:0": np.arange(70_000)}) == -69_999


@pytest.mark.parametrize(
    "dtype, size, value, count",
    [
        ("DT_FLOAT", 10**12, "float_val: 1", 1),
        ("DT_FLOAT", 10**7, "float_val: 1", 300),
        ("DT_STRING", 10**6, f"string_val: '{'a' * 10_000}'", 1),
    ],
    ids=["one", "many", "strings"],
)
def test_constants_that_repeat_a_value(dtype, size, value, count):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ dim {{ size: {size} }} }} {value} }}"
    nodes = [node(f"c{i}", "Const", dtype=f"type: {dtype}", value=tensor) for i in range(count)]
    with pytest.raises(tf.errors.ResourceExhaustedError, match="more than 8 GiB"):
        import_text(*nodes)


def test_nested_loops():
    def nest(x, depth):
        if depth == 0:
            return x + 1
        return tf.while_loop(lambda y: y < 1, lambda y: nest(y, depth - 1), [x])

    assert run(nest(tf.constant(0), 100)) == 1
    with pytest.raises(tf.errors.UnimplementedError, match="more than 100 deep"):
        run(nest(tf.constant(0), 101))


def test_nested_branches():
    flag = tf.placeholder(tf.bool, [])
    deep = repeated(lambda x: tf.raw_ops.Switch(data=x, pred=x)[1], flag, 2001)
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 2000 deep"):
        run(deep, {flag: True})

    def nest(x):
        return tf.cond(x, lambda: nest(tf.identity(x)), lambda: x, name="c")

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="2000 deep"):
            nest(flag)
    finally:
        sys.setrecursionlimit(usual)


def test_lists_within_lists_are_freed():
    def empty():
        return tf.raw_ops.EmptyTensorList(
            element_shape=-1, max_num_elements=-1, element_dtype=tf.variant
        )

    def wrap(i, inner):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=empty(), tensor=inner)

    outer = tf.while_loop(lambda i, _: i < 200_000, wrap, (0, empty()))[1]
    assert run(tf.raw_ops.TensorListLength(input_handle=outer)) == 1


def test_elements_of_lists_and_arrays():
    n = tf.placeholder(tf.int32, [])
    reserved = tf.raw_ops.TensorListReserve(
        element_shape=[0], num_elements=n, element_dtype=tf.float32
    )
    sizes = [
        tf.raw_ops.TensorListLength(input_handle=reserved),
        tf.TensorArray(tf.float32, n).size(),
    ]
    assert run(sizes, {n: 2**26}) == [2**26, 2**26]
    grown = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(n - 1, 1.0).size()
    for size in (*sizes, grown):
        with pytest.raises(tf.errors.ResourceExhaustedError, match="at most 67108864 elements"):
            run(size, {n: 2**26 + 1})


def test_a_standard_container_that_cannot_grow():
    reserved = tf.raw_ops.TensorListReserve(
        element_shape=[0], num_elements=2**26, element_dtype=tf.float32
    )
    stacked = tf.raw_ops.TensorListStack(
        input_handle=reserved, element_shape=[0], element_dtype=tf.float32, name="stack"
    )
    with memory_to_spare(50), pytest.raises(tf.errors.ResourceExhaustedError) as raised:
        run(stacked)
    assert raised.value.op is stacked.op


def test_chains_of_datasets():
    long = repeated(lambda d: d.skip(0).take(9), Dataset.range(3, 9), 2000)
    assert first_of(long) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 4096 long"):
        first_of(repeated(lambda d: d.take(9), long, 100))


def test_a_dataset_that_doubles_its_parts():
    doubled = repeated(lambda d: Dataset.zip((d, d)).map(tf.add), Dataset.range(3), 40)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1048576 others"):
        first_of(doubled)


def test_buffers_take_only_what_they_hold():
    numbers = Dataset.range(3).interleave(Dataset.range, 2**40).map(tf.negative, 10**9)
    assert sorted(first_of(numbers.shuffle(2**60).batch(2**60))) == [-1, 0, 0]


def test_nests_of_fetches():
    deep = repeated(lambda x: [x], tf.constant(1), 100 * sys.getrecursionlimit())
    circle = [tf.constant(1)]
    circle.append(circle)
    for fetches in (deep, circle):
        with pytest.raises(ValueError, match="nest too deeply"):
            run(fetches)


@pytest.mark.parametrize("content", [b"a {" * 10**5 + b"}" * 10**5, b"\x7b" * 10**5], ids="tb")
def test_nested_messages(tmp_path, content):
    (tmp_path / "deep").write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match="deep"):
        tf.train.import_meta_graph(str(tmp_path / "deep"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a serialised Example"):
        run(tf.parse_single_example(content, {"a": tf.VarLenFeature(tf.int64)}))


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = repeated(lambda crc: (crc >> 1) ^ (0x82F63B78 * (crc & 1)), crc ^ byte, 8)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def test_files_that_inflate_without_end(tmp_path):
    path = str(tmp_path / "a.gz")
    length = struct.pack("<Q", 2**34)
    with open(path, "wb") as file:
        file.write(gzip.compress(length + struct.pack("<I", masked_crc(length))))
        file.write(gzip.compress(b"a" * 2**22) * 1000)
    with pytest.raises(tf.errors.DataLossError, match="limit of 2 GiB"):
        first_of(tf.data.TFRecordDataset(path, "GZIP"))
    # The cap comes before the limit on lines.
    with memory_to_spare(100), pytest.raises(tf.errors.ResourceExhaustedError, match="memory"):
        first_of(tf.data.TextLineDataset(path, "GZIP"))


def test_many_slices_are_checked_and_found(tmp_path):
    def save(specs):
        parts = [np.full((1, 1), i, np.int32) for i in range(len(specs))]
        names = ["w"] * len(specs)
        run(
            tf.raw_ops.SaveV2(
                prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=parts
            )
        )

    prefix = str(tmp_path / "model")
    specs = [f"20 30 {row},1:{column},1" for row in range(20) for column in range(30)]
    save(specs[::-1])
    assert tf.train.load_variable(prefix, "w").ravel().tolist() == list(range(600))[::-1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not separate slices"):
        save([*specs, specs[77]])
