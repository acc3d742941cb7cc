"""`--check-numerics` looks at tensors on a GPU."""

import numpy as np
import pytest

import flowstone as tf
from flowstone._framework import numerics


def test_an_op_and_an_update_on_a_gpu(monkeypatch):
    def stop(summary, places, values):
        raise FloatingPointError("\n".join([summary, *values]))

    monkeypatch.setenv("FLOWSTONE_CHECK_NUMERICS", "1")
    monkeypatch.setattr(numerics, "stop", stop)
    with tf.Graph().as_default(), tf.device("/gpu:0"), tf.Session() as session:
        v = tf.Variable(np.arange(2000, dtype=np.float32))
        session.run(v.initializer)
        assert session.run(tf.sqrt(v * 4))[1] == 2
        with pytest.raises(FloatingPointError, match=r"\(Log\) produced.*\n.*from 0 to 3998"):
            session.run(tf.exp(tf.log(v * 2)))
        grow = tf.assign_add(v, tf.fill([2000], 2e38)).op
        session.run(grow)
        with pytest.raises(FloatingPointError, match=r"\(AssignAdd\) produced infinity"):
            session.run(grow)
