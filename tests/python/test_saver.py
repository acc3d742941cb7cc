import os

import numpy as np
import pytest

import flowstone as tf
from flowstone._framework import raw
from sessions import initialized_session


def save(saver, sess, path, step=None):
    return saver.save(sess, path, step, write_meta_graph=False)


def stored(folder, **values):
    with tf.Graph().as_default():
        variables = {name: tf.Variable(value) for name, value in values.items()}
        return save(tf.train.Saver(variables), initialized_session(), folder / "stored")


def indexes(folder):
    return sorted(name[: -len(".index")] for name in os.listdir(folder) if name.endswith(".index"))


@pytest.mark.parametrize(
    "name", ["a[1]*?", "q\"'\\\n x", "réseau 模型", os.fsdecode(b"\xff\xfe"), "{}%s"], ids=ascii
)
@pytest.mark.parametrize("options", [{}, {"sharded": True}, {"save_relative_paths": True}])
def test_any_path_is_saved_pruned_moved_and_restored(tmp_path, name, options):
    step = tf.Variable(0)
    saver, sess, folder = (
        tf.train.Saver(max_to_keep=2, **options),
        initialized_session(),
        tmp_path / name,
    )
    for number in range(4):
        step.load(number, sess)
        prefix = save(saver, sess, folder / name, step)
    assert prefix == tf.train.latest_checkpoint(folder) == str(folder / f"{name}-3")
    assert len(os.listdir(folder)) == 5
    state = tf.train.get_checkpoint_state(folder)
    assert list(state.all_model_checkpoint_paths) == saver.last_checkpoints
    folder.rename(tmp_path / "moved")
    sess = tf.Session()
    saver.restore(sess, tf.train.latest_checkpoint(tmp_path / "moved"))
    assert sess.run(step) == 3


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"max_to_keep": 1}, ["m-2"]),
        ({"max_to_keep": None}, ["m-0", "m-1", "m-2"]),
        ({"max_to_keep": 1, "keep_checkpoint_every_n_hours": 0}, ["m-0", "m-1", "m-2"]),
        ({"max_to_keep": 1, "pad_step_number": True}, ["m-00000002"]),
    ],
)
def test_pruning(tmp_path, options, kept):
    tf.Variable(1)
    saver, sess = tf.train.Saver(**options), initialized_session()
    for step in range(3):
        save(saver, sess, tmp_path / "m", step)
    assert indexes(tmp_path) == kept


def test_relative_paths_and_recovery(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.Variable(1)
    saver, sess = tf.train.Saver(max_to_keep=1), initialized_session()
    save(saver, sess, "./m")
    assert save(saver, sess, "m") == "m"  # the same checkpoint, which must not be pruned
    assert tf.train.latest_checkpoint(".") == "./m"
    later = tf.train.Saver(max_to_keep=1)
    later.recover_last_checkpoints(["gone", "m"])
    save(later, sess, "run/n")
    assert not tf.train.checkpoint_exists("m")
    assert (tmp_path / "run/checkpoint").read_text().startswith('model_checkpoint_path: "n"\n')
    assert list(tf.train.checkpoints_iterator("run", timeout=0)) == ["run/n"]
    tf.train.remove_checkpoint("run/n")
    assert os.listdir("run") == ["checkpoint"]
    assert tf.train.latest_checkpoint("run") is None


def test_state_files_from_elsewhere(tmp_path):
    prefix, state = stored(tmp_path, x=1), tmp_path / "checkpoint"
    state.write_bytes(b'\xef\xbb\xbfmodel_checkpoint_path: "C:\\\\run\\\\stored"\r\n')
    assert tf.train.latest_checkpoint(tmp_path) == prefix
    tf.train.update_checkpoint_state(tmp_path, "/no/such/stored", ["/no/such/older"])
    assert tf.train.get_checkpoint_state(tmp_path).model_checkpoint_path == "/no/such/stored"
    assert tf.train.latest_checkpoint(tmp_path) == prefix
    for cut in ["", 'model_checkpoint_path: "sto']:
        state.write_text(cut)
        with pytest.raises(tf.errors.DataLossError, match=str(state)):
            tf.train.latest_checkpoint(tmp_path)
    assert tf.train.get_checkpoint_state(tmp_path / "none") is None


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize(
    ("value", "error"),
    [
        ({"b": [1, 1, 1]}, tf.errors.InvalidArgumentError),
        ({"b": [1.0, 1.0]}, tf.errors.InvalidArgumentError),
        ({}, tf.errors.NotFoundError),
    ],
)
def test_refused_restore_changes_nothing(tmp_path, use_resource, value, error):
    prefix = stored(tmp_path, a=[1, 1], c=[1, 1], **value)
    variables = [tf.Variable([0, 0], name=name, use_resource=use_resource) for name in "abc"]
    saver, sess = tf.train.Saver(saver_def=tf.train.Saver().as_saver_def()), initialized_session()
    with pytest.raises(error):
        saver.restore(sess, prefix)
    np.testing.assert_array_equal(sess.run(variables), np.zeros([3, 2]))


def test_refused_sequential_restore_of_an_old_graph(tmp_path):
    prefix = stored(tmp_path, a=1)
    a, b = tf.Variable(0), tf.Variable(0)
    with tf.control_dependencies([a.assign(raw.Restore(prefix, "a", dt=tf.int32))]):
        last = b.assign(raw.Restore(prefix, "b", dt=tf.int32))
    sess = initialized_session()
    with pytest.raises(tf.errors.NotFoundError):
        sess.run(last)
    assert sess.run(a) == 0


def test_name_maps_reshape_and_deferred_build(tmp_path):
    prefix = stored(tmp_path, old=[1, 2, 3, 4])
    deferred = tf.train.Saver(defer_build=True)
    new = tf.Variable([[0, 0], [0, 0]], name="new")
    sess = tf.Session()
    tf.train.Saver({"old": new}, reshape=True).restore(sess, prefix)
    with pytest.raises(RuntimeError, match="build"):
        save(deferred, sess, prefix)
    deferred.build()
    save(deferred, sess, prefix)
    assert tf.train.list_variables(tmp_path) == [("new", [2, 2])]
    assert tf.train.load_variable(tmp_path, "new:0").tolist() == [[1, 2], [3, 4]]


def test_mistakes(tmp_path):
    assert save(tf.train.Saver(allow_empty=True), tf.Session(), tmp_path / "m") is None
    x = tf.Variable(1, name="x")
    saver, sess = tf.train.Saver(), initialized_session()
    for error, message, call in [
        (ValueError, "No variables", lambda: tf.train.Saver([])),
        (TypeError, "not a Variable", lambda: tf.train.Saver([tf.constant(1)])),
        (ValueError, "same name", lambda: tf.train.Saver([x, x])),
        (ValueError, "two names", lambda: tf.train.Saver({"a": x, "b": x})),
        (ValueError, "None", lambda: saver.restore(sess, None)),
        (ValueError, "not a valid", lambda: saver.restore(sess, tmp_path / "m")),
        (ValueError, "Parent directory", lambda: save(saver, sess, tmp_path / "a/b/m")),
        (ValueError, "collides", lambda: save(saver, sess, tmp_path / "checkpoint")),
        (tf.errors.FailedPreconditionError, "x", lambda: save(saver, tf.Session(), tmp_path / "m")),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not os.listdir(tmp_path)


def test_init_from_checkpoint(tmp_path):
    stored(tmp_path, **{"old/a": 1.0, "b": 2.0, "c": 3.0, "wide": [4.0, 4.0]})
    a, b = tf.get_variable("new/a", []), tf.get_variable("top/b", [], use_resource=True)
    c, d = tf.Variable(0.0), tf.get_variable("d", [])
    tf.train.init_from_checkpoint(tmp_path, {"old/": "new/", "/": "top/", "c": c, "b": "d"})
    for mapping in [{"wide": a}, {"gone": a}, {"b": "gone"}, {"/": "/"}]:
        with pytest.raises(ValueError):
            tf.train.init_from_checkpoint(tmp_path, mapping)
    assert initialized_session().run([a, b, c, d]) == [1, 2, 3, 2]


@pytest.mark.parametrize("options", [{}, {"sharded": True}, {"write_version": 1, "sharded": True}])
def test_an_imported_saver_restores_refuses_and_prunes(tmp_path, options):
    wrong = stored(tmp_path, a=2, b=[2, 2])
    tf.Variable(1, name="a"), tf.Variable(1, name="b")
    prefix = tf.train.Saver(max_to_keep=1, **options).save(
        initialized_session(), tmp_path / "run/m"
    )
    with tf.Graph().as_default(), tf.Session() as sess:
        saver = tf.train.import_meta_graph(str(tmp_path / "run/m.meta"), import_scope="in")
        saver.restore(sess, prefix)
        with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
            saver.restore(sess, wrong)
        assert sess.run(["in/a:0", "in/b:0"]) == [1, 1]
        for step in (1, 2):
            saver.save(sess, tmp_path / "next/m", step)
    assert {name[:3] for name in os.listdir(tmp_path / "next")} == {"che", "m-2"}
