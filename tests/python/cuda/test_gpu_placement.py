"""Which device each node gets."""

import re

import numpy as np
import pytest

import flowstone as tf
from flowstone import _engine
from flowstone.test._machine import list_local_devices

two_gpus = pytest.mark.skipif(_engine.gpu_count() < 2, reason="needs two GPUs")

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def logged(capfd):
    """Runs the fetches after the initializers, and gives their values and the log's devices."""

    def run(fetches, feeds=None, **config):
        with tf.Session(config=tf.ConfigProto(log_device_placement=True, **config)) as session:
            session.run(tf.global_variables_initializer())
            values = session.run(fetches, feeds)
        return values, dict(re.findall(r"^(\S+): .*/device:(\S+)$", capfd.readouterr().out, re.M))

    return run


def device_names(**config):
    return [device.name for device in list_local_devices(tf.ConfigProto(**config))]


def test_arithmetic_goes_to_the_gpu_and_bookkeeping_stays(logged):
    x = tf.placeholder(tf.float32, name="x")
    tf.Variable(0, name="count")
    tf.Variable(1.0, name="w")
    rows = tf.add(tf.shape(x, name="shape")[0], 1, name="rows")
    fetches = [tf.negative(x, name="y"), rows, tf.as_string(rows, name="text")]
    (y, _, text), devices = logged(fetches, {x: X})
    assert (y.tolist(), text) == ((-X).tolist(), b"3")
    assert {devices[name] for name in ("y", "w", "w/Assign")} == {"GPU:0"}
    assert {devices[name] for name in ("shape", "rows", "text", "count/Assign")} == {"CPU:0"}


def test_the_log_agrees_with_the_plan(logged):
    x = tf.placeholder(tf.float32, [2, 3])
    with tf.device("/gpu:0"):
        square = tf.matmul(x, x, transpose_b=True, name="square")
        factor = tf.cholesky(square, name="factor")
    with tf.device("/cpu:0"):
        doubled = tf.multiply(factor, 2.0, name="doubled")
    y = tf.negative(doubled, name="y")
    value, devices = logged(y, {x: X})
    np.testing.assert_allclose(value, -2 * np.linalg.cholesky(X @ X.T), rtol=1e-5)
    expected = {"square": "GPU:0", "factor": "CPU:0", "doubled": "CPU:0", "y": "GPU:0"}
    assert {name: devices[name] for name in expected} == expected
    lines = tf.Session().explain(y, {x: X}).splitlines()[1:-1]
    assert [line.endswith(" on GPU:0") for line in lines] == [True, False, False, True]


def dataset():
    return tf.data.Dataset.range(3).make_one_shot_iterator().get_next()


@pytest.mark.parametrize(
    "build",
    [
        lambda: tf.as_string(1.0),
        lambda: tf.constant("text"),
        lambda: tf.FIFOQueue(1, tf.float32).size(),
        lambda: tf.py_func(lambda: np.float32(1), [], tf.float32),
        lambda: tf.summary.scalar("loss", 1.0),
        dataset,
    ],
)
def test_what_has_no_gpu_form_needs_soft_placement(build):
    with tf.device("/gpu:0"):
        y = build()
    with pytest.raises(tf.errors.InvalidArgumentError, match="no GPU form"):
        tf.Session().run(y)
    assert tf.Session(config=tf.ConfigProto(allow_soft_placement=True)).run(y) is not None


def test_loops_arrays_assertions_and_elements_are_accepted_on_a_gpu():
    iterator = tf.data.Dataset.from_tensors(X).make_one_shot_iterator()
    with tf.device("/gpu:0"):
        x = iterator.get_next()
        with tf.control_dependencies([tf.assert_non_negative(x)]):
            y = tf.map_fn(tf.square, x)
        (dx,) = tf.gradients(y, x)
    np.testing.assert_array_equal(tf.Session().run([y, dx]), [X * X, 2 * X])


def test_an_absent_gpu_needs_soft_placement(logged):
    with tf.device("/gpu:63"):
        y = tf.negative(2.0, name="y")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"GPU:63.*has only.*GPU:0"):
        tf.Session().run(y)
    assert logged(y, allow_soft_placement=True)[1]["y"] == "CPU:0"


def test_colocation_with_a_cpu_variable_needs_soft_placement(logged):
    with tf.device("/cpu:0"):
        v = tf.Variable(1.0)
    step = v.assign_add(1.0, name="step").op
    step._set_device("/gpu:0")
    with tf.colocate_with(v):
        y = tf.negative(v, name="y")
    y.op._set_device("/gpu:0")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot colocate"):
        logged(y)
    _, devices = logged([y, step], allow_soft_placement=True)
    assert devices["y"] == devices["step"] == "CPU:0"


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize(("home", "other"), [("CPU:0", "GPU:0"), ("GPU:0", "CPU:0")])
def test_writers_sit_with_their_variable(logged, use_resource, home, other):
    with tf.device(home):
        v = tf.Variable(X, name="v", use_resource=use_resource)
    with tf.device(other):
        step = v.assign_add(X, name="step")
    value, devices = logged(step)
    np.testing.assert_array_equal(value, 2 * X)
    assert devices["v"] == devices["step"] == home


@two_gpus
def test_towers_share_a_variable(logged):
    x = tf.placeholder(tf.float32)
    w = tf.Variable(X)
    losses = []
    for gpu in range(2):
        with tf.device(f"/gpu:{gpu}"):
            losses.append(tf.reduce_sum(w * x, name=f"loss{gpu}"))
    before = _engine.gpu_counters(1)["launches"]
    dw, devices = logged(tf.gradients(tf.square(tf.add_n(losses)), w)[0], {x: X})
    np.testing.assert_array_equal(dw, 8 * (X * X).sum() * X)
    assert (devices["loss0"], devices["loss1"]) == ("GPU:0", "GPU:1")
    assert _engine.gpu_counters(1)["launches"] > before


@two_gpus
def test_visible_device_list_renumbers(logged):
    x = tf.placeholder(tf.float32)
    before = [_engine.gpu_counters(gpu)["launches"] for gpu in range(2)]
    _, devices = logged(tf.negative(x, name="y"), {x: X}, gpu_options={"visible_device_list": "1"})
    assert devices["y"] == "GPU:0"
    assert [_engine.gpu_counters(gpu)["launches"] > before[gpu] for gpu in range(2)] == [0, 1]


def test_device_count_limits_the_gpus(logged):
    assert device_names(device_count={"GPU": 0}) == ["/device:CPU:0"]
    assert device_names(device_count={"GPU": 1}) == ["/device:CPU:0", "/device:GPU:0"]
    assert logged(tf.negative(2.0, name="y"), device_count={"GPU": 0})[1]["y"] == "CPU:0"


@pytest.mark.parametrize(
    "options",
    [{"visible_device_list": listed} for listed in ("x", "0,0", "63", "-1", "0,")]
    + [{"per_process_gpu_memory_fraction": fraction} for fraction in (-1, 2, float("nan"))],
)
def test_bad_options_are_refused(options):
    with pytest.raises(tf.errors.InvalidArgumentError, match=next(iter(options))):
        tf.Session(config=tf.ConfigProto(gpu_options=options))


def test_the_memory_fraction_is_a_limit_and_the_session_survives_it():
    info = _engine.gpu_info(0)
    limit = _engine.gpu_counters(0)["bytes_in_use"] + (1 << 20)
    options = {"per_process_gpu_memory_fraction": limit / info["memory"]}
    size = tf.placeholder(tf.int32, [])
    total = tf.reduce_sum(tf.fill([size], 1.0))
    try:
        session = tf.Session(config=tf.ConfigProto(gpu_options=options, device_count={"GPU": 1}))
        assert session.list_devices()[1].memory_limit_bytes == pytest.approx(limit, abs=1)
        with pytest.raises(tf.errors.ResourceExhaustedError, match="Fill"):
            session.run(total, {size: limit})
        assert session.run(total, {size: 100}) == 100
    finally:
        _engine.set_gpu_memory_limit(0, info["memory_limit"])


def test_questions_about_the_machine():
    assert tf.test.is_gpu_available() and tf.test.is_built_with_cuda()
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(99, 0))
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    assert _engine.gpu_info(0)["name"] in list_local_devices()[1].physical_device_desc
    assert tf.Session().list_devices()[1].name == "/job:localhost/replica:0/task:0/device:GPU:0"


class TestCaseSessions(tf.test.TestCase):
    def test_the_gpu_is_used_on_request(self):
        for options, expected in [({}, False), ({"use_gpu": 1}, True), ({"force_gpu": 1}, True)]:
            with self.session(tf.Graph(), **options) as session:
                x = tf.placeholder(tf.float32)
                assert ("on GPU:0" in session.explain(-x, {x: X})) == expected

    def test_force_gpu_is_not_soft(self):
        with self.session(force_gpu=True), pytest.raises(tf.errors.InvalidArgumentError):
            tf.as_string(1.0).eval()


def test_step_stats_name_the_device():
    x = tf.placeholder(tf.float32)
    y = tf.as_string(tf.negative(x, name="y"), name="text")
    metadata = tf.RunMetadata()
    tf.Session().run(y, {x: X}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    places = {
        node.node_name: device.device[-5:]
        for device in metadata.step_stats.dev_stats
        for node in device.node_stats
    }
    assert (places["y"], places["text"]) == ("GPU:0", "CPU:0")
