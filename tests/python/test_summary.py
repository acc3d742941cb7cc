import shutil
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowstone as tf
from flowstone import _v0

pytestmark = pytest.mark.usefixtures("session")


def scalar(value):
    return tf.Summary(value=[tf.Summary.Value(tag="x", simple_value=value)])


def values_in(folder):
    events = (
        event for path in sorted(folder.iterdir()) for event in tf.train.summary_iterator(path)
    )
    return [value.simple_value for event in events for value in event.summary.value]


def test_tensorboard_reads_the_log(session, tmp_path):
    x = tf.placeholder(tf.float32, [None], name="x")
    tf.summary.scalar("average", tf.reduce_mean(x))
    tf.summary.histogram("all", x)
    merged = tf.summary.merge_all()
    writer = tf.summary.FileWriter(tmp_path, session.graph)
    for step in range(3):
        writer.add_summary(session.run(merged, {x: [step, step + 1]}), np.int32(step))
    writer.add_run_metadata(tf.RunMetadata(), "last", 2)

    log = EventAccumulator(str(tmp_path), size_guidance={"histograms": 0}).Reload()
    assert [(e.step, e.value) for e in log.Scalars("average")] == [(0, 0.5), (1, 1.5), (2, 2.5)]
    assert [event.histogram_value.sum for event in log.Histograms("all")] == [1, 3, 5]
    assert [node.name for node in log.Graph().node] == [
        o.name for o in session.graph.get_operations()
    ]
    assert "_output_shapes" in log.Graph().node[0].attr
    assert log.Tags()["run_metadata"] == ["last"]


def test_tags_are_cleaned_scoped_and_unique(session):
    with tf.name_scope("o"):
        tf.summary.scalar("/a b(c)", 1)
        tf.summary.scalar("a", 2, family="f")
        tf.summary.scalar("a", 3, family="f")
        tf.summary.scalar("apart", 4, collections=["other"])
    merged = tf.Summary.FromString(session.run(tf.summary.merge_all()))
    assert [value.tag for value in merged.value] == ["o/a_b_c_", "f/o/f/a", "f/o/f/a_1"]
    assert tf.summary.merge_all("unused") is None


def test_old_spellings_keep_their_tags(session):
    with tf.name_scope("o"):
        tf.scalar_summary(["a b", "c"], [1, 2])
        tf.histogram_summary("d:0", [1.0])
    merged = tf.Summary.FromString(session.run(tf.merge_all_summaries()))
    assert [value.tag for value in merged.value] == ["a b", "c", "d:0"]


def test_old_spellings_are_unlisted():
    for module, names in ((tf, _v0.ROOT), (tf.train, _v0.TRAIN)):
        for name in names:
            assert callable(getattr(module, name))
            assert name not in dir(module)


def test_nothing_is_lost_when_the_process_dies(tmp_path):
    source = f"""
import os, flowstone as tf
writer = tf.summary.FileWriter({str(tmp_path)!r})
writer.add_summary({scalar(7).SerializeToString()!r})
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", source], check=True)
    assert values_in(tmp_path) == [7]


def test_writers_of_the_same_second_keep_their_own_files(tmp_path):
    for value in range(3):
        tf.summary.FileWriter(tmp_path).add_summary(scalar(value))
    assert values_in(tmp_path) == [0, 1, 2]


def test_writing_goes_on_after_close(tmp_path):
    with tf.summary.FileWriter(tmp_path) as writer:
        writer.add_summary(scalar(1))
    writer.add_summary(scalar(2))
    assert values_in(tmp_path) == [1, 2]


def test_writing_goes_on_after_the_folder_is_cleared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = tf.summary.FileWriter("a log/é")
    monkeypatch.chdir(tmp_path.parent)
    shutil.rmtree(tmp_path / "a log")
    writer.add_summary(scalar(1))
    assert values_in(tmp_path / "a log/é") == [1]


def test_bad_input_leaves_the_log_whole(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    with pytest.raises(TypeError, match="result of running one, got Tensor"):
        writer.add_summary(tf.summary.scalar("x", 1))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a serialised Summary"):
        writer.add_summary(b"\xff")
    with pytest.raises(TypeError, match="Graph or a GraphDef"):
        writer.add_graph("graph")
    writer.add_summary(scalar(1))
    assert values_in(tmp_path) == [1]


def test_file_errors_name_the_path(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        next(tf.train.summary_iterator(tmp_path / "absent"))
    (tmp_path / "notes").write_text("These are not records at all.")
    with pytest.raises(tf.errors.DataLossError, match="notes"):
        next(tf.train.summary_iterator(tmp_path / "notes"))
    with pytest.raises(tf.errors.FailedPreconditionError, match="notes"):
        tf.summary.FileWriter(tmp_path / "notes")
