"""The Layer base, beyond the names and values that the op table compares."""

import copy

import numpy as np
import pytest

import flowstone as tf


class Counting(tf.layers.Layer):
    def build(self, input_shape):
        self.scale = self.add_weight("scale", input_shape[-1:], None, "ones", tf.nn.l2_loss)
        self.total = self.add_variable("total", [], initializer="zeros", trainable=False)

    def call(self, inputs):
        self.add_update(tf.assign_add(self.total, tf.reduce_sum(inputs)), inputs)
        return inputs * self.scale


def test_a_layer_is_built_once_in_the_dtype_of_its_input():
    layer = Counting()
    assert (layer.name, layer.built, layer.weights) == ("counting_1", False, [])
    layer(np.ones((2, 3)))
    layer(np.ones((4, 3)))
    assert (layer.dtype, layer.scope_name, layer.count_params()) == ("float64", "counting", 4)
    assert layer.trainable_weights == tf.trainable_variables() == [layer.scale]
    assert layer.variables == tf.global_variables() == [layer.scale, layer.total]


def test_updates_and_losses_reach_their_collections_and_know_their_inputs():
    layer = Counting(activity_regularizer=tf.reduce_sum)
    first, second = tf.ones([2, 3]), tf.ones([4, 3])
    layer(first)
    layer(second)
    assert layer.updates == tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    assert set(layer.losses) == set(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(layer.get_updates_for(second))
        assert sess.run(layer.total) == 12
        assert sess.run([layer.get_losses_for(None), layer.get_losses_for(first)]) == [[1.5], [3]]


def test_a_frozen_layer_is_neither_trained_nor_updated():
    layer = Counting(trainable=False)
    layer(tf.ones([3]))
    assert tf.trainable_variables() == tf.get_collection(tf.GraphKeys.UPDATE_OPS) == []
    assert layer.non_trainable_weights == [layer.scale, layer.total]


def test_a_copy_of_a_built_layer_shares_its_variables():
    layer = Counting()
    layer(tf.ones([3]))
    twin = copy.deepcopy(layer)
    twin(tf.ones([3]))
    assert twin.weights == layer.weights == tf.global_variables()
    assert (len(layer.updates), len(twin.updates)) == (1, 2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"ndim": 3}, "rank 3"),
        ({"min_ndim": 3}, "at least 3"),
        ({"max_ndim": 1}, "at most 1"),
        ({"dtype": tf.int32}, "dtype int32"),
        ({"shape": [None, 4]}, "shape"),
        ({"axes": {-1: 4}}, "size 4 along axis -1"),
    ],
)
def test_inputs_are_held_to_the_spec(spec, message):
    layer = tf.layers.Layer()
    layer.input_spec = tf.layers.InputSpec(tf.float32, [2, None], axes={1: 3})
    layer(tf.ones([2, 3]))
    layer.input_spec = tf.layers.InputSpec(**spec)
    with pytest.raises(ValueError, match=message):
        layer(tf.ones([2, 3]))


def test_an_unknown_argument_is_named():
    with pytest.raises(TypeError, match="units"):
        Counting(units=3)
