"""Finding GPUs, the disk cache, memory, threads, forks and the end of a process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flowstone as tf
from flowstone import _engine

STEP = """
import flowstone as tf
with tf.device("/gpu:0"):
    x = tf.placeholder(tf.float32, [3])
    y = x * x
session = tf.Session()
def step():
    assert session.run(y, {x: [1, 2, 3]}).tolist() == [1, 4, 9]
step()
"""


def python(code, **environment):
    command = [sys.executable, "-c", f"from flowstone import _engine\n{code}"]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def why_none(**environment):
    return python("assert _engine.gpu_count() == 0; print(_engine.why_no_gpu())", **environment)


def compilations(cache):
    code = STEP + "print(_engine.gpu_counters(0)['compilations'])"
    return int(python(code, XDG_CACHE_HOME=str(cache)))


def test_nothing_is_loaded_unless_asked_for():
    code = """
import flowstone as tf
tf.Session().run(tf.ones(3) * 2)
maps = open("/proc/self/maps").read()
assert "libcuda" not in maps and "libnvrtc" not in maps
print(_engine.why_no_gpu())
"""
    assert "FLOWSTONE_CUDA=1" in python(code, FLOWSTONE_CUDA="0")


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("CUDA_VISIBLE_DEVICES", "", "CUDA_VISIBLE_DEVICES hides"),
        ("CUDA_DOUBLE_DRIVER_VERSION", "11080", "supports CUDA 11.8"),
        ("CUDA_DOUBLE_CAPABILITY", "35", "compute capability is 3.5"),
        ("CUDA_DOUBLE_FAIL", "cuInit", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ],
)
def test_the_reason_for_no_gpu_is_given(double, variable, value, reason):
    assert reason in why_none(**{variable: value})


def test_a_wheels_library_that_does_not_load_is_named(tmp_path):
    folder = tmp_path / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.13").write_text("not a library")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert "cannot load libnvrtc.so.13" in why_none(PYTHONPATH=path)


def test_the_disk_cache_is_private_and_mends_itself(tmp_path):
    assert compilations(tmp_path) == 1
    folder = tmp_path / "flowstone/kernels"
    (file,) = folder.iterdir()
    assert folder.stat().st_mode & 0o77 == file.stat().st_mode & 0o77 == 0
    whole = file.read_bytes()
    for damaged in (whole[:10], whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:]):
        file.write_bytes(damaged)
        assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0
    folder.chmod(0o777)
    assert compilations(tmp_path) == 1


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file") == 1


def test_a_session_outlives_a_lack_of_memory(double):
    code = """
size = tf.placeholder(tf.int32, [])
with tf.device("/gpu:0"):
    noise = tf.random_uniform([size])
for megabytes in (3, 4, 5):  # each needs the room of the last
    session.run(noise.op, {size: megabytes << 18})
try:
    session.run(noise, {size: 12 << 18})
except tf.errors.ResourceExhaustedError as error:
    print(error.message)
step()
"""
    assert "out of GPU memory" in python(STEP + code, CUDA_DOUBLE_MEMORY_MB="10")


def test_a_forked_child_is_told_to_spawn():
    code = """
import os
if os.fork() == 0:
    try:
        step()
    except tf.errors.FailedPreconditionError as error:
        print(error.message)
    session.close()
else:
    assert os.wait()[1] == 0
    step()
"""
    assert "spawn" in python(STEP + code)


def test_the_process_may_end_while_a_thread_works():
    code = """
import threading
started = threading.Event()
def work():
    while True:
        step()
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
print("done")
"""
    assert python(STEP + code) == "done"


def test_a_bad_index_fails_only_its_own_thread():
    with tf.Graph().as_default(), tf.device("/gpu:0"):
        x = tf.placeholder(tf.float32, [2])
        picked = tf.gather(tf.constant([10.0, 11.0, 12.0]), tf.cast(x * x, tf.int64))
        session = tf.Session()

    def work(value):
        for _ in range(50):
            if value < 2:
                assert session.run(picked, {x: [0, value]}).tolist() == [10, 10 + value]
            else:
                with pytest.raises(tf.errors.InvalidArgumentError, match=f"= {value * value} is"):
                    session.run(picked, {x: [0, value]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_training_steps_replay_in_constant_memory():
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [8, 40])
        hidden = tf.nn.dropout(tf.layers.dense(x, 16, tf.tanh), rate=0.1)
        loss = tf.reduce_mean(tf.square(tf.layers.dense(hidden, 1)))
        train = tf.train.AdamOptimizer().minimize(loss)
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    random = np.random.default_rng(0)

    def counters_after(steps):
        for _ in range(steps):
            session.run(train, {x: random.normal(size=(8, 40))})
        return _engine.gpu_counters(0)

    before, after = counters_after(20), counters_after(10)
    assert after["graph_replays"] - before["graph_replays"] == 10
    for name in ("bytes_reserved", "waits", "detours"):
        assert after[name] == before[name], name
