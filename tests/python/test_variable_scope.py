"""variable_scope and get_variable."""

import threading

import pytest

import flowstone as tf


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default():
        yield


def default_name(name="d"):
    with tf.variable_scope(None, name) as scope:
        return scope.name


def test_variable_names_ignore_name_scopes_and_op_names_do_not():
    for expected in ("n/a/b/Const:0", "n_1/a/b/Const:0"):
        with (
            tf.name_scope("n"),
            tf.variable_scope("a", reuse=tf.AUTO_REUSE),
            tf.variable_scope("b"),
        ):
            assert tf.get_variable("v", []).name == "a/b/v:0"
            assert tf.constant(1).name == expected
    assert len(tf.global_variables()) == 1


def test_sharing_must_be_asked_for_and_must_fit():
    made = tf.get_variable("v", [2])
    with pytest.raises(ValueError, match=r"v already exists, made at .*test_variable_scope\.py"):
        tf.get_variable("v", [2])
    with tf.variable_scope("", reuse=True):
        assert tf.get_variable("v") is tf.get_variable("v", [None]) is made
        with pytest.raises(ValueError, match="w does not exist"):
            tf.get_variable("w", [2])
        with pytest.raises(ValueError, match="shape"):
            tf.get_variable("v", [3])
        with pytest.raises(ValueError, match="dtype"):
            tf.get_variable("v", dtype=tf.int32)


def test_graphs_share_nothing():
    first = tf.get_variable("v", [])
    with tf.variable_scope("a"), tf.Graph().as_default():
        second = tf.get_variable("v", [])
    assert first.name == second.name
    with tf.variable_scope("b", values=[second]):
        assert tf.get_variable("v", []).graph is second.graph


def test_reuse_is_inherited_by_name_but_not_by_scope_objects():
    with tf.variable_scope("plain") as plain:
        pass
    with tf.variable_scope("a", reuse=True):
        with tf.variable_scope("b", reuse=False) as inner:
            assert inner.reuse is True
        with tf.variable_scope("b", reuse=tf.AUTO_REUSE) as inner:
            assert inner.reuse is tf.AUTO_REUSE
        with tf.variable_scope(plain) as again:
            assert again.reuse is False
            again.reuse_variables()
            assert tf.get_variable_scope().reuse is True
    assert plain.reuse is tf.get_variable_scope().reuse is False


def test_entering_a_scope_object():
    with tf.variable_scope("a"), tf.variable_scope("b", dtype=tf.float64) as saved:
        pass
    with tf.variable_scope("z"), tf.variable_scope(saved) as scope:
        assert (scope.name, scope.original_name_scope) == ("a/b", "a/b/")
        assert (
            repr(tf.get_variable("v", [])) == "<tf.Variable 'a/b/v:0' shape=() dtype=float64_ref>"
        )
        assert tf.constant(1).name == "z/b/Const:0"
    with tf.variable_scope(saved, auxiliary_name_scope=False):
        assert tf.constant(1).name == "Const:0"


def test_the_empty_name():
    with tf.name_scope("n"), tf.variable_scope(""):
        assert (tf.get_variable("v", []).name, tf.constant(1).name) == ("v:0", "n/Const:0")
    with tf.variable_scope("a"), tf.variable_scope(""):
        assert tf.get_variable("v", []).name == "a//v:0"


def test_default_names_skip_opened_scopes_and_restart_with_their_parent():
    with tf.variable_scope("d_1"):
        pass
    assert [default_name() for _ in range(3)] == ["d", "d_2", "d_3"]
    for _ in range(2):
        with tf.variable_scope("a"):
            assert [default_name(), default_name()] == ["a/d", "a/d_1"]


def test_default_names_are_given_back_on_leaving_a_scope_object():
    with tf.variable_scope("a") as scope:
        assert default_name() == "a/d"
        with tf.variable_scope(scope):
            assert [default_name(), default_name()] == ["a/d_1", "a/d_2"]
        assert default_name() == "a/d_1"


def test_an_error_closes_the_scope():
    with pytest.raises(KeyError), tf.variable_scope("a", reuse=True):
        raise KeyError
    assert tf.get_variable("v", []).name == "v:0"


def test_each_thread_has_its_own_scope_but_the_same_variables():
    graph, found = tf.get_default_graph(), []

    def work():
        with graph.as_default(), tf.variable_scope("a", reuse=True):
            found.append(tf.get_variable("v"))

    with tf.variable_scope("a"):
        made = tf.get_variable("v", [])
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert found == [made]


def test_defaults_are_inherited_and_overridden():
    outer = tf.variable_scope("a", initializer=tf.constant_initializer(3), regularizer=tf.square)
    with outer, tf.variable_scope("b", constraint=tf.abs) as scope:
        v = tf.get_variable("v", [])
        w = tf.get_variable("w", initializer=5.0, regularizer=tf.no_regularizer)
        scope.reuse_variables()
        tf.get_variable("v")
    tf.get_variable("a/bc", [])
    assert scope.global_variables() == scope.trainable_variables() == [v, w]
    assert v.constraint is tf.abs
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
        assert session.run([v, w, losses]) == [3, 5, [9]]


def test_custom_getters_nest_from_the_inside_out():
    calls = []

    def logging_as(label):
        def custom(getter, name, *args, **kwargs):
            calls.append((label, name))
            return getter(name, *args, **kwargs)

        return custom

    with (
        tf.variable_scope("a", custom_getter=logging_as("outer")),
        tf.variable_scope("b", custom_getter=logging_as("inner")),
    ):
        tf.get_variable("v", [])
        tf.get_variable("w", [], custom_getter=logging_as("own"))
    assert calls == [("inner", "a/b/v"), ("outer", "a/b/v"), ("own", "a/b/w")]


def test_a_custom_getter_may_change_the_request_and_the_result():
    def stored_as_float32(getter, name, dtype, **kwargs):
        return tf.cast(getter(name, dtype=tf.float32, **kwargs), dtype)

    with tf.variable_scope("a", custom_getter=stored_as_float32):
        assert tf.get_variable("v", [], tf.float16).dtype == tf.float16
    assert tf.global_variables()[0].dtype.base_dtype == tf.float32


@pytest.mark.parametrize(
    ("error", "build"),
    [
        (TypeError, lambda: tf.variable_scope(None).__enter__()),
        (TypeError, lambda: tf.variable_scope(1).__enter__()),
        (ValueError, lambda: tf.variable_scope("a b").__enter__()),
        (ValueError, lambda: tf.variable_scope("a", reuse=1).__enter__()),
        (ValueError, lambda: tf.variable_scope(None, "a", reuse=True).__enter__()),
        (ValueError, lambda: tf.get_variable("v")),
        (ValueError, lambda: tf.get_variable("v", [None])),
        (ValueError, lambda: tf.get_variable("v", [1], initializer=[1.0])),
        (ValueError, lambda: tf.get_variable("v", dtype=tf.int32, initializer=1.0)),
        (ValueError, lambda: tf.get_variable("v", [], custom_getter=1)),
    ],
)
def test_refusals(error, build):
    with pytest.raises(error):
        build()
