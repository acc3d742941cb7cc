"""Functions that build a dataset. Runs on Python 3.7 too."""

from collections import namedtuple

import numpy as np

Pair = namedtuple("Pair", ["left", "right"])


def initializable_only(case):
    case.initializable_only = True
    return case


def sources(tf):
    D, X, R = tf.data.Dataset, tf.data.experimental, tf.data.Dataset.range
    Lines = tf.data.TextLineDataset

    def words(count=3):
        for i in range(count):
            yield {"n": [i] * i, "w": "é" * i}

    types = {"n": tf.int32, "w": tf.string}
    return {
        "range": lambda: R(10, 1, -3),
        "range/zero_step": lambda: R(1, 5, 0),
        "tensors": lambda: D.from_tensors((1, {"b": [1.5, 2], "a": Pair("x", True)})),
        "slices": lambda: D.from_tensor_slices({"x": np.eye(3), "y": (["a", "b", "c"], [1, 2, 3])}),
        "slices/empty": lambda: D.from_tensor_slices(np.zeros((0, 2))),
        "slices/unequal": lambda: D.from_tensor_slices(([1, 2], [1, 2, 3])),
        "slices/placeholder": lambda: D.from_tensor_slices(
            tf.placeholder_with_default([1], [None])
        ),
        "slices/random": lambda: D.from_tensor_slices(tf.random_uniform([3])),
        "slices/cond": initializable_only(
            lambda: R(tf.cast(tf.cond(tf.constant(True), lambda: 2, lambda: 3), "int64"))
        ),
        "slices/loop": initializable_only(
            lambda: D.from_tensors(tf.while_loop(lambda i: i < 5, lambda i: i + 2, [0]))
        ),
        "generator": lambda: D.from_generator(words, types, {"n": [None], "w": []}).repeat(2),
        "generator/args": lambda: R(3).flat_map(lambda n: D.from_generator(words, types, args=[n])),
        "generator/shape": lambda: D.from_generator(lambda: [[1], [1, 2]], tf.int32, [1]),
        "generator/type": lambda: D.from_generator(lambda: [1, "x"], tf.int32),
        "generator/raises": lambda: D.from_generator(lambda: (1 // n for n in (1, 0)), tf.int32),
        "files": lambda: D.list_files("./*.txt", seed=3).repeat(2),
        "files/sorted": lambda: D.list_files("./*.txt", shuffle=False),
        "files/none": initializable_only(lambda: D.list_files("./*.none")),
        "lines": lambda: Lines(["a.txt", "b.txt"]),
        "lines/parallel": lambda: Lines(["a.txt", "c.txt", "b.txt"], num_parallel_reads=2),
        "lines/missing": lambda: Lines(["c.txt", "none"]),
        "lines/csv": lambda: Lines("b.txt").map(lambda line: tf.decode_csv(line, [[0], ["-"]])),
        "records": lambda: tf.data.TFRecordDataset(D.from_tensors("r.gz"), "GZIP"),
        "fixed": lambda: tf.data.FixedLengthRecordDataset("fixed.bin", 3, 2, 1),
        "csv": lambda: X.CsvDataset(["a.txt", "b.txt"], [tf.float32, "-"], header=True),
        "csv/columns": lambda: X.CsvDataset("b.txt", [[""]], select_cols=[1]),
        "csv/line_breaks": lambda: X.CsvDataset("breaks.csv", ["", ""], header=True),
        "csv/cr_alone": lambda: X.CsvDataset("mac.csv", [0, ""], header=True),
        "csv/cr_gaps": lambda: X.CsvDataset("mac_gaps.csv", ["-"], use_quote_delim=False),
        "csv/no_quotes": lambda: X.CsvDataset("open.csv", [""], use_quote_delim=False),
        "csv/open_quote": lambda: X.CsvDataset("open.csv", [""]),
        "csv/stray_quote": lambda: X.CsvDataset("gaps.csv", ["-"]).apply(X.ignore_errors()),
        "csv/no_header": lambda: X.CsvDataset("empty.csv", [""], header=True),
        "csv/tensors": lambda: X.CsvDataset(
            "a.txt", ["?"], field_delim=tf.constant(","), na_value=tf.constant("y"), select_cols=[1]
        ),
        "csv/long_delimiter": lambda: X.CsvDataset("a.txt", [""], field_delim=", "),
        "csv/columns_out_of_order": lambda: X.CsvDataset("a.txt", ["", ""], select_cols=[1, 0]),
        "table/line_breaks": lambda: X.make_csv_dataset(
            "breaks.csv", 3, num_epochs=1, shuffle=False
        ),
        "table": lambda: X.make_csv_dataset("table.csv", 2, label_name="a").take(3),
        "table/columns": lambda: X.make_csv_dataset(
            "table.csv", 2, select_columns=["c", "a"], num_epochs=2, shuffle_seed=1
        ),
        "table/once": lambda: X.make_csv_dataset("table.csv", 2, num_epochs=1),
        "table/defaults": lambda: X.make_csv_dataset(
            "[ab].txt", 2, ["n", "s"], [tf.float32, "-"], header=False, shuffle=False, num_epochs=2
        ),
        "table/label": lambda: X.make_csv_dataset("table.csv", 2, label_name="z"),
        "counter": lambda: X.Counter(3, -2, tf.int32).take(4),
    }


def arrangements(tf):
    D, X, R = tf.data.Dataset, tf.data.experimental, tf.data.Dataset.range

    def ragged():
        return R(7).map(lambda n: tf.range(n * 3 % 7))

    def sparse():
        return D.from_tensor_slices(tf.SparseTensor([[0, 1], [2, 0], [2, 3]], [1, 2, 3], [3, 4]))

    def untuned():
        options = tf.data.Options()
        options.experimental_optimization.autotune = False
        options.experimental_optimization.apply_default_optimizations = False
        return R(4).shuffle(4).repeat(3).with_options(options)

    def buckets(**options):
        return ragged().apply(X.bucket_by_sequence_length(tf.size, [3, 8], [2, 3, 1], **options))

    return {
        "zip": lambda: D.zip({"a": R(3), "b": (R(5, 10), R(9).batch(2))}),
        "zip/list": lambda: D.zip([R(3), R(3)]),
        "concatenate": lambda: R(4).batch(2, True).concatenate(R(3).batch(3, True)),
        "concatenate/types": lambda: R(4).concatenate(D.from_tensors(1.0)),
        "take_skip_shard": lambda: R(20).skip(3).shard(3, 1).take(4).enumerate(5),
        "shard/index": lambda: R(5).shard(2, 2),
        "cache": lambda: R(3).map(lambda _: tf.random_uniform([])).cache().repeat(2).prefetch(2),
        "shuffle/graph_seed": lambda: R(12).shuffle(5),
        "shuffle/seed": lambda: R(12).shuffle(20, seed=0),
        "shuffle/tensor_seed": lambda: R(12).shuffle(20, seed=tf.constant(5, tf.int64)),
        "shuffle/repeat": lambda: R(6).shuffle(4, seed=1).repeat(3),
        "shuffle/batch_repeat": lambda: R(6).shuffle(4, seed=1).batch(3).repeat(3),
        "shuffle/same": lambda: R(6).shuffle(4, 1, reshuffle_each_iteration=False).repeat(2),
        "shuffle/after_repeat": lambda: R(6).repeat(2).shuffle(4, seed=1),
        "shuffle/untuned": untuned,
        "shuffle/inner_repeat": lambda: R(2).flat_map(lambda _: R(5).shuffle(5, 1).repeat(2)),
        "shuffle/single": lambda: D.from_tensors(
            X.get_single_element(R(5).shuffle(5).repeat(2).batch(10))
        ),
        "shuffle/captured": lambda: (lambda d: R(2).flat_map(lambda _: d))(
            R(5).shuffle(5).repeat(2)
        ),
        "shuffle/inner": lambda: R(3).flat_map(lambda _: R(5).shuffle(5)),
        "shuffle_and_repeat": lambda: R(6).apply(X.shuffle_and_repeat(4, 3, seed=2)),
        "batch": lambda: R(7).batch(2).batch(3, drop_remainder=True),
        "batch/ragged": lambda: ragged().batch(2),
        "batch/zero": lambda: R(3).batch(0),
        "padded": lambda: ragged().padded_batch(3, [None]),
        "padded/nested": lambda: (
            ragged()
            .map(lambda x: (x, {"s": tf.as_string(x)}))
            .padded_batch(3, ([6], {"s": [-1]}), (np.int64(9), {"s": "_"}), True)
        ),
        "padded/short": lambda: ragged().padded_batch(2, [3]),
        "padded/rank": lambda: ragged().padded_batch(2, [None, None]),
        "unbatch": lambda: ragged().map(lambda x: (x, {"y": -x})).apply(X.unbatch()),
        "unbatch/scalar": lambda: R(3).apply(X.unbatch()),
        "window": lambda: R(7).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
        "window/pairs": lambda: R(5).enumerate().window(2).flat_map(lambda *w: D.zip(w).batch(2)),
        "groups": lambda: R(11).apply(
            X.group_by_window(lambda n: n % 3, lambda _, w: w.batch(9), 2)
        ),
        "buckets": buckets,
        "buckets/boundary": lambda: buckets(pad_to_bucket_boundary=True),
        "sparse": sparse,
        "sparse/batch": lambda: sparse().repeat(2).batch(2).batch(3),
        "sparse/map": lambda: sparse().batch(2).map(lambda x: (x, tf.sparse.to_dense(x))),
        "sparse/unbatch": lambda: sparse().batch(2).apply(X.unbatch()),
    }


def functions(tf):
    D, X, R = tf.data.Dataset, tf.data.experimental, tf.data.Dataset.range

    def outer_tensors():
        k, other = tf.constant(3, tf.int64), R(2)
        return R(3).flat_map(lambda n: other.map(lambda m: (k * n + m, k, tf.random_uniform([]))))

    def flow():
        k = tf.constant(3, tf.int64)

        def f(n):
            grown = tf.while_loop(lambda i: i < n * k, lambda i: i + k, [k])
            return grown, tf.cond(n > 1, lambda: k, lambda: n - k)

        return R(4).map(f)

    def new_table():
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [4]), -1)

    def table():
        return D.from_tensor_slices(["a", "b"]).map(new_table().lookup)

    @initializable_only
    def variables():
        v, r = tf.Variable(2.0), tf.Variable([1.0, 2.0], use_resource=True)
        return R(2).map(lambda n: (v * r, tf.gather(r, n), tf.random_uniform([])))

    @initializable_only
    def counting():
        count = tf.Variable(0, use_resource=True)

        def f(_):
            count.assign_add(2)
            return count + 0

        return R(3).map(f)

    @initializable_only
    def inner_variable():
        return R(2).map(lambda _: tf.get_variable("w", [2], initializer=tf.ones_initializer()) * 2)

    def asserting(n):
        tf.Assert(n < 2, [n])
        return n

    def checked():
        return D.from_tensor_slices(["1", "x", "3"]).map(tf.string_to_number)

    return {
        "map/spread": lambda: R(3).map(lambda n: [n, 1]).map(lambda a, b: Pair(b, {"k": [a, a]})),
        "map/namedtuple": lambda: D.from_tensors(Pair(1, 2)).map(lambda pair: pair.right),
        "map/parallel": lambda: R(30).map(lambda n: n * n, X.AUTOTUNE).map(tf.negative, 3),
        "map/random": lambda: R(3).map(
            lambda _: (tf.random_uniform([]), tf.random_normal([], seed=3))
        ),
        "map/none": lambda: R(3).map(lambda _: None),
        "map/py_func": lambda: R(3).map(lambda n: tf.py_func(lambda v: v + 1, [n], tf.int64)),
        "map/outer": outer_tensors,
        "map/flow": flow,
        "map/table": table,
        "map/inner_table": lambda: D.from_tensors("a").map(lambda key: new_table().lookup(key)),
        "map/variables": variables,
        "map/counting": counting,
        "map/inner_variable": inner_variable,
        "map/assert": lambda: R(4).map(asserting),
        "map/error": checked,
        "map/gradient": lambda: D.from_tensors(3.0).map(lambda x: tf.gradients(x * x, x)),
        "ignore_errors": lambda: checked().apply(X.ignore_errors()),
        "map_and_batch": lambda: R(7).apply(X.map_and_batch(lambda n: (n, -n), 3, 2, True)),
        "filter": lambda: R(9).filter(lambda n: tf.equal(n % 3, 1)),
        "filter/type": lambda: R(9).filter(lambda n: n),
        "flat_map/type": lambda: R(9).flat_map(lambda n: n),
        "interleave": lambda: R(6).interleave(lambda n: D.from_tensors(n).repeat(n), 3, 2),
        "interleave/parallel": lambda: R(6).interleave(R, 3, 2, num_parallel_calls=2),
        "parallel_interleave": lambda: R(6).apply(X.parallel_interleave(lambda n: R(n, 2 * n), 3)),
        "reduce": lambda: D.from_tensors(R(5).reduce(np.int64(1), lambda total, n: total + n)),
        "reduce/growing": lambda: D.from_tensors(
            R(3).reduce(np.zeros(0, "int64"), lambda seen, n: tf.concat([seen, [n]], 0))
        ),
        "single": lambda: R(3).map(lambda n: X.get_single_element(R(n + 1).batch(9))),
    }


def cases(tf):
    return {**sources(tf), **arrangements(tf), **functions(tf)}
