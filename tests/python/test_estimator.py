"""Monitored sessions and estimators, against TensorFlow 1.14's answers and on their own."""

import json
import os
import pathlib
import time

import numpy as np
import pytest

import estimator_scenarios as scenarios
import flowstone as tf


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_alike(ours[key], theirs[key])
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), (ours, theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-6) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_as_in_tensorflow(name, tmp_path):
    answers = json.loads(pathlib.Path(scenarios.ANSWERS).read_text())
    assert_alike(scenarios.play(tf, name, str(tmp_path)), answers[name])


def drain(input_fn, seed=None):
    with tf.Graph().as_default():
        tf.set_random_seed(seed)
        batch, batches = input_fn(), []
        with tf.train.MonitoredSession() as sess:
            while not sess.should_stop():
                batches.append(sess.run(batch))
    return batches


def test_seeded_shuffle_repeats_and_keeps_every_row():
    rows = np.arange(500)
    input_fn = tf.estimator.inputs.numpy_input_fn(rows, None, 7, 2, True, queue_capacity=40)
    first, *others = (np.concatenate(drain(input_fn, seed=3)).tolist() for _ in range(4))
    assert others == [first] * 3
    assert first != sorted(first) == sorted([*rows, *rows])


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": [1, 2, 3], "word": ["a", "b", "é"]})
    input_fn = tf.estimator.inputs.pandas_input_fn(frame, frame["n"] * 0.5, shuffle=False)
    ((features, labels),) = drain(input_fn)
    assert features["word"].tolist() == [b"a", b"b", "é".encode()]
    assert labels.tolist() == [0.5, 1, 1.5]


def test_failed_input_is_not_taken_for_its_end():
    broken = tf.py_func(lambda: 1 / 0, [], tf.float32)
    batch = tf.train.batch([tf.reshape(broken, [])], 2)
    with pytest.raises(tf.errors.OpError, match="ZeroDivision"), tf.train.MonitoredSession() as s:
        s.run(batch)


def test_suspended_prediction_leaves_the_default_graph(tmp_path):
    graph = tf.get_default_graph()
    predictions = scenarios.estimator(tf, tmp_path).predict(scenarios.arrays(tf))
    next(predictions)
    assert tf.get_default_graph() is graph
    predictions.close()


def test_best_exporter_takes_the_first_and_remembers_earlier_runs(tmp_path):
    net = scenarios.estimator(tf, tmp_path).train(scenarios.arrays(tf))

    def export(result):
        exporter = tf.estimator.BestExporter("best", scenarios.serving(tf))
        return exporter.export(net, tmp_path / "best", net.latest_checkpoint(), result, False)

    first = net.evaluate(scenarios.arrays(tf))
    assert export(first)
    assert export({"loss": first["loss"] * 2, "global_step": 9}) is None
    assert export({"loss": first["loss"] / 2, "global_step": 9})
    assert len(os.listdir(tmp_path / "best")) == 2


def test_failed_export_leaves_nothing(tmp_path):
    net = scenarios.estimator(tf, tmp_path).train(scenarios.arrays(tf))
    with pytest.raises(FileNotFoundError):
        net.export_saved_model(tmp_path / "out", scenarios.serving(tf), {"a": tmp_path / "absent"})
    assert os.listdir(tmp_path / "out") == []


def test_supervisor_saves_by_itself(tmp_path):
    step = scenarios.counter(tf)
    supervisor = tf.train.Supervisor(logdir=tmp_path)
    with supervisor.managed_session() as sess:
        deadline = time.monotonic() + 30
        while not tf.train.latest_checkpoint(tmp_path) and time.monotonic() < deadline:
            sess.run(step)
    assert tf.train.latest_checkpoint(tmp_path)


def test_one_replica_is_the_wrapped_optimizer():
    x, step = tf.Variable(1.0), tf.train.get_or_create_global_step()
    inner = tf.contrib.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(0.25))
    optimizer = tf.train.SyncReplicasOptimizer(inner, 1)
    train = optimizer.minimize(x * x, step)
    with tf.train.MonitoredSession(hooks=[optimizer.make_session_run_hook(True)]) as sess:
        sess.run(train)
        assert sess.run([x, step]) == [0.5, 1]


def test_what_needs_other_processes_is_refused(monkeypatch):
    for attempt in (
        lambda: tf.train.Server({"ps": ["localhost:0"], "worker": ["localhost:0"]}, "worker"),
        lambda: tf.train.Server({"worker": ["localhost:0", "localhost:0"]}, task_index=0),
        lambda: tf.train.Server.create_local_server().join(),
        lambda: tf.train.SyncReplicasOptimizer(tf.train.AdamOptimizer(), 2),
        lambda: tf.contrib.tpu.TPUEstimator(scenarios.model(tf)),
        lambda: tf.contrib.cluster_resolver.TPUClusterResolver("name"),
    ):
        with pytest.raises(NotImplementedError, match="flowstone"):
            attempt()
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": ["a"], "worker": ["b"]}}))
    with pytest.raises(NotImplementedError, match="TF_CONFIG"):
        tf.estimator.RunConfig()
    tf.Variable(1)
    with pytest.raises(tf.errors.UnimplementedError, match="chief"):
        tf.train.MonitoredTrainingSession(is_chief=False)
    server = tf.train.Server.create_local_server()
    with tf.Session(server.target), pytest.raises(tf.errors.UnimplementedError, match="share"):
        tf.Session(server.target)
