import pickle
import subprocess
import sys
from pathlib import Path

import exchange
import numpy as np
import pytest
from flowstone.core.framework import types_pb2, variable_pb2
from flowstone.core.protobuf import control_flow_pb2
from models import MODELS

import flowstone as tf
from flowstone._meta_graph.collections import register_proto_function

WRITTEN = Path(__file__).parents[1] / "data" / "written"


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.mark.parametrize("model", MODELS)
def test_files_give_what_their_writer_got(model, tmp_path):
    exchange.write(tf, model, str(tmp_path))
    for action in exchange.CHECKS:
        exchange.check(tf, str(tmp_path), action)


@pytest.mark.parametrize("action", exchange.CHECKS)
@pytest.mark.parametrize("name", ["resource", "nested_loops"])
def test_stored_files_still_load(name, action):
    exchange.check(tf, str(WRITTEN / name), action)


@pytest.mark.parametrize("as_text", [False, True])
def test_collections(as_text, tmp_path):
    v = tf.Variable(1.0, name="v")
    r = tf.Variable([2], name="r", use_resource=True, trainable=False, caching_device="/cpu:0")
    r._set_save_slice_info(tf.Variable.SaveSliceInfo("whole", [4], [1], [1]))
    items = {"text": "é", "raw": b"\xff", "int": 2**40, "float": 1.5, "op": v.op, "tensor": v}
    for key, item in {**items, "savers": tf.train.Saver(), "other": object()}.items():
        tf.add_to_collection(key, item)
    with pytest.warns(UserWarning, match="leaves out the collection 'other'"):
        tf.train.export_meta_graph(tmp_path / "new" / "m", as_text=as_text)

    with tf.Graph().as_default(), tf.Session() as sess:
        assert isinstance(tf.train.import_meta_graph(tmp_path / "new" / "m"), tf.train.Saver)
        got = {key: tf.get_collection(key)[0] for key in items}
        assert list(got.values())[:4] == ["é".encode(), b"\xff", 2**40, 1.5]
        assert (got["op"].name, got["tensor"].name) == ("v", "v:0")
        assert [x.to_proto() for x in tf.global_variables()] == [v.to_proto(), r.to_proto()]
        assert tf.trainable_variables()[0] is tf.global_variables()[0]
        assert tf.get_collection("savers")[0].saver_def.restore_op_name == "save/restore_all"
        sess.run(tf.global_variables_initializer())
        assert sess.run(tf.global_variables()[1].assign_add([3])) == [5]


def test_variables_of_old_files():
    tf.Variable(3.0, name="v")
    meta_graph = tf.train.export_meta_graph()
    meta_graph.collection_def["trainable_variables"].node_list.value.append("v:0")
    old = variable_pb2.VariableDef(
        variable_name="v:0", initializer_name="v/Assign", snapshot_name="v/read:0"
    )
    meta_graph.collection_def["variables"].bytes_list.value[:] = [old.SerializeToString()]
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.train.import_meta_graph(meta_graph)
        [v] = tf.global_variables()
        assert v is tf.trainable_variables()[0] and v.trainable and v.initial_value is None
        sess.run(v.initializer)
        assert sess.run(v * 2) == 6


def test_a_scope_moves_to_another_graph():
    x = tf.constant(1.0, name="x")
    tf.Variable(0, name="net_2")
    with tf.name_scope("net"):
        v = tf.Variable(3.0, name="v")
        tf.add_to_collection("out", tf.while_loop(lambda a: a < 20, lambda a: a * v, [x]))
    meta_graph = tf.train.export_meta_graph(export_scope="net")
    with tf.Graph().as_default(), tf.Session() as sess:
        with pytest.raises(ValueError, match=r"\$unbound_inputs_x"):
            tf.train.import_meta_graph(meta_graph)
        for start in (2.0, 5.0):
            inputs = {"$unbound_inputs_x": tf.constant(start)}
            tf.train.import_meta_graph(meta_graph, import_scope="copy", input_map=inputs)
        assert [v.name for v in tf.global_variables()] == ["copy/v:0", "copy_1/v:0"]
        sess.run(tf.global_variables_initializer())
        assert sess.run(tf.get_collection("out")) == [54, 45]


def test_a_scoped_import_restores(tmp_path):
    v = tf.Variable(1.0, name="v")
    with tf.Session() as sess:
        v.load(7.0)
        prefix = tf.train.Saver().save(sess, tmp_path / "m")
    with tf.Graph().as_default(), tf.Session() as sess, tf.name_scope("a"):
        tf.train.import_meta_graph(prefix + ".meta", import_scope="b").restore(sess, prefix)
        tf.train.import_meta_graph(prefix + ".meta").restore(sess, prefix)
        assert sess.run(["a/b/v:0", "a/v:0"]) == [7, 7]


def test_devices_defaults_and_other_savers_can_be_left_out():
    with tf.device("/job:far/gpu:3"):
        v = tf.Variable([[2.0]], name="v")
        tf.matmul(v, v, transpose_a=True, name="y")
    tf.train.Saver(name="first")
    saver = tf.train.Saver(name="second")
    lean = saver.export_meta_graph(
        clear_devices=True, strip_default_attrs=True, clear_extraneous_savers=True
    )
    nodes = {node.name: node for node in lean.graph_def.node}
    assert set(nodes["y"].attr) == {"T", "transpose_a", "_output_shapes"}
    assert {name.partition("/")[0] for name in nodes} == {"v", "y", "second"}
    full = saver.export_meta_graph()
    for meta_graph in (lean, full):
        with tf.Graph().as_default(), tf.Session() as sess:
            tf.train.import_meta_graph(meta_graph, clear_devices=meta_graph is full)
            sess.run("v/Assign")
            assert sess.run("y:0") == 4
    assert full.graph_def.node[0].device


def test_a_loop_keeps_back_prop_off():
    x = tf.placeholder(tf.float32, [], "x")
    y = tf.while_loop(lambda a: a < 9, lambda a: a * x, [x], back_prop=False)
    meta_graph = tf.train.export_meta_graph()
    [stored] = meta_graph.collection_def["while_context"].bytes_list.value
    assert not control_flow_pb2.WhileContextDef.FromString(stored).back_prop
    for node in meta_graph.graph_def.node:
        node.attr.pop("_stops_gradient", None)
    with tf.Graph().as_default() as graph:
        assert tf.train.import_meta_graph(meta_graph) is None
        assert tf.gradients(*map(graph.get_tensor_by_name, (y.name, "x:0"))) == [None]


def test_imported_contexts_are_passed_on():
    x = tf.placeholder(tf.float32, [], "x")
    y = tf.while_loop(lambda a: a < 9, lambda a: tf.cond(a > 2, lambda: a * x, lambda: a + x), [x])
    first = tf.train.export_meta_graph()
    with tf.Graph().as_default() as graph:
        tf.train.import_meta_graph(first, import_scope="in")
        tf.gradients(*map(graph.get_tensor_by_name, (f"in/{y.name}", "in/x:0")))
        assert tf.train.export_meta_graph(export_scope="in").collection_def == first.collection_def


def test_a_registered_collection():
    register_proto_function(
        "sizes",
        tf.AttrValue,
        lambda size, export_scope: tf.AttrValue(i=size.stop),
        lambda proto, import_scope: range(proto.i),
    )
    tf.add_to_collection("sizes", range(3))
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(meta_graph)
        assert tf.get_collection("sizes") == [range(3)]


def test_bad_files_are_named(tmp_path):
    tf.constant(np.arange(100))
    whole = tf.train.export_meta_graph().SerializeToString()
    with pytest.raises(OSError, match=r"bad\.meta"):
        tf.train.import_meta_graph(tmp_path / "bad.meta")
    for content in (b"", whole[:-9], b"graph_def { node {", b"hello"):
        (tmp_path / "bad.meta").write_bytes(content)
        with pytest.raises(tf.errors.DataLossError, match=r"bad\.meta"):
            tf.train.import_meta_graph(tmp_path / "bad.meta")


def test_a_meta_graph_goes_to_an_event_file(tmp_path):
    tf.constant(1)
    meta_graph = tf.train.export_meta_graph()
    with tf.summary.FileWriter(tmp_path) as writer:
        writer.add_meta_graph(meta_graph)
    *_, event = tf.train.summary_iterator(str(next(tmp_path.iterdir())))
    assert tf.MetaGraphDef.FromString(event.meta_graph_def) == meta_graph
    assert pickle.loads(pickle.dumps(meta_graph)) == meta_graph


def test_message_modules():
    assert types_pb2.DataType.Name(types_pb2.DT_FLOAT) == "DT_FLOAT"
    for package in (tf.core.example, tf.core.framework, tf.core.protobuf, tf.core.util):
        for name in dir(package):
            assert not name.endswith("_pb2") or getattr(package, name).__all__
    program = """
import flowstone
flowstone.install_as_tensorflow()
from tensorflow.core.framework import graph_pb2
from tensorflow.core.util.event_pb2 import Event
import tensorflow.core.protobuf.saver_pb2 as saver_pb2
assert (graph_pb2.GraphDef, Event) == (flowstone.GraphDef, flowstone.Event)
assert saver_pb2.SaverDef.V2 == 2
"""
    subprocess.run([sys.executable, "-c", program], check=True)
