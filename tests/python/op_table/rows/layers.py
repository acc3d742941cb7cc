"""tf.layers, templates and partitioned variables. A graph seed makes the weights TensorFlow's."""

import numpy as np

from op_table.row import Row, floats, ints


def observed(build):
    """The layer's result, its variables and its penalties."""

    def function(tf, *inputs):
        tf.set_random_seed(3)
        result = build(tf, *inputs)
        weights = [tf.identity(x) for x in tf.trainable_variables()]
        return [result, weights, tf.get_collection("regularization_losses")]

    return function


def shaped(name, build, *shapes, dtype="float32", batch=None, **options):
    """A row whose inputs have known shapes apart from `batch`, as layers need."""

    def function(tf, *inputs):
        for x, shape in zip(inputs, shapes):
            x.set_shape([batch, *shape[1:]])
        return build(tf, *inputs)

    return Row(name, observed(function), *[floats(*x, dtype=dtype) for x in shapes], **options)


def layer(function, case, shape, *args, **options):
    def build(tf, x):
        return getattr(tf.layers, function)(x, *args, **options)

    return shaped(f"{function}/{case}", build, shape)


def flag(tf, value):
    return tf.placeholder_with_default(value, [])


def averages_after_update(tf, result):
    with tf.control_dependencies([result, *tf.get_collection("update_ops")]):
        return [result, [x.read_value() for x in tf.global_variables() if "moving" in x.name]]


def batch_norm(shape, training, is_tensor, **options):
    def build(tf, x):
        mode = flag(tf, training) if is_tensor else training
        result = tf.layers.batch_normalization(x, momentum=0.75, training=mode, **options)
        return averages_after_update(tf, result)

    return shaped(f"batch_normalization/{shape}/{training}/{is_tensor}/{options}", build, shape)


def shared_by_name(tf, x):
    options = {"name": "d", "kernel_regularizer": tf.nn.l2_loss}
    first = tf.layers.dense(x, 3, **options)
    return [tf.layers.dense(first, 3, reuse=True, **options), tf.layers.dense(x, 1)]


def called_twice(tf, x):
    conv = tf.layers.Conv2D(2, 2, dilation_rate=2, padding="same")
    return [conv(conv(x)), tf.constant(conv.compute_output_shape(x.shape).as_list()[1:])]


def templates(tf, x):
    def scaled(x, size):
        return x * tf.get_variable("w", [size])

    late, now = (tf.make_template("t", scaled, early, size=3) for early in (False, True))
    with tf.variable_scope("a"):
        inside = [late(x), now(x)]
    return [inside, late(x), now(x), [tf.identity(v) for v in late.variables]]


def template_with_new_variables(tf, x):
    template = tf.make_template("t", lambda: tf.Variable(1.0))
    return [template(), template()]


def partitioned(partitioner, *args, **options):
    def build(tf, x):
        with tf.variable_scope("s", partitioner=getattr(tf, partitioner)(*args, **options)):
            return tf.layers.dense(x, 5, kernel_regularizer=tf.nn.l2_loss)

    return shaped(f"{partitioner}/{args}/{options}", build, (2, 7))


def partitioned_table(tf, ids):
    tf.get_variable("t", [7, 2], partitioner=tf.fixed_size_partitioner(3))
    with tf.variable_scope(tf.get_variable_scope(), reuse=True):
        return tf.nn.embedding_lookup(tf.get_variable("t"), ids, "div")


def partitioned_value(tf):
    value = np.arange(10, dtype="float32").reshape(2, 5)
    whole = tf.get_variable(
        "v", [2, 5], initializer=value, partitioner=tf.fixed_size_partitioner(2, 1)
    )
    return tf.convert_to_tensor(whole)


def created_parts(tf):
    parts = tf.create_partitioned_variables([5], [2], tf.ones_initializer())
    return tf.concat(parts, 0)


def sharded_lstm(tf, x):
    cell = tf.nn.rnn_cell.LSTMCell(2, num_proj=2, num_unit_shards=2, num_proj_shards=2)
    return cell(x, cell.zero_state(2, tf.float32))[0]


SEQUENCES, IMAGES, VOLUMES = (2, 6, 2), (2, 5, 4, 2), (1, 3, 4, 3, 2)
FIRST = {"data_format": "channels_first"}

ROWS = [
    layer("dense", "matrix", (2, 3), 4, "relu"),
    layer("dense", "rank_3", SEQUENCES, 3, use_bias=False),
    layer("dense", "vector", (3,), 2),
    shaped("dense/shared", shared_by_name, (2, 3)),
    shaped(
        "dense/name_taken", lambda tf, x: [tf.layers.dense(x, 1, name="d") for _ in "ab"], (2, 3)
    ),
    shaped(
        "dense/activity",
        lambda tf, x: tf.layers.dense(x, 2, activity_regularizer=tf.nn.l2_loss),
        (2, 3),
    ),
    layer("conv1d", "strided", SEQUENCES, 3, 2, 2, "SAME"),
    layer("conv1d", "causal", SEQUENCES, 3, 2, padding="causal"),
    layer("conv2d", "plain", IMAGES, 3, [2, 3], activation="tanh"),
    layer("conv2d", "strided_and_dilated", IMAGES, 3, 2, 2, dilation_rate=2),
    layer("conv2d", "bad_padding", IMAGES, 3, 2, padding="full"),
    layer("conv2d", "bad_kernel", IMAGES, 3, [2, 2, 2]),
    layer("conv2d", "bad_rank", SEQUENCES, 3, 2),
    shaped("conv2d/called_twice", called_twice, IMAGES),
    layer("conv3d", "plain", VOLUMES, 2, 2, padding="same"),
    layer("conv2d_transpose", "valid", IMAGES, 1, 3, (2, 1)),
    layer("conv2d_transpose", "same", IMAGES, 1, 3, 2, "same"),
    layer("conv2d_transpose", "gaps", IMAGES, 1, 1, 2),
    layer("conv3d_transpose", "valid", VOLUMES, 1, 2, (1, 2, 1)),
    layer("separable_conv1d", "plain", SEQUENCES, 3, 2, 2, depth_multiplier=2, activation="relu"),
    layer("separable_conv2d", "dilated", IMAGES, 3, 2, dilation_rate=2, padding="same"),
    *[
        layer(f"{kind}_pooling{len(shape) - 2}d", "same", shape, 2, 2, "same")
        for kind in ("max", "average")
        for shape in (SEQUENCES, IMAGES, VOLUMES)
    ],
    layer("max_pooling1d", "channels_first", SEQUENCES, 2, 1, **FIRST),
    layer("average_pooling3d", "channels_first", VOLUMES, 2, 1, **FIRST),
    layer("flatten", "images", IMAGES),
    layer("flatten", "channels_first", SEQUENCES, **FIRST),
    shaped("flatten/known_batch", lambda tf, x: tf.layers.flatten(x), SEQUENCES, batch=2),
    layer("dropout", "off", (2, 3)),
    layer("dropout", "on", (4, 5), 0.25, [1, 5], training=True),
    shaped(
        "dropout/flag", lambda tf, x: tf.layers.dropout(x, training=flag(tf, True)), (4, 5), batch=4
    ),
    *[
        batch_norm(shape, training, is_tensor)
        for shape in (IMAGES, (4, 3))
        for training in (False, True)
        for is_tensor in (False, True)
    ],
    batch_norm(IMAGES, True, False, fused=False),
    batch_norm(IMAGES, True, False, center=False, scale=False, trainable=False),
    batch_norm(SEQUENCES, True, False, axis=1),
    batch_norm(IMAGES, True, False, axis=[1, 2]),
    batch_norm(IMAGES, True, False, axis=4),
    shaped("template/shared", templates, (2, 3)),
    shaped("template/new_variables", template_with_new_variables, (2, 3)),
    partitioned("fixed_size_partitioner", 3),
    partitioned("min_max_variable_partitioner", 4, min_slice_size=50),
    partitioned("variable_axis_size_partitioner", 45),
    Row("partitioned/lookup", observed(partitioned_table), ints(4, high=7)),
    Row("partitioned/value", observed(partitioned_value)),
    Row("partitioned/created", observed(created_parts)),
    shaped("partitioned/lstm", sharded_lstm, (2, 3)),
]
