"""Importing GraphDefs: TensorFlow's own, old ones, damaged ones, and our exports."""

import contextlib
import json
import pathlib
import random

import numpy as np
import pytest
from google.protobuf import text_format
from google.protobuf.message import DecodeError

import flowstone as tf
from flowstone import _engine
from sessions import run

FOLDER = pathlib.Path(__file__).parents[1] / "data" / "graphs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.pb"))
FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"
X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as fresh:
        yield fresh


def recorded(name):
    return tf.GraphDef.FromString((FOLDER / f"{name}.pb").read_bytes())


def parsed(text):
    return text_format.Parse(text, tf.GraphDef())


def exported(build):
    with tf.Graph().as_default() as other:
        build()
    return other.as_graph_def()


@pytest.mark.parametrize("form", ["as_written", "shuffled", "exported_again"])
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_equal_tensorflows(name, form):
    graph_def = recorded(name)
    if form == "shuffled":
        nodes = random.Random(0).sample(list(graph_def.node), len(graph_def.node))
        graph_def = tf.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)
    elif form == "exported_again":
        graph_def = exported(lambda: tf.import_graph_def(recorded(name), name=""))
    x, y = tf.import_graph_def(graph_def, return_elements=["x:0", "y:0"])
    record = json.loads((FOLDER / f"{name}.json").read_text())
    fetches = [y]
    if len(record["answers"][0]) > 1:
        fetches.append(tf.convert_to_tensor(tf.gradients(y, x)[0]))
    for value, answer in zip(record["inputs"], record["answers"], strict=True):
        np.testing.assert_allclose(run(fetches, {x: value}), answer, rtol=1e-5, atol=1e-6)


def test_a_loop_imported_twice_feeds_itself():
    x, y = tf.import_graph_def(recorded("tf1_loops"), return_elements=["x:0", "y:0"], name="")
    (z,) = tf.import_graph_def(recorded("tf1_loops"), {"x": y}, ["y:0"], name="")
    assert z.name == "y_1:0"
    once = run(y, {x: [0.1, 0.2, 0.3]})
    np.testing.assert_allclose(run(z, {x: [0.1, 0.2, 0.3]}), run(y, {x: once}), rtol=1e-6)


def test_import_inside_a_loop():
    double = exported(lambda: tf.multiply(tf.placeholder(tf.int32, name="x"), 2, name="y"))
    body = lambda i: tf.import_graph_def(double, {"x:0": i}, ["y:0"])  # noqa: E731
    assert run(tf.while_loop(lambda i: i < 100, body, [1])) == 128


def test_scopes_and_colocation():
    def build():
        with tf.colocate_with(tf.constant(1.0, name="a")):
            tf.constant(2.0, name="b")

    with tf.name_scope("outer"), tf.device("/cpu:0"):
        (b,) = tf.import_graph_def(exported(build), return_elements=["b"])
    assert (b.name, b.device) == ("outer/import/b", "/device:CPU:0")
    assert b.colocation_groups() == [b"loc:@outer/import/a"]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (X + X, {}, "not unique"),
        ("node { name: 'a' op: 'Neg' input: 'b' }", {}, "Unknown input node 'b'"),
        ("node { name: 'a' op: 'Neg' input: 'a' }", {}, "cycle"),
        (X + "node { name: 'a' op: 'Neg' input: 'x:1' }", {}, "no output 1"),
        (X + "node { name: 'a' op: 'LogicalNot' input: 'x' }", {}, "expected bool"),
        (X, {"return_elements": ["x:1"]}, "not found"),
    ],
)
def test_a_refused_import_adds_nothing(graph, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        tf.import_graph_def(parsed(text), **arguments)
    assert graph.get_operations() == []


def test_unknown_ops_matter_only_to_runs_that_need_them(graph):
    original = parsed(
        X
        + f"""
        node {{ name: 'a' op: 'Foo' input: 'x' attr {{ key: 'size' value {{ i: 3 }} }} }}
        node {{ name: 'b' op: 'Bar' input: 'a:2' }}
        node {{ name: 'c' op: 'Neg' input: 'b' {FLOAT} attr {{ key: 'new' value {{ i: 1 }} }} }}
        node {{ name: 'd' op: 'LogicalNot' input: 'a:1' }}"""
    )
    tf.import_graph_def(original, name="")
    assert run("d:0", {"a:1": False})
    with pytest.raises(tf.errors.NotFoundError, match=r"(?s)Bar.*Foo.*Neg.*'new'"):
        run("c:0", {"x:0": 1})
    assert list(graph.as_graph_def().node)[1:] == list(original.node)[1:]


@pytest.mark.parametrize(("producer", "rank"), [(21, None), (22, 0)])
def test_an_old_placeholders_empty_shape_is_unknown(producer, rank):
    graph_def = exported(lambda: tf.placeholder(tf.float32, [], name="x"))
    graph_def.versions.producer = producer
    assert tf.import_graph_def(graph_def, return_elements=["x:0"])[0].shape.ndims == rank


def test_output_shapes_are_taken_over():
    with tf.Graph().as_default() as other:
        tf.identity(tf.placeholder(tf.float32), name="y").set_shape([None, 4])
    (y,) = tf.import_graph_def(other.as_graph_def(add_shapes=True), return_elements=["y:0"])
    assert y.shape.as_list() == [None, 4]


def test_legacy_ops():
    dtype = "attr { key: 'dtype' value { type: DT_FLOAT } }"
    constant = "op: 'Const' attr {{ key: 'dtype' value {{ type: {0} }} }} attr {{ key: 'value' value {{ tensor {{ dtype: {0} {1} }} }} }}"  # noqa: E501
    graph_def = parsed(
        X
        + f"""
        node {{ name: 'n' {constant.format("DT_INT32", "int_val: 2")} }}
        node {{ name: 'flow' {constant.format("DT_FLOAT", "")} }}
        node {{ name: 'array' op: 'TensorArray' input: 'n' {dtype} }}
        node {{ name: 'in' op: 'TensorArrayUnpack' input: ['array', 'x', 'flow'] {FLOAT} }}
        node {{ name: 'out' op: 'TensorArrayPack' input: ['array', 'in'] {dtype} }}
        node {{ name: 'inv' op: 'Inv' input: 'out' {FLOAT} }}
        node {{ name: 'y' op: 'BatchNormWithGlobalNormalization' {FLOAT}
                input: ['x', 'inv', 'x', 'x', 'inv']
                attr {{ key: 'variance_epsilon' value {{ f: 0.5 }} }}
                attr {{ key: 'scale_after_normalization' value {{ b: true }} }} }}"""
    )
    tf.import_graph_def(graph_def, name="")
    x = np.array([2.0, 4.0])
    np.testing.assert_allclose(run("y:0", {"x:0": x}), (x - 1 / x) / (x + 0.5) ** 0.5 / x + x, 1e-6)


def function(name, callee):
    """Calls `callee` twice in a row, or negates."""
    result = "y" if callee == "Neg" else "r"
    return f"""function {{
        signature {{ name: '{name}' input_arg {{ name: 'a' type: DT_FLOAT }}
                     output_arg {{ name: 'r' type: DT_FLOAT }} }}
        node_def {{ name: 'p' op: '{callee}' input: 'a' }}
        node_def {{ name: 'q' op: '{callee}' input: 'p:{result}:0' }}
        ret {{ key: 'r' value: 'q:{result}:0' }} }}"""


def calling(*functions):
    return parsed(
        X + f"node {{ name: 'y' op: 'f0' input: 'x' }} library {{ {' '.join(functions)} }}"
    )


def test_recursion_and_explosive_growth_are_refused():
    tf.import_graph_def(calling(function("f0", "f0")), name="")
    with pytest.raises(tf.errors.UnimplementedError, match="recursive"):
        run("y:0", {"x:0": 1})
    doubling = [function(f"f{i}", f"f{i + 1}") for i in range(40)]
    with pytest.raises(tf.errors.ResourceExhaustedError, match="expand"):
        tf.import_graph_def(calling(*doubling, function("f40", "Neg")))


def test_function_attrs_are_exported_with_their_library(graph):
    graph_def = calling(function("f0", "Neg"))
    graph_def.node.add(name="user", op="Apply").attr["f"].func.name = "f0"
    tf.import_graph_def(graph_def, name="")
    assert graph.get_operation_by_name("user").get_attr("f").name == "f0"
    again = calling()
    again.library.CopyFrom(graph.as_graph_def().library)
    assert run(tf.import_graph_def(again, {"x": 3.0}, ["y:0"])) == [3]


def test_a_functions_arguments_must_be_placeholders(graph):
    with pytest.raises(ValueError, match="placeholders"):
        _engine.Function("f", graph._engine_graph, [tf.constant(1)._endpoint], [], [])


def test_a_long_chain_listed_backwards():
    graph_def = parsed(X.replace("'x'", "'n0'"))
    for i in range(20000, 0, -1):
        graph_def.node.add(name=f"n{i}", op="Identity", input=[f"n{i - 1}"])
    assert run(tf.import_graph_def(graph_def, {"n0": 2.0}, ["n20000:0"])) == [2]


@pytest.mark.parametrize("name", ["tf1_loops", "tf2_scan", "tf2_side_effects", "tf2_case"])
def test_a_damaged_file_never_crashes(name):
    generator = random.Random(1)
    refused = 0
    for _ in range(100):
        data = bytearray((FOLDER / f"{name}.pb").read_bytes())
        data[generator.randrange(len(data))] ^= 1 << generator.randrange(7)
        refused += 1
        errors = (DecodeError, ValueError, TypeError, LookupError, tf.errors.OpError)
        with tf.Graph().as_default(), contextlib.suppress(*errors), tf.Session() as session:
            x, y = tf.import_graph_def(tf.GraphDef.FromString(bytes(data)), None, ["x:0", "y:0"])
            session.run(y, {x: [1, 2, 3]}, tf.RunOptions(timeout_in_ms=50))
            refused -= 1
    assert 0 < refused < 100


def test_tensor_lists_are_values():
    ops, kind = tf.raw_ops, {"element_dtype": tf.float32}
    empty = ops.TensorListReserve(element_shape=[1], num_elements=2, **kind)
    first = ops.TensorListSetItem(input_handle=empty, index=0, item=[1.0])
    second = ops.TensorListSetItem(input_handle=first, index=0, item=[2.0])
    longer = ops.TensorListPushBack(input_handle=first, tensor=[3.0])
    cut = ops.TensorListResize(input_handle=longer, size=1)
    regrown = ops.TensorListResize(input_handle=cut, size=3)
    with tf.control_dependencies([second, regrown]):
        stacked = [
            ops.TensorListStack(input_handle=handle, element_shape=-1, **kind)[:, 0]
            for handle in (empty, first, second, longer, regrown)
        ]
    assert [x.tolist() for x in run(stacked)] == [[0, 0], [1, 0], [2, 0], [1, 0, 3], [1, 0, 0]]


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_frozen_graph_gives_the_same_results(tmp_path, use_resource, as_text):
    with tf.Graph().as_default() as other, tf.Session() as session:
        table = tf.Variable([1.0, 2.0, 3.0], use_resource=use_resource)
        step = lambda i, total: (i + 1, total * table + tf.gather(table, i))  # noqa: E731
        y = tf.identity(tf.while_loop(lambda i, _: i < 3, step, (0, tf.ones(3)))[1], name="y")
        session.run(table.assign([2.0, 3.0, 4.0]))
        expected = session.run(y)
        frozen = tf.graph_util.convert_variables_to_constants(session, other.as_graph_def(), ["y"])
    data = pathlib.Path(tf.train.write_graph(frozen, tmp_path / "new", "g", as_text)).read_bytes()
    frozen = parsed(data) if as_text else tf.GraphDef.FromString(data)
    lean = tf.graph_util.remove_training_nodes(frozen, ["y"])
    assert len(lean.node) < len(frozen.node)
    for graph_def in (frozen, lean):
        assert run(tf.import_graph_def(graph_def, None, ["y:0"]))[0].tolist() == expected.tolist()
