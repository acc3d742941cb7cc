"""The op table feeds its inputs from the host. Here the GPU makes them, as it does in a model."""

from functools import partial

import numpy as np
import pytest

import flowstone as tf
from flowstone import _engine
from op_table import observe
from op_table.compare import assert_results
from test_op_table import ROWS, plain_plans

ON_HOST = tf.ConfigProto(device_count={"GPU": 0})


def resident(x):
    """The same values, from arithmetic that no plan can fold or leave to the host."""
    one = tf.floor(tf.random_uniform([], 1, 1.5))
    if x.dtype.is_floating:
        return x * tf.cast(one, x.dtype)
    if x.dtype.is_integer or x.dtype.is_bool:
        return tf.cast(tf.cast(x, tf.float64) * tf.cast(one, tf.float64), x.dtype)
    return x


def has_numbers(row):
    arrays = [array for array in row.arrays() if array.dtype.kind in "biuf"]
    # Larger integers would not survive float64.
    return arrays and all(a.dtype.kind == "f" or np.all(abs(a * 1.0) < 2**53) for a in arrays)


@pytest.mark.parametrize(("family", "row"), [case for case in ROWS if has_numbers(case.values[1])])
def test_row(family, row, monkeypatch):
    def run():
        # Fusing the inputs' arithmetic into each row would make as many new kernels to compile.
        with plain_plans():
            seen = observe.observe(tf, row, lambda tf, *xs: row.function(tf, *map(resident, xs)))
        return seen["known shapes"]

    monkeypatch.setattr(observe, "MODES", {"known shapes": tuple})
    on_gpu = run()
    monkeypatch.setattr(tf, "Session", partial(tf.Session, config=ON_HOST))
    on_cpu = run()
    assert on_gpu.get("error") == on_cpu.get("error"), on_gpu.get("exception")
    assert_results(on_gpu["results"], on_cpu["results"], "on the GPU")


def downloads(session, fetch, ids):
    before = _engine.gpu_counters(0)["downloads"]
    session.run(fetch, {ids: np.arange(16) % 3})
    return _engine.gpu_counters(0)["downloads"] - before


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda x, ids: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=x),
            r"label value of 3 in row 1, outside the valid range of \[0, 3\)",
        ),
        (
            lambda x, ids: tf.unsorted_segment_sum(x, ids, 3),
            r"segment_ids\[1\] = 3 is out of range \[0, 3\)",
        ),
    ],
)
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_ids_are_checked_where_they_are(use, message, dtype):
    fed = tf.placeholder(dtype, [16])
    result = use(tf.random_uniform([16, 3]), resident(fed))
    session = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(result, {fed: 3 * np.arange(16)})
    # The checks of two such ops are settled together, where downloads of their ids would add up.
    both = result + use(tf.random_uniform([16, 3]), resident(fed))
    assert downloads(session, both, fed) == downloads(session, result, fed)
