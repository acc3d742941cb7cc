import operator
import pickle

import numpy as np
import pytest

import flowstone as tf
from sessions import run


def test_str_and_repr():
    x = tf.placeholder("float", [None, 2], name="x")
    assert str(x) == 'Tensor("x:0", shape=(?, 2), dtype=float32)'
    assert repr(x) == "<tf.Tensor 'x:0' shape=(?, 2) dtype=float32>"
    assert repr(x.op) == "<tf.Operation 'x' type=Placeholder>"
    assert repr(x.shape) == "TensorShape([Dimension(None), Dimension(2)])"
    with tf.device("/cpu:0"):
        y = tf.placeholder(tf.bool, name="y")
    assert str(y) == 'Tensor("y:0", dtype=bool, device=/device:CPU:0)'


def test_tensors_compare_by_identity():
    a, b = tf.constant(1), tf.constant(1)
    assert (a == b) is False
    assert len({a, b, a.op.outputs[0]}) == 2


@pytest.mark.parametrize("use", [bool, list, len, float])
def test_a_tensor_is_no_python_value(use):
    with pytest.raises(TypeError):
        use(tf.constant([1, 2]))


def test_set_shape_refines():
    x = tf.placeholder(tf.float32)
    assert x.shape.ndims is None
    x.set_shape([None, 3])
    assert x.shape == x.shape
    x.set_shape(tf.TensorShape([2, None]))
    assert (-x).get_shape().as_list() == [2, 3]
    with pytest.raises(ValueError):
        x.set_shape([2, 4])


def test_shapes():
    shape = tf.TensorShape([None, 3, 4])
    assert shape[1:] == [3, 4]
    assert shape[1:].num_elements() == 12
    assert shape.num_elements() is None
    assert shape.merge_with([2, None, 4]) == (2, 3, 4)
    assert shape.concatenate([5]).as_list() == [None, 3, 4, 5]
    assert shape.most_specific_compatible_shape([1, 3, 5]).as_list() == [None, 3, None]
    assert shape.is_compatible_with(None) and not shape.is_compatible_with([3, 4])
    assert tf.TensorShape(None).with_rank(2).as_list() == [None, None]
    assert tf.TensorShape(shape.as_proto()).as_list() == shape.as_list()
    assert pickle.loads(pickle.dumps(shape)).as_list() == shape.as_list()
    assert np.zeros(shape[1:]).shape == (3, 4)
    for mistake in (
        lambda: shape.merge_with([1, 2, 4]),
        lambda: shape.with_rank(2),
        lambda: shape.assert_is_fully_defined(),
        lambda: tf.TensorShape(None).as_list(),
        lambda: tf.TensorShape([-1]),
        lambda: tf.TensorShape([1.5]),
    ):
        with pytest.raises(ValueError):
            mistake()


def test_dimensions():
    six, unknown = tf.Dimension(6), tf.Dimension(None)
    assert [six + 1, 7 - six, six * six, six // 4, six % 4] == [7, 1, 36, 1, 2]
    assert (six * unknown).value is None
    assert (six == unknown) is None and (six < unknown) is None
    assert list(range(six)) == [0, 1, 2, 3, 4, 5]
    with pytest.raises(TypeError):
        int(unknown)


def test_dtypes():
    for spelling in ("float", "float32", np.float32, np.dtype("float32"), float, 1):
        assert tf.as_dtype(spelling) is tf.float32
    assert tf.float32 == "float" and tf.float32 != tf.float64 and tf.float32 != "nothing"
    assert (tf.uint8.min, tf.uint8.max, tf.uint8.size, tf.uint8.is_unsigned) == (0, 255, 1, True)
    reference = tf.as_dtype("float32_ref")
    assert reference.base_dtype is tf.float32 is pickle.loads(pickle.dumps(tf.float32))
    assert tf.float32.is_compatible_with(reference)
    assert not reference.is_compatible_with(tf.float32)
    with pytest.raises(TypeError):
        tf.as_dtype("nothing")


@pytest.mark.parametrize(
    ("value", "options", "dtype", "expected"),
    [
        (1, {}, tf.int32, 1),
        (2**40, {}, tf.int64, 2**40),
        ([1, 2.5], {}, tf.float32, [1, 2.5]),
        ([], {}, tf.float32, []),
        ([True, False], {}, tf.bool, [True, False]),
        (np.float64(0.1), {}, tf.float64, 0.1),
        (np.arange(3.0, dtype=">f4")[::-1], {}, tf.float32, [2, 1, 0]),
        (np.array([1.5]), {"dtype": tf.int32}, tf.int32, [1]),
        (0.1, {"dtype": "double"}, tf.float64, 0.1),
        (10**30, {"dtype": tf.float64}, tf.float64, 1e30),
        (["é", b"\0b\0"], {}, tf.string, ["é".encode(), b"\0b\0"]),
        (np.array([["a"], ["bc"]]), {}, tf.string, [[b"a"], [b"bc"]]),
        (7, {"shape": [2, 1]}, tf.int32, [[7], [7]]),
        (7, {"shape": [0], "dtype": tf.int32}, tf.int32, []),
        ([1, 2], {"shape": [4]}, tf.int32, [1, 2, 2, 2]),
        ("a", {"shape": [2]}, tf.string, [b"a", b"a"]),
    ],
)
def test_constants(value, options, dtype, expected):
    tensor = tf.constant(value, **options)
    assert tensor.dtype is dtype
    assert run(tensor).tolist() == expected


@pytest.mark.parametrize(
    ("value", "options", "error"),
    [
        (1.5, {"dtype": tf.int32}, TypeError),
        (1, {"dtype": tf.bool}, TypeError),
        (1, {"dtype": tf.string}, TypeError),
        ("1", {"dtype": tf.float32}, TypeError),
        ([1, "a"], {}, TypeError),
        ([1, None], {}, TypeError),
        ({}, {}, TypeError),
        (1, {"shape": [2], "verify_shape": True}, TypeError),
        (None, {}, ValueError),
        ([[1], [1, 2]], {}, ValueError),
        ([1, 2], {"shape": [1]}, ValueError),
    ],
)
def test_refused_constants(value, options, error):
    with pytest.raises(error):
        tf.constant(value, **options)


def test_a_constant_keeps_its_own_copy():
    array = np.ones(3)
    tensor = tf.constant(array)
    array[0] = 5
    assert run(tensor).tolist() == tf.get_static_value(tensor).tolist() == [1, 1, 1]
    assert tf.get_static_value(tf.placeholder(tf.int32)) is None


def test_lists_of_tensors_are_packed():
    packed = tf.convert_to_tensor([[tf.constant(7, name="i"), 1], [2, 3]])
    names = [op.name for op in packed.graph.get_operations()]
    assert names == ["i", "packed/0/1", "packed/0", "packed/1_1", "packed"]
    assert run(packed).tolist() == [[7, 1], [2, 3]]
    with pytest.raises(TypeError):
        tf.convert_to_tensor([tf.constant(1), tf.constant(1.0)])


def test_conversion():
    assert tf.convert_to_tensor(1, preferred_dtype=tf.float64).dtype is tf.float64
    assert tf.convert_to_tensor(1.5, preferred_dtype=tf.int32).dtype is tf.float32
    assert tf.convert_to_tensor(tf.TensorShape([])).dtype is tf.int32
    assert run(tf.convert_to_tensor([tf.Dimension(2), -1], tf.int32)).tolist() == [2, -1]
    with pytest.raises(ValueError):
        tf.convert_to_tensor(tf.TensorShape([None]))
    with pytest.raises(ValueError):
        tf.convert_to_tensor(tf.constant(1), tf.float32)


def test_registered_conversion():
    class Celsius:
        degrees = 20.0

    tf.register_tensor_conversion_function(
        Celsius, lambda value, dtype, name, as_ref: tf.constant(value.degrees, dtype, name=name)
    )
    assert run(tf.constant(1.0) + Celsius()) == 21


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"])
def test_arithmetic_operators(name, dtype):
    apply = getattr(operator, name)
    a, b = np.array([-7, 5], dtype), np.array([2, 3], dtype)
    results = [apply(tf.constant(a), b), apply(a, tf.constant(b))]
    assert [result.op.name for result in results] == [name, f"{name}_1"]
    assert results[0].op.graph.get_operation_by_name(f"{name}/y").type == "Const"
    assert results[1].op.graph.get_operation_by_name(f"{name}_1/x").type == "Const"
    for value in run(results):
        assert value.dtype == apply(a, b).dtype
        np.testing.assert_allclose(value, apply(a, b), rtol=1e-6)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "and_", "or_", "xor"])
def test_boolean_operators(name):
    apply, dtype = getattr(operator, name), np.int32 if len(name) == 2 else bool
    a, b = np.array([0, 0, 1, 1], dtype), np.array([0, 1, 0, 1], dtype)
    for value in run([apply(tf.constant(a), b), apply(a, tf.constant(b))]):
        assert value.tolist() == apply(a, b).tolist()


def test_other_operators():
    x = tf.constant([[1.0, -2.0]])
    values = run([-x, abs(x), ~(x > 0), x @ [[1], [1]], x[0, 1]])
    assert [v.tolist() for v in values] == [[[-1, 2]], [[1, 2]], [[False, True]], [[-1]], -2]


def test_mismatches_are_refused_when_built():
    floats, ints = tf.constant([1.0, 2.0]), tf.constant([1, 2])
    for mistake in (lambda: floats + ints, lambda: floats / ints, lambda: ints * 0.5):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(ValueError, match=r"2.*3"):
        floats + tf.constant([1.0, 2.0, 3.0])
