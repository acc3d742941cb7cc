import pytest

import flowstone as tf


def new_device():
    return tf.constant(0).device


@pytest.mark.parametrize(
    ("name", "canonical"),
    [
        ("", ""),
        ("/cpu:0", "/device:CPU:0"),
        ("GPU:*", "/device:GPU:*"),
        ("/gpu:1/task:2/job:ps", "/job:ps/task:2/device:GPU:1"),
        ("/device:XLA_CPU:0", "/device:XLA_CPU:0"),
    ],
)
def test_device_names(name, canonical):
    assert tf.DeviceSpec.from_string(name).to_string() == canonical
    with tf.device(name):
        assert new_device() == canonical


@pytest.mark.parametrize("name", ["/abacus:0", "/cpu:x", "/cpu:0/gpu:0"])
def test_malformed_names_are_refused(name):
    with pytest.raises(ValueError), tf.device(name):
        new_device()


def test_scopes_merge_part_by_part():
    with tf.device("/job:a/gpu:1"):
        with tf.device(tf.DeviceSpec(device_type="CPU")):
            assert new_device() == "/job:a/device:CPU:1"
        with tf.device(None):
            assert new_device() == ""
        assert new_device() == "/job:a/device:GPU:1"
    assert new_device() == ""


def test_device_functions_see_the_node():
    def place(op):
        return op.device or ("/cpu:0" if op.type == "Const" else "/gpu:0")

    with tf.device("/job:a"), tf.get_default_graph().device(place):
        x = tf.constant(1.0)
        assert (x.device, (-x).device) == ("/job:a/device:CPU:0", "/job:a/device:GPU:0")
        with tf.device("/gpu:3"):
            assert new_device() == "/job:a/device:GPU:3"


def test_colocation_overrides_device_scopes():
    with tf.device("/cpu:0"):
        x = tf.constant(1.0, name="x")
    with tf.device("/gpu:0"), tf.colocate_with(x):
        y = -x
    assert (y.device, y.op.colocation_groups()) == ("/device:CPU:0", [b"loc:@x"])


@pytest.mark.parametrize("name", ["/gpu:7", "/cpu:1"])
def test_a_missing_device_needs_soft_placement(name):
    with tf.device(name):
        y = tf.negative(tf.constant(2.0), name="y")
    with pytest.raises(tf.errors.InvalidArgumentError, match="device"):
        tf.Session().run(y)
    assert tf.Session(config=tf.ConfigProto(allow_soft_placement=True)).run(y) == -2


def test_config_is_honoured(capfd):
    config = tf.ConfigProto(
        device_count={"CPU": 2},
        intra_op_parallelism_threads=1,
        inter_op_parallelism_threads=1,
        log_device_placement=True,
    )
    config.gpu_options.allow_growth = True
    with tf.device("/cpu:1"):
        y = tf.negative(tf.constant(2.0), name="flipped")
    sess = tf.Session(config=config)
    assert sess.run(y) == -2
    assert [d.name for d in sess.list_devices() if d.device_type == "CPU"] == [
        f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in (0, 1)
    ]
    log = "".join(capfd.readouterr()).splitlines()
    assert any("flipped" in line and "device:CPU:1" in line for line in log)
