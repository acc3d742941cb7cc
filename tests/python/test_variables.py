"""Variables as objects, and what sessions keep of them."""

import gc
import weakref

import numpy as np
import pytest

import flowstone as tf

pytestmark = pytest.mark.usefixtures("session")


def initialize():
    tf.global_variables_initializer().run()


def test_description():
    v = tf.Variable([[1.0, 2.0]], name="w")
    assert isinstance(v, tf.Variable)
    assert repr(v) == str(v) == "<tf.Variable 'w:0' shape=(1, 2) dtype=float32_ref>"
    assert repr(tf.Variable(1, validate_shape=False)) == (
        "<tf.Variable 'Variable:0' shape=<unknown> dtype=int32_ref>"
    )
    assert (v.op.name, v.initializer.name, v.value().name) == ("w", "w/Assign", "w/read:0")
    assert v.dtype.base_dtype == tf.float32
    assert tf.convert_to_tensor(v) is v.value()
    assert isinstance(v.assign([[0, 0]], read_value=False), tf.Operation)


def test_collections():
    trained = tf.Variable(1.0, name="a/trained")
    fixed = tf.Variable(1.0, trainable=False)
    local = tf.Variable(1.0, False, [tf.GraphKeys.LOCAL_VARIABLES])
    model = tf.Variable(1.0, collections=[tf.GraphKeys.MODEL_VARIABLES])
    assert tf.global_variables() == [trained, fixed]
    assert tf.global_variables("a") == [trained]
    assert tf.trainable_variables() == [trained, model]
    assert (tf.local_variables(), tf.model_variables()) == ([local], [model])


@pytest.mark.parametrize(
    ("error", "match", "build"),
    [
        (ValueError, "initial_value", lambda: tf.Variable()),
        (ValueError, "shape", lambda: tf.Variable(tf.placeholder(tf.float32, [None]))),
        (ValueError, "collections", lambda: tf.Variable(1, collections="mine")),
        (ValueError, "constraint", lambda: tf.Variable(1, constraint=1)),
        (ValueError, "int32_ref", lambda: tf.convert_to_tensor(tf.Variable(1), tf.float32)),
        (ValueError, "IndexedSlices", lambda: tf.Variable([1]).scatter_add([1])),
        (
            ValueError,
            "branch",
            lambda: tf.cond(tf.constant(True), lambda: tf.Variable(tf.ones([])), lambda: 1.0),
        ),
        (TypeError, "iterable", lambda: list(tf.Variable([1, 2]))),
        (TypeError, "Tensor", lambda: tf.constant_initializer(tf.constant(1))),
    ],
)
def test_refusals(error, match, build):
    with pytest.raises(error, match=match):
        build()


def test_reading_before_initialising_names_the_variable(session):
    ready, late = tf.Variable(1.0, name="ready"), tf.Variable(2.0, name="late")
    ready.initializer.run()
    for fetch in (late, late + 1, tf.assert_variables_initialized()):
        with pytest.raises(tf.errors.FailedPreconditionError, match="late"):
            session.run(fetch)
    assert tf.report_uninitialized_variables().eval().tolist() == [b"late"]
    assert late.initialized_value().eval() == 2.0


def test_each_session_has_its_own_values():
    v = tf.Variable(1)
    initialize()
    with tf.Session() as other:
        v.load(5)
        assert other.run(v) == 5
    assert v.eval() == 1


def test_load_adds_no_nodes_and_keeps_no_link_to_the_array():
    v = tf.Variable([0.0, 0.0])
    array = np.array([1, 2], np.float32)
    v.graph.finalize()
    v.load(array)
    array[:] = 9
    v.eval()[:] = 7
    assert v.eval().tolist() == [1, 2]


def test_updates_leave_earlier_results_and_shared_values_alone():
    start = tf.constant([1.0, 2.0])
    a, b = tf.Variable(start), tf.Variable(start)
    initialize()
    before = a.eval()
    a.assign_add([5.0, 5.0]).eval()
    assert [x.tolist() for x in (before, b.eval(), start.eval())] == [[1, 2]] * 3


def test_a_variable_may_be_its_own_update():
    v = tf.Variable([1, 2, 0])
    initialize()
    assert v.assign_add(v).eval().tolist() == [2, 4, 0]
    assert tf.scatter_update(v, [1, 2, 0], v).eval().tolist() == [0, 2, 4]
    assert tf.scatter_nd_add(v, [[1], [2], [0]], v).eval().tolist() == [4, 2, 6]


def test_a_failed_write_changes_nothing(session):
    v = tf.Variable([1.0, 2.0])
    fed = tf.placeholder(tf.float32)
    rows = tf.IndexedSlices(tf.ones([2]), tf.constant([0, 2]))
    failing = [
        v.assign(fed),
        v.assign_add(fed),
        v.scatter_add(rows),
        v.scatter_nd_add([[0], [2]], [1.0, 1.0]),
        tf.train.MomentumOptimizer(1.0, 0.5).apply_gradients([(rows, v)]),
    ]
    initialize()
    for write in failing:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(write, {fed: [1.0, 2.0, 3.0]})
        assert v.eval().tolist() == [1, 2]


def test_a_shape_can_change_without_validation():
    v = tf.Variable([1.0], validate_shape=False)
    grow, total = tf.assign(v, tf.concat([v, v], 0), validate_shape=False), tf.reduce_sum(v * 2)
    initialize()
    for size in (2, 4, 8):
        assert grow.eval().shape == (size,)
        assert total.eval() == 2 * size


def test_a_fed_variable_keeps_its_value(session):
    v = tf.Variable(1.0)
    initialize()
    assert session.run(v * 2, {v: 5.0}) == 10
    assert v.eval() == 1


def test_count_up_to():
    v = tf.Variable(0)
    count = v.count_up_to(2)
    initialize()
    assert [count.eval(), count.eval()] == [0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        count.eval()
    assert v.eval() == 2


def test_a_followers_initializer_uses_the_current_value_if_there_is_one():
    leader = tf.Variable(1.0)
    follower = tf.Variable(leader * 2)
    follower.initializer.run()
    assert follower.eval() == 2
    leader.load(5.0)
    follower.initializer.run()
    assert follower.eval() == 10


def test_an_initial_value_may_end_a_long_chain():
    value = tf.Variable(0.0)
    one = tf.constant(1.0)
    for _ in range(1500):
        value = value + one
    last = tf.Variable(value)
    initialize()
    assert last.eval() == 1500


def test_creation_ignores_control_dependencies():
    with tf.control_dependencies([tf.placeholder(tf.float32)]):
        v = tf.get_variable("v", [], initializer=tf.ones_initializer())
    initialize()
    assert v.eval() == 1


def test_a_graph_with_variables_is_freed():
    with tf.Graph().as_default() as graph, tf.variable_scope("scope"):
        tf.get_variable("v", [2])
    reference = weakref.ref(graph)
    del graph
    gc.collect()
    assert reference() is None


def test_initializers_round_trip_through_their_config():
    original = tf.variance_scaling_initializer(2.0, "fan_out", "uniform", 3, tf.float64)
    copy = type(original).from_config(original.get_config())
    assert np.array_equal(copy([2, 3]).eval(), original([2, 3]).eval())
    assert tf.glorot_normal_initializer(1).get_config() == {"seed": 1, "dtype": "float32"}


def test_ops_for_resource_handles(session):
    ops = tf.raw_ops
    handle = ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="handle")
    read = ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    session.run(ops.AssignVariableOp(resource=handle, value=[1.0, 2.0]))
    session.run(ops.AssignAddVariableOp(resource=handle, value=[1.0, 1.0]))
    session.run(ops.ResourceScatterMul(resource=handle, indices=[1], updates=[3.0]))
    session.run(ops.ResourceApplyGradientDescent(var=handle, alpha=0.5, delta=[2.0, 4.0]))
    assert read.eval().tolist() == [1, 7]
    with pytest.raises(ValueError, match="holds float32"):
        ops.ResourceScatterUpdate(resource=handle, indices=[1], updates=np.ones(1))
