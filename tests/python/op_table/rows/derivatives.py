"""Programs that differentiate a gradient. Their graphs hold gradients, so only values compare."""

from op_table.row import Row, floats
from op_table.shorthand import by_value


def gradient_penalty(tf, images, filters, scale, weights):
    """WGAN-GP's penalty, for a critic with a convolution, batch norm and pooling."""
    hidden = tf.nn.conv2d(images, filters, [1, 1, 1, 1], "SAME")
    hidden, _, _ = tf.nn.fused_batch_norm(hidden, scale, scale * 0.5)
    hidden = tf.nn.max_pool(tf.nn.leaky_relu(hidden), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    score = tf.matmul(tf.tanh(tf.reshape(hidden, [2, 8])), weights)
    (slope,) = tf.gradients(score, images)
    return tf.reduce_mean((tf.norm(tf.reshape(slope, [2, -1]), axis=1) - 1) ** 2)


def meta_learning(tf, x, targets, first, second):
    """MAML: the loss after two steps of gradient descent."""

    def loss(a, b):
        logits = tf.matmul(tf.nn.elu(tf.matmul(x, a)), b)
        labels = tf.nn.softmax(targets)
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits))

    weights = [first, second]
    for _ in range(2):
        slopes = tf.gradients(loss(*weights), weights)
        weights = [weights[i] - 0.3 * slopes[i] for i in range(2)]
    return loss(*weights)


def hessians(tf, x, y):
    return tf.hessians(tf.reduce_sum(tf.sin(tf.matmul(x, y))), [x, y])


def custom(tf, x, y):
    @tf.custom_gradient
    def swap(a, b):
        product = a * b
        return (product, b + 1), lambda da, db: (da * product, tf.sin(db) * a)

    return swap(x, y)


def custom_with_variable(tf, x):
    @tf.custom_gradient
    def scaled(a):
        w = tf.get_variable("w", initializer=[2.0, 3.0], use_resource=True)
        return a * w, lambda dy, variables: (dy * variables[0] * 2, [dy * a * 3])

    return tf.gradients(scaled(x) ** 2, [x, *tf.trainable_variables()])


ROWS = [
    by_value(
        "gradient penalty",
        gradient_penalty,
        floats(2, 4, 4, 1),
        floats(3, 3, 1, 2),
        floats(2, low=0.5, high=1),
        floats(8, 1),
    ),
    by_value(
        "meta-learning", meta_learning, floats(4, 3), floats(4, 2), floats(3, 5), floats(5, 2)
    ),
    by_value("hessians", hessians, floats(2, 3), floats(3, 1), gradients=0),
    Row("custom_gradient", custom, floats(3), floats(3), gradients=2),
    by_value("custom_gradient/variable", custom_with_variable, floats(2), gradients=0),
]
