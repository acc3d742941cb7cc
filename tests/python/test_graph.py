import gc
import threading
import weakref

import pytest

import flowstone as tf


def control_names(tensor):
    return sorted(op.name for op in tensor.op.control_inputs)


def test_default_graphs_nest():
    outer, graph = tf.get_default_graph(), tf.Graph()
    with graph.as_default() as entered:
        assert entered is graph is tf.get_default_graph() is tf.constant(1).graph
        with pytest.raises(AssertionError):
            tf.reset_default_graph()
    assert tf.get_default_graph() is outer
    assert outer.get_operations() == []
    tf.reset_default_graph()
    assert tf.get_default_graph() is not outer


def test_ops_join_the_graph_of_their_inputs():
    with tf.Graph().as_default() as graph:
        x = tf.constant(1.0)
    for result in (x + 1, 1 - x, x < 2, tf.identity(x), tf.group(x)):
        assert result.graph is graph
    assert tf.get_default_graph().version == 0


@pytest.mark.parametrize(
    "mix",
    [
        lambda a, b: a + b,
        lambda a, b: a < b,
        lambda a, b: tf.group(a, b),
        lambda a, b: tf.convert_to_tensor([a, b]),
        lambda a, b: tf.control_dependencies([b]),
        lambda a, b: tf.gradients(a, b),
        lambda a, b: tf.Session().run(b),
        lambda a, b: tf.cond(a > 0, lambda: a, lambda: b),
    ],
)
def test_graphs_do_not_mix(mix):
    with tf.Graph().as_default():
        foreign = tf.constant(1.0)
    with pytest.raises(ValueError):
        mix(tf.constant(1.0), foreign)


def test_names_are_made_unique():
    names = [tf.constant(0, name=name).op.name for name in ("c", "c", "C", "c_1", "d/")]
    assert names == ["c", "c_1", "C_2", "c_1_1", "d"]
    graph = tf.get_default_graph()
    assert graph.unique_name("c", mark_as_used=False) == graph.unique_name("c") == "c_3"


def test_name_scopes():
    with tf.name_scope("a") as first:
        with tf.name_scope(None, "b") as inner:
            assert (inner, tf.constant(0).name) == ("a/b/", "a/b/Const:0")
            assert tf.get_default_graph().get_name_scope() == "a/b"
        with tf.name_scope(None), tf.name_scope("top") as top:
            assert top == "top/"
        assert tf.constant(0, name="_inner").name == "a/_inner:0"
    with tf.name_scope("a") as second:
        assert second == "a_1/"
        with tf.name_scope(first):
            assert tf.constant(0).name == "a/Const:0"
    assert tf.constant(0).name == "Const:0"


@pytest.mark.parametrize("name", ["a b", "_a", "a:0", "é"])
def test_invalid_names_are_refused(name):
    with pytest.raises(ValueError, match="valid"):
        tf.constant(0, name=name)
    with pytest.raises(ValueError, match="valid"), tf.name_scope(name):
        pass


def test_a_failed_op_leaves_no_scope_open():
    with pytest.raises(TypeError):
        tf.constant(1.0) + "text"
    assert tf.constant(0, name="c").name == "c:0"


def test_lookup_gives_the_same_objects():
    x = tf.constant(1.0, name="x")
    y = x * x
    graph = x.graph
    assert graph.get_tensor_by_name("x:0") is x is y.op.inputs[1] is x.op.outputs[0]
    assert graph.get_operation_by_name("mul") is y.op is x.consumers()[0]
    assert graph.get_operations() == [x.op, y.op]


@pytest.mark.parametrize(
    ("kind", "name", "error"),
    [
        ("tensor", "x", ValueError),
        ("tensor", "x:a", ValueError),
        ("tensor", "x:1", KeyError),
        ("tensor", "y:0", KeyError),
        ("tensor", 3, TypeError),
        ("operation", "x:0", ValueError),
        ("operation", "y", KeyError),
    ],
)
def test_failed_lookup(kind, name, error):
    graph = tf.constant(1.0, name="x").graph
    with pytest.raises(error):
        getattr(graph, f"get_{kind}_by_name")(name)


def test_attrs():
    op = tf.placeholder(tf.int32, [None, 2]).op
    assert op.get_attr("dtype") is tf.int32
    assert [dim.size for dim in op.get_attr("shape").dim] == [-1, 2]
    assert (op.node_def.name, op.node_def.op) == ("Placeholder", "Placeholder")
    assert list(op.graph.as_graph_def().node) == [op.node_def]
    with pytest.raises(ValueError, match="absent"):
        op.get_attr("absent")


def test_control_dependencies_nest_and_clear():
    a, b = tf.constant(1, name="a"), tf.constant(2, name="b")
    with tf.control_dependencies([a]):
        with tf.control_dependencies([b.op]):
            both = tf.constant(0)
            assert control_names(both) == ["a", "b"]
            assert control_names(-both) == []
            assert control_names(-a) == ["b"]
        with tf.control_dependencies(None):
            assert control_names(tf.constant(0)) == []
        with tf.name_scope("s"), tf.init_scope():
            lifted = tf.constant(0)
        assert (lifted.name, control_names(lifted)) == ("s/Const:0", [])
    with pytest.raises(TypeError):
        tf.control_dependencies([None])


def test_a_finalized_graph_runs_but_does_not_grow():
    x = tf.constant(2.0)
    x.graph.finalize()
    for change in (lambda: x + x, lambda: tf.add_to_collection("k", 1), lambda: tf.gradients(x, x)):
        with pytest.raises(RuntimeError, match="finalized"):
            change()
    assert tf.Session().run(x) == 2


def test_scopes_and_default_graphs_belong_to_one_thread():
    x, made = tf.constant(1), []
    with tf.name_scope("main"):
        thread = threading.Thread(target=lambda: made.extend([-x, tf.constant(0)]))
        thread.start()
        thread.join()
    assert (made[0].graph, made[0].name) == (x.graph, "Neg:0")
    assert made[1].graph is not x.graph


def test_a_long_chain_builds_runs_and_differentiates():
    y = x = tf.placeholder(tf.float32, [])
    for _ in range(3000):
        y = y + x
    assert tf.Session().run([y, tf.gradients(y, x)], {x: 2}) == [6002, [3001]]


def test_a_graph_is_freed():
    with tf.Graph().as_default() as graph, tf.name_scope("s"), tf.device("/cpu:0"):
        tf.add_to_collection("k", tf.cond(tf.constant(True), lambda: 1, lambda: 2))
    alive = weakref.ref(graph)
    del graph
    gc.collect()
    assert alive() is None


def test_eager_execution_is_refused():
    with pytest.raises(NotImplementedError, match="eager"):
        tf.enable_eager_execution()
    assert not tf.executing_eagerly()


def test_create_op_can_copy_any_node():
    graph = tf.get_default_graph()
    x = tf.constant([[1.0, 2.0]])
    for op in x.op, tf.squeeze(x, [0]).op, tf.squeeze(x).op, tf.matmul(x, x, True).op:
        copy = graph.create_op(op.type, op.inputs, name="copy", attrs=dict(op.node_def.attr))
        assert copy.name.startswith("copy") and copy.node_def.attr == op.node_def.attr
        assert copy.outputs[0].shape == op.outputs[0].shape


def test_an_operation_knows_its_signature_and_its_line():
    op = tf.matmul([[1.0]], [[2.0]]).op
    assert [argument.name for argument in op.op_def.input_arg] == ["a", "b"]
    assert op.op_def.attr[0].default_value.HasField("b")
    assert op.traceback[-1][0] == __file__ and "tf.matmul" in op.traceback[-1][3]
    assert tf.Variable(1, use_resource=True).initializer.op_def.input_arg[0].type == tf.resource
