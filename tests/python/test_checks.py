"""What assertions and printing show, and mistakes that must not pass silently."""

import sys

import numpy as np
import pytest

import flowstone as tf


def test_a_failed_assertion_shows_the_values():
    x = tf.placeholder(tf.float32, name="x")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[why\].*x:0.*\[1 -2\.\.\.\]"):
        tf.Session().run(tf.debugging.assert_positive(x, None, 2, "why"), {x: [1, -2, 3]})


def test_Print_stops_after_first_n(capfd):
    x, session = tf.constant([1, 2, 3, 4]), tf.Session()
    y = tf.Print(x, [x, "a"], "x is ", first_n=2)
    assert [session.run(y)[3] for _ in range(3)] == [4] * 3
    assert capfd.readouterr().err == "x is [1 2 3...][a]\n" * 2


def test_print_keeps_text_and_nests_values(capfd, tmp_path):
    x, session = tf.reshape(tf.range(6), [2, 3]), tf.Session()
    session.run(tf.print("{} %s", {"k": x[0]}, x, summarize=1, output_stream=sys.stdout))
    assert capfd.readouterr().out == "{} %s {'k': [0 ... 2]} [[0 ... 2]\n [3 ... 5]]\n"
    for text in ("a", tf.constant("b")):
        session.run(tf.print(text, end=";", output_stream=f"file://{tmp_path}/log"))
    assert (tmp_path / "log").read_text() == "a;b;"
    with pytest.raises(tf.errors.NotFoundError, match="missing"):
        session.run(tf.print(x, output_stream=f"file://{tmp_path}/missing/log"))


@pytest.mark.parametrize("index", [3, -1])
def test_a_batch_index_cannot_reach_another_row(index):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"= {index} "):
        tf.Session().run(tf.batch_gather(tf.ones([3, 3]), [[0], [index], [0]]))


@pytest.mark.parametrize("count", [2**40, np.int64(2**40), np.array(2**40)])
def test_a_large_integer_is_not_wrapped_to_a_default_type(count):
    assert tf.unsorted_segment_sum([1.0], [0], count).shape.as_list() == [2**40]
    with pytest.raises(ValueError, match="does not fit int32"):
        tf.raw_ops.Split(split_dim=count, value=[1, 2], num_split=2)
