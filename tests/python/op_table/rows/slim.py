"""contrib.layers, contrib.framework and slim."""

from op_table.row import Row, ints
from op_table.rows.layers import IMAGES, SEQUENCES, VOLUMES, flag, observed, shaped


def names(tf, items):
    return tf.constant(" ".join(getattr(x, "name", x) for x in items))


def with_collections(tf, result):
    keys = "model_variables", "kept", "update_ops"
    ends = tf.contrib.slim.utils.convert_collection_to_dict("ends")
    return [result, [names(tf, tf.get_collection(key)) for key in keys], names(tf, ends)]


def layer(function, case, shape, *args, **options):
    def build(tf, x):
        with tf.variable_scope("v"), tf.name_scope("n"):
            result = getattr(tf.contrib.slim, function)(x, *args, **options)
        return with_collections(tf, result)

    return shaped(f"{function}/{case}", build, shape)


def batch_norm(shape, training, is_tensor, updates, **options):
    def build(tf, x):
        mode = flag(tf, training) if is_tensor else training
        result = tf.contrib.layers.batch_norm(
            x, 0.75, is_training=mode, updates_collections=updates, **options
        )
        with tf.control_dependencies([result, *tf.get_collection(updates or "none")]):
            return [result, [x.read_value() for x in tf.model_variables()]]

    return shaped(f"batch_norm/{shape}/{training}/{is_tensor}/{updates}/{options}", build, shape)


def penalised_batch_norm(shape, **options):
    def build(tf, x):
        penalties = {"gamma": tf.nn.l2_loss}
        return tf.contrib.slim.batch_norm(x, scale=True, param_regularizers=penalties, **options)

    return shaped(f"batch_norm/penalised/{shape}/{options}", build, shape)


def network(tf, x):
    slim = tf.contrib.slim
    weighted = [slim.conv2d, slim.separable_conv2d, slim.fully_connected]
    outer = slim.arg_scope(weighted, weights_regularizer=slim.l1_l2_regularizer(0.1, 0.2))
    with outer, slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm) as saved:
        pass
    results = []
    for reuse in None, True:
        with slim.arg_scope(saved), tf.variable_scope("net", reuse=reuse):
            y = slim.repeat(x, 2, slim.conv2d, 2, [2, 2], activation_fn=tf.tanh)
            y = slim.separable_conv2d(slim.repeat(y, 1, slim.max_pool2d, 2), 2, 1)
            y = slim.stack(slim.flatten(y), slim.fully_connected, [3, 2], scope="fc")
            results.append(slim.dropout(y, 0.75))
    found = [
        slim.get_variables("net/fc"),
        slim.get_variables_by_name("beta"),
        slim.get_variables_by_suffix("mean"),
        slim.get_variables_to_restore(["net"], ["net/Repeat"]),
        slim.filter_variables(slim.get_model_variables(), ["weights"], ["fc_1"]),
    ]
    return [with_collections(tf, results), [names(tf, x) for x in found]]


def penalties(tf, x):
    layers = tf.contrib.layers
    return [
        layers.apply_regularization(layers.l2_regularizer(0.5), [x, x]),
        layers.apply_regularization(layers.l1_regularizer(0.0), [x]),
        layers.l1_l2_regularizer(0.0, 2.0)(x),
        layers.sum_regularizer([layers.l1_regularizer(0.5), None, tf.nn.l2_loss])(x),
    ]


def initial_values(tf):
    layers = tf.contrib.layers
    return [
        layers.xavier_initializer(uniform=False)([2, 2, 3]),
        layers.variance_scaling_initializer()([3]),
        layers.variance_scaling_initializer(1.0, "FAN_OUT", True, 5)([2, 3]),
    ]


def undecorated(tf, x):
    with tf.contrib.slim.arg_scope([tf.add], name="sum"):
        return x


def values_only(row):
    """For graphs that equal TensorFlow's in value, but not node for node."""
    return Row(row.name, row.function, *row.inputs, gradients=0, reference=row.function)


def step(name, make_step):
    def build(tf, x):
        weights = tf.get_variable("w", [3])
        tf.train.create_global_step()
        loss = make_step(tf, tf.reduce_sum(tf.square(x - weights)))
        tags = names(tf, tf.get_collection("summaries"))
        with tf.control_dependencies([loss]):
            after = [v.read_value() + 0 for v in tf.global_variables()]
        return [after, tags, names(tf, tf.global_variables())]

    def function(tf, x):
        tf.set_random_seed(3)
        return build(tf, x)

    return values_only(Row(name, function, *shaped(name, build, (2, 3)).inputs))


def optimize_loss(case, *args, **options):
    return step(
        f"optimize_loss/{case}",
        lambda tf, loss: tf.contrib.layers.optimize_loss(loss, None, *args, **options),
    )


def train_op(tf, loss):
    return tf.contrib.slim.learning.create_train_op(
        loss,
        tf.train.GradientDescentOptimizer(0.5),
        clip_gradient_norm=1.5,
        gradient_multipliers={"w": 2.0},
        summarize_gradients=True,
    )


def summaries(tf, x):
    tf.add_to_collection("activations", tf.nn.relu6(x))
    tf.contrib.layers.summarize_activations()
    tf.contrib.layers.summarize_tensors([x, tf.reduce_sum(x)])
    return names(tf, tf.get_collection("summaries"))


ENDS = {"outputs_collections": "ends"}
KEPT = {"variables_collections": ["kept"], **ENDS}
EVERY_SUMMARY = ["learning_rate", "loss", "gradients", "gradient_norm"]

ROWS = [
    layer("fully_connected", "plain", (2, 3), 4, **KEPT),
    layer("fully_connected", "no_biases", SEQUENCES, 2, biases_initializer=None, scope="s"),
    layer("fully_connected", "fraction", (2, 3), 1.5),
    layer("conv1d", "plain", SEQUENCES, 2, 3, **KEPT),
    layer("conv2d", "dilated", IMAGES, 2, 2, rate=2, variables_collections={"biases": ["kept"]}),
    layer("conv2d", "bad_rank", SEQUENCES, 2, 2),
    layer("convolution", "volumes", VOLUMES, 1, 2, 2, "VALID"),
    layer("conv2d_transpose", "plain", IMAGES, 1, 2, 2, **KEPT),
    layer("conv3d_transpose", "plain", VOLUMES, 1, 2),
    layer("separable_conv2d", "plain", IMAGES, 3, 2, 2, **KEPT),
    layer("separable_conv2d", "depthwise", IMAGES, None, 2, 2, 2, **KEPT),
    layer("bias_add", "plain", (2, 3), **KEPT),
    layer("max_pool2d", "plain", IMAGES, 2, **ENDS),
    layer("avg_pool2d", "same", IMAGES, [2, 3], 1, "SAME", scope="p"),
    layer("max_pool3d", "plain", VOLUMES, 2),
    layer("dropout", "on", (4, 5), 0.75, **ENDS),
    layer("flatten", "plain", IMAGES, **ENDS),
    layer("softmax", "plain", SEQUENCES),
    layer("maxout", "plain", (2, 6), 2),
    layer("layer_norm", "plain", SEQUENCES, **KEPT),
    layer("layer_norm", "last_axis", (2, 2, 5), False, begin_norm_axis=-1),
    layer("instance_norm", "plain", IMAGES, **KEPT),
    layer("instance_norm", "channels_first", IMAGES, data_format="NCHW"),
    layer("group_norm", "plain", (2, 2, 3, 4), 2),
    values_only(layer("unit_norm", "plain", (2, 3), 1)),
    layer("batch_norm", "collections", IMAGES, **KEPT),
    layer("batch_norm", "matrix_collections", (4, 3), **KEPT),
    *[
        batch_norm(shape, training, is_tensor, updates)
        for shape in ((4, 3), (2, 3, 2), (2, 2, 2, 2))
        for training, is_tensor in ((True, False), (False, False), (True, True), (False, True))
        for updates in (None, "update_ops", "other")
    ],
    batch_norm(IMAGES, True, False, None, fused=False, data_format="NCHW", scale=True),
    batch_norm(IMAGES, True, False, "update_ops", zero_debias_moving_mean=True),
    penalised_batch_norm(IMAGES),
    penalised_batch_norm((4, 3)),
    penalised_batch_norm((4, 3), fused=False, updates_collections=None),
    Row(
        "one_hot_encoding", lambda tf, x: tf.contrib.layers.one_hot_encoding(x, 4), ints(3, high=4)
    ),
    Row(
        "embed_sequence",
        observed(lambda tf, x: tf.contrib.layers.embed_sequence(x, 10, 2)),
        ints(2, 3),
    ),
    shaped("network", network, IMAGES, batch=2),
    shaped("arg_scope/undecorated", undecorated, (2, 3)),
    shaped("regularizers", penalties, (2, 3), batch=2),
    shaped("regularizers/integer", lambda tf, x: tf.contrib.layers.l2_regularizer(1)(x), (2, 3)),
    Row("initializers", observed(initial_values)),
    values_only(shaped("summaries", summaries, (2, 3))),
    optimize_loss("momentum", 0.1, "Momentum", clip_gradients=1.0, summaries=EVERY_SUMMARY),
    optimize_loss("decay", 0.1, "SGD", learning_rate_decay_fn=lambda rate, step: rate / 2),
    optimize_loss("multiplied", 0.1, "SGD", gradient_multipliers={"w:0": 3.0}),
    optimize_loss("unknown", 0.1, "Newton"),
    step("create_train_op", train_op),
]
