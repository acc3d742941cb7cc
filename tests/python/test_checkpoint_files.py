"""The checkpoint formats: other writers' files, damage, and saves that are cut short."""

import json
import os
import signal
import struct
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import checkpoint_model
import flowstone as tf
from caps import files_limited_to
from flowstone._framework import raw

DATA = Path(__file__).parents[1] / "data" / "checkpoints"


def write(prefix, **values):
    with tf.Graph().as_default(), tf.Session() as sess:
        sess.run(raw.SaveV2(str(prefix), list(values), [""] * len(values), list(values.values())))


def read_all(prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


@pytest.mark.parametrize("writer", ["tensorflow-1.14", "flowstone-0.1"])
def test_stored_checkpoints_restore(writer):
    checkpoint_model.check(tf, str(DATA / writer))
    np.testing.assert_equal(read_all(DATA / writer / "v1"), checkpoint_model.VALUES)


def test_nodes_and_data_are_tensorflows(tmp_path):
    theirs = DATA / "tensorflow-1.14"
    nodes = checkpoint_model.write(tf, str(tmp_path))
    assert nodes == json.loads((theirs / "nodes.json").read_text())
    assert {"nodes.json", *os.listdir(tmp_path)} == set(os.listdir(theirs))
    for name in ["v2.data-00000-of-00001", "v2.state", "v1_sharded.state"]:
        assert (tmp_path / name).read_bytes() == (theirs / name).read_bytes()
    checkpoint_model.check(tf, str(tmp_path))


@pytest.mark.parametrize("kind", ["v1", "v2"])
def test_slices_other_than_the_saved_ones(kind):
    prefix = str(DATA / "tensorflow-1.14" / kind)
    table = checkpoint_model.VALUES["table"]
    part = raw.RestoreSlice(prefix, "table", "100 3 60,20:1,2", dt=tf.float32)
    assert part.shape == [20, 2]
    with tf.Session() as sess:
        np.testing.assert_array_equal(sess.run(part), table[60:80, 1:])
        np.testing.assert_array_equal(sess.run(raw.Restore(prefix, "table", dt=tf.float32)), table)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \[100,3\]"):
            sess.run(raw.RestoreSlice(prefix, "table", "99 3 0,2:-", dt=tf.float32))
    for spec in ["100 3 99,2:-", "100 3 -", "100 3 -:-x", "-1 0,1"]:
        with pytest.raises(ValueError, match="not a shape and a slice"):
            raw.RestoreSlice(prefix, "table", spec, dt=tf.float32)


def test_a_missing_slice_or_shard_is_an_error(tmp_path):
    checkpoint_model.write(tf, str(tmp_path))
    (tmp_path / "v1_sharded-00001-of-00002").unlink()
    (tmp_path / "v2_sharded.data-00001-of-00002").unlink()
    for name, message in [("v1_sharded-?????-of-00002", "lacks"), ("v2_sharded", "00001-of")]:
        with pytest.raises(tf.errors.NotFoundError, match=message):
            tf.train.load_variable(tmp_path / name, "table")


def table_block(content, compression):
    crc = 0xFFFFFFFF
    for byte in content + compression:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return content + compression + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def test_snappy_blocks(tmp_path):
    write(tmp_path / "m", x=7)
    plain = (tmp_path / "m.index").read_bytes()
    size = plain[-48] - 5  # the only block of entries ends where the footer's first one starts
    packed = bytes([size, size - 1 << 2]) + plain[:size]  # one literal
    index = b"\0\1\2x\0" + bytes([len(packed)]) + struct.pack("<II", 0, 1)
    footer = bytes([0, 0, len(packed) + 5, len(index)]).ljust(40, b"\0") + plain[-8:]
    (tmp_path / "m.index").write_bytes(
        table_block(packed, b"\1") + table_block(index, b"\0") + footer
    )
    assert read_all(tmp_path / "m") == {"x": 7}


def test_large_tensors_and_indexes(tmp_path):
    values = {f"{i}{'x' * 3000}": np.int32(i) for i in range(200)}
    values["large"] = np.random.default_rng(0).random(200_001)
    write(tmp_path / "m", **values)
    np.testing.assert_equal(read_all(tmp_path / "m"), values)


@pytest.mark.parametrize("name", ["v2.index", "v2.data-00000-of-00001", "v1"])
def test_damage_is_named_or_harmless(tmp_path, name):
    checkpoint_model.write(tf, str(tmp_path))
    whole = (tmp_path / name).read_bytes()
    for at in range(0, len(whole), 7):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for damaged in whole[:at], flipped:
            (tmp_path / name).unlink()
            (tmp_path / name).write_bytes(damaged)
            try:
                values = read_all(tmp_path / name[:2])
            except tf.errors.DataLossError as error:
                assert str(tmp_path / name) in error.message
            else:
                assert damaged is flipped and "data" not in name  # padding
                np.testing.assert_equal(values, checkpoint_model.VALUES)


@pytest.mark.parametrize("ending", [".index", ".data-00000-of-00001"])
def test_a_file_in_place_of_the_prefix(ending):
    with pytest.raises(tf.errors.DataLossError, match=r"without.*\.index"):
        read_all(DATA / "tensorflow-1.14" / f"v2{ending}")


class Counter:
    def __init__(self, folder, **options):
        self.folder = folder
        self.variables = [tf.Variable(tf.zeros([2000]))]
        with tf.device("/cpu:0"):
            self.variables.append(tf.Variable(tf.zeros([20000])))
        self.saver = tf.train.Saver(**options)

    def save(self, sess, number):
        for variable in self.variables:
            variable.load(np.full(variable.shape.as_list(), number), sess)
        self.saver.save(sess, self.folder / "m", write_meta_graph=False)

    def saved(self):
        values = read_all(tf.train.latest_checkpoint(self.folder))
        (number,) = np.unique(np.concatenate(list(values.values())))
        return number


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_overwrites(tmp_path, sharded):
    counter = Counter(tmp_path, sharded=sharded)
    for trial in range(12):
        receive, report = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                sess = tf.Session()
                for number in range(1, 10_000):
                    counter.save(sess, number)
                    os.write(report, b".")
            finally:
                os._exit(1)
        os.close(report)
        with os.fdopen(receive, "rb") as reports:
            assert reports.read(1)
            time.sleep(trial * 0.0003)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            finished = 1 + len(reports.read())
        assert counter.saved() in (finished, finished + 1)
    counter.save(tf.Session(), 0)
    assert len([path for path in tmp_path.iterdir() if path.is_file()]) == 3 + sharded


@pytest.mark.parametrize("options", [{}, {"sharded": True}, {"write_version": 1}])
def test_full_disk(tmp_path, options):
    counter, sess = Counter(tmp_path, **options), tf.Session()
    counter.save(sess, 1)
    before = set(tmp_path.iterdir())
    with pytest.raises(tf.errors.ResourceExhaustedError), files_limited_to(20_000):
        counter.save(sess, 2)
    assert counter.saved() == 1
    assert set(tmp_path.iterdir()) == before


def test_reading_while_two_threads_overwrite(tmp_path):
    counter = Counter(tmp_path)
    counter.save(tf.Session(), 1)

    def keep_saving(number):
        with tf.Session(graph=counter.variables[0].graph) as sess:
            for _ in range(15):
                counter.save(sess, number)

    threads = [threading.Thread(target=keep_saving, args=[number]) for number in (1, 2)]
    for thread in threads:
        thread.start()
    seen = {counter.saved() for _ in range(40)}
    for thread in threads:
        thread.join()
    assert seen <= {1, 2}


def test_a_slow_save_in_another_thread_does_not_end_up_as_the_latest(tmp_path):
    step = tf.Variable(0)
    saver, prefix = tf.train.Saver(), tmp_path / "model"
    session = tf.Session()
    session.run(step.initializer)
    is_halfway, later_is_done = threading.Event(), threading.Event()

    def stall(*args, **kwargs):
        is_halfway.set()
        later_is_done.wait(0.2)

    saver.export_meta_graph = stall
    earlier = threading.Thread(target=saver.save, args=(session, prefix, step))
    earlier.start()
    is_halfway.wait()
    session.run(step.assign(1))
    saver.save(session, prefix, step, write_meta_graph=False)
    later_is_done.set()
    earlier.join()
    assert tf.train.latest_checkpoint(tmp_path) == f"{prefix}-1"
