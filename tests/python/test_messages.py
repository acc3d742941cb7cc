import pickle

import numpy as np
import pytest
from google.protobuf import descriptor_pool, text_format
from tensorboard.compat.proto import config_pb2

import flowstone as tf


def test_messages_are_tensorflows_but_stay_out_of_the_default_pool():
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=3)
    config.gpu_options.allow_growth = True
    assert str(config_pb2.ConfigProto.FromString(config.SerializeToString())) == str(config)
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("tensorflow.ConfigProto")


def test_messages_can_be_pickled():
    for message in (tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.Summary.Value(tag="a")):
        assert pickle.loads(pickle.dumps(message)) == message


@pytest.mark.parametrize("shape", [(), (0, 2), (1,), (2, 3)])
@pytest.mark.parametrize("dtype", list("?bhiqBHIQefdFD"))
def test_tensors_come_back(dtype, shape):
    array = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    np.testing.assert_array_equal(tf.make_ndarray(tf.make_tensor_proto(array)), array, strict=True)


@pytest.mark.parametrize(
    ("arguments", "fields", "value"),
    [
        (([1, 2],), r'tensor_content: "\001\000\000\000\002\000\000\000"', [1, 2]),
        (([1.5],), "float_val: 1.5", [1.5]),
        (([1, 2], tf.float32, [3]), "float_val: 1.0 float_val: 2.0", [1, 2, 2]),
        (([1, 2], tf.float16), "half_val: 15360 half_val: 16384", [1, 2]),
        (("a", None, [2]), 'string_val: "a"', [b"a", b"a"]),
        (([], tf.int32, [2]), "", [0, 0]),
    ],
)
def test_tensors_use_tensorflows_fields(arguments, fields, value):
    message = tf.make_tensor_proto(*arguments)
    assert tf.make_ndarray(message).tolist() == value
    message.ClearField("dtype")
    message.ClearField("tensor_shape")
    assert text_format.MessageToString(message, as_one_line=True) == fields


def test_values_must_fit_the_shape():
    with pytest.raises(ValueError, match="3 elements"):
        tf.make_tensor_proto([1, 2, 3], shape=[2])
    with pytest.raises(TypeError, match="shape"):
        tf.make_tensor_proto([1, 2], shape=[2, 1], verify_shape=True)
    for values in ([1, 2], [True, False]):
        message = tf.make_tensor_proto(values)
        for size in (1, -1):
            message.tensor_shape.dim[0].size = size
            with pytest.raises(ValueError, match="TensorProto"):
                tf.make_ndarray(message)


def test_graph_def_has_inputs_devices_and_attrs():
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, 2], name="x")
        columns = tf.unstack(x, axis=1)
        with tf.device("/cpu:0"), tf.control_dependencies([x]):
            total = tf.add(*columns)
    expected = """
        name: "Add" op: "Add" input: ["unstack", "unstack:1", "^x"] device: "/device:CPU:0"
        attr { key: "T" value { type: DT_FLOAT } }
    """
    graph_def = graph.as_graph_def()
    assert graph_def.node[-1] == total.op.node_def == text_format.Parse(expected, tf.NodeDef())
    assert [dim.size for dim in graph_def.node[0].attr["shape"].shape.dim] == [-1, 2]
    assert graph_def.versions.producer == 38
    assert len(graph.as_graph_def(add_shapes=True).node[1].attr["_output_shapes"].list.shape) == 2


def test_large_uniform_constant_is_stored_once():
    with tf.Graph().as_default():
        message = tf.constant(0.5, shape=[100, 100]).op.node_def.attr["value"].tensor
    assert message.float_val == [0.5]
    np.testing.assert_array_equal(tf.make_ndarray(message), np.full([100, 100], 0.5))
