"""`flowstone run --check-numerics`."""

import re
import textwrap

import numpy as np
import pytest

import flowstone as tf
from flowstone._framework import numerics
from launching import python


class Found(BaseException):
    pass


@pytest.fixture
def session(monkeypatch):
    """Raises a finding instead of ending the process."""

    def stop(summary, places, values):
        raise Found("\n".join([summary, *map(" ".join, places), *values]))

    monkeypatch.setenv("FLOWSTONE_CHECK_NUMERICS", "1")
    monkeypatch.setattr(numerics, "stop", stop)
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.fixture
def found(session):
    def run(fetches, feeds=None):
        session.run(tf.global_variables_initializer())
        with pytest.raises(Found) as finding:
            session.run(fetches, feeds)
        return str(finding.value)

    return run


def line_of(tensor):
    return tensor.op._node.origin


def test_the_program_stops_whatever_it_catches(tmp_path):
    source = """\
        import tensorflow as tf
        log = open("log.txt", "w")
        log.write("kept")
        x = tf.placeholder(tf.float32)
        y = tf.exp(tf.log(x * 2 - 2)) + 1
        for value in (2, 1, 3):
            try:
                print(tf.Session().run(y, {x: [value, 5]}).shape)
            except BaseException:
                print("caught")
        """
    (tmp_path / "a.py").write_text(textwrap.dedent(source))
    process = python("-m", "flowstone", "run", "--check-numerics", "a.py", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (1, "(2,)\n")
    assert process.stderr.replace(f"{tmp_path}/", "").splitlines() == [
        "flowstone: check-numerics: 'Log' (Log) produced infinity",
        "  made at a.py:5",
        "    y = tf.exp(tf.log(x * 2 - 2)) + 1",
        "  input sub:0: float32[2], from 0 to 8, 1 zero",
        "  result: float32[2], from 2.07944 to 2.07944, 1 -inf",
        "  run at a.py:8",
        "    print(tf.Session().run(y, {x: [value, 5]}).shape)",
    ]
    assert (tmp_path / "log.txt").read_text() == "kept"


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_an_op_on_constants_is_not_folded_away(found, dtype):
    y = tf.sqrt(tf.constant([-1, 4], dtype), name="root") * 2
    assert "'root' (Sqrt) produced NaN" in found(y)


def test_a_loss_that_only_gives_its_shape_is_checked(found):
    x = tf.placeholder(tf.float32, [None])
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.log(x * tf.Variable(1.0)))
    assert "'Log' (Log)" in found(step, {x: [-1]})


@pytest.mark.parametrize("name", ["gradients", "a/slopes"])
def test_a_gradient_names_its_forward_op(found, name):
    x = tf.constant([0.0, 4.0])
    y = tf.sqrt(x, name="root")
    report = found(tf.gradients(y, x, name=name))
    assert f"in the gradient of 'root' (Sqrt), made at {line_of(y)}" in report


def test_a_second_derivative(session, found):
    x = tf.constant(0.0)
    y = tf.pow(x, 1.5, name="power")
    (slope,) = tf.gradients(y, x)
    assert session.run(slope) == 0
    report = found(tf.gradients(slope, x))
    assert f"in the gradient of the gradient of 'power' (Pow), made at {line_of(y)}" in report


def test_a_scope_is_not_taken_for_a_gradient(found):
    x = tf.constant(0.0, name="loss")
    with tf.name_scope("loss_grad"):
        assert "gradient" not in found(tf.log(x)).replace(__file__, "")


def test_a_gradient_written_in_python(found):
    @tf.custom_gradient
    def steep(x):
        return x + 1, lambda dy: dy / x

    x = tf.constant(0.0)
    assert re.search("in the gradient of .*\nby the rule at", found(tf.gradients(steep(x), x)))


def test_loops_and_their_gradients(found):
    x = tf.constant(1.0)
    _, y = tf.while_loop(lambda i, _: i < 2, lambda i, v: (i + 1, tf.sqrt(v) - 1), [0, x])
    assert "in the gradient of 'while/Sqrt' (Sqrt)" in found(tf.gradients(y, x))
    assert "/Sqrt' (Sqrt) produced NaN" in found(tf.scan(lambda v, _: tf.sqrt(v) - 1, tf.ones(5)))


@pytest.mark.parametrize("use_resource", [False, True])
def test_updates(found, use_resource):
    v = tf.Variable([3e38], name="v", use_resource=use_resource)
    assert "'v' afterwards: float32[1], inf" in found(tf.assign_add(v, [3e38]))
    # Only the optimizer's own average overflows.
    step = tf.train.AdamOptimizer().apply_gradients([(tf.constant([1e30]), v)])
    assert re.search(r"ApplyAdam\) produced infinity(.|\n)*'v/Adam_1' afterwards", found(step))


def test_a_datasets_function(found):
    dataset = tf.data.Dataset.from_tensors(0.0).map(lambda x: 1 / x).prefetch(1)
    assert "(RealDiv) produced infinity" in found(dataset.make_one_shot_iterator().get_next())


def test_a_nan_from_outside_is_traced_to_where_it_came_in(session, found, tmp_path):
    x = tf.placeholder(tf.float32, name="x")
    v = tf.Variable(1.0, name="v")
    assert "through the feed for 'x' and reached the fetch" in found(x * 2, {x: np.nan})
    assert "'x' and reached the variable 'v'" in found(tf.assign_sub(v, x * 2).op, {x: np.inf})
    called = tf.py_func(lambda: np.float32("nan"), [], tf.float32)
    assert "through 'PyFunc' (PyFunc)" in found(tf.map_fn(tf.exp, tf.reshape(called, [1])))
    (parsed,) = tf.decode_csv("nan", [[0.0]])
    assert "through 'DecodeCSV' (DecodeCSV)" in found(parsed + 1)
    session.run(v.assign(np.nan))
    saver = tf.train.Saver()
    with pytest.raises(Found, match=r"RestoreV2\) and reached the variable 'v'(.|\n)*/model"):
        saver.restore(session, saver.save(session, f"{tmp_path}/model"))


def test_a_mask_that_becomes_nan(found):
    mask = tf.constant([0, -np.inf], name="mask")
    report = found((mask + 1) * 0)
    assert "(Mul) produced NaN" in report
    assert "the infinity is from the constant 'mask'" in report


@pytest.mark.parametrize("where", [tf.where, tf.where_v2])
def test_a_select_is_judged_by_what_it_lets_through(session, found, where):
    x, limit = tf.constant([[0.0, 0.0], [1.0, 1.0]]), tf.placeholder(tf.float32, [])
    y = where(x > limit, tf.log(x) * 2, tf.fill([2, 2], -np.inf))
    assert session.run(y, {limit: 0}).tolist() == [[-np.inf] * 2, [0, 0]]
    assert "'Log' (Log) produced infinity" in found(y, {limit: -1})


def test_a_value_for_a_branch_counts_if_that_is_taken(session, found):
    is_taken, inverse = tf.placeholder(tf.bool, []), 1 / tf.constant(0.0) + 1
    y = tf.cond(is_taken, lambda: inverse > 0, lambda: tf.constant(False))
    assert not session.run(y, {is_taken: False})
    assert "(RealDiv) produced infinity" in found(y, {is_taken: True})


def test_healthy_programs_run(session):
    x = tf.Variable([[0.0, -2.0, 3.0]])
    best = tf.Variable(np.inf, trainable=False)
    fed = tf.placeholder(tf.float32, [3])
    normal = tf.distributions.Normal(0.0, 1.0)
    terms = [
        tf.nn.softmax(x + [0, -np.inf, 0]),
        tf.reduce_logsumexp(x + [0, -np.inf, 0]),
        tf.where(tf.is_nan(fed), tf.zeros(3), fed),
        tf.boolean_mask(fed, tf.is_finite(fed)),
        x**2,
        tf.pow(tf.abs(x), x * x + 2),
        tf.norm(x * 0),
        tf.div_no_nan(x, x),
        tf.math.xlogy(x * 0, x * 0),
        tf.clip_by_norm(x * 0, 1),
        tf.nn.l2_normalize(x * 0),
        tf.nn.softplus(x * 100),
        tf.nn.elu(x * 100),
        tf.nn.sigmoid_cross_entropy_with_logits(labels=x * 0, logits=x * 100),
        tf.losses.mean_squared_error(x, x, weights=0),
        normal.log_cdf(x * 20),
        tf.map_fn(lambda row: tf.norm(row * 0), x),
    ]
    loss = tf.add_n([tf.reduce_sum(term) for term in terms])
    slopes, _ = tf.clip_by_global_norm(tf.gradients(loss, x), 1)
    flat, _ = tf.clip_by_global_norm([x * 0], 1)
    step = tf.train.AdamOptimizer().apply_gradients([(slopes[0], x)])
    session.run(tf.global_variables_initializer())
    fetches = [loss, flat, step, best.assign(tf.minimum(best, loss))]
    assert np.isfinite(session.run(fetches, {fed: [1, np.nan, 2]})[0])


def test_results_keep_their_bits(session, monkeypatch):
    x = tf.data.Dataset.range(3).map(lambda _: tf.random_normal([64, 8], seed=1))
    hidden = tf.layers.dense(x.make_one_shot_iterator().get_next(), 16, tf.nn.relu, True, "ones")
    loss = tf.reduce_mean(tf.layers.batch_normalization(hidden, training=True) ** 3)
    step = tf.train.AdamOptimizer(0.1).minimize(loss)

    def losses(session):
        session.run(tf.global_variables_initializer())
        return [session.run([loss, step])[0] for _ in range(3)]

    monkeypatch.delenv("FLOWSTONE_CHECK_NUMERICS")
    with tf.Session() as unchecked:
        assert losses(session) == losses(unchecked)
        assert np.isnan(unchecked.run(tf.sqrt(-1.0)))
