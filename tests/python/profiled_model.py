"""A graph with every op that tf.profiler counts. Run under TensorFlow 1.14, prints its counts."""

import collections


def build(tf):
    def fed(*shape):
        return tf.placeholder(tf.float32, shape)

    x, images = fed(3, 5, 7), fed(2, 10, 9, 3)
    for name in ("reciprocal", "square", "rsqrt", "log", "negative", "exp"):
        getattr(tf, name)(x)
    for name in ("add", "subtract", "multiply", "realdiv", "maximum", "minimum", "pow", "equal"):
        getattr(tf, name)(fed(7), x)
    for name in ("greater", "greater_equal", "less", "less_equal", "not_equal"):
        getattr(tf, name)(fed(7), x)
    for reduce in (tf.reduce_mean, tf.reduce_sum, tf.argmax, tf.argmin):
        reduce(x, 1)
    tf.nn.l2_loss(tf.nn.softmax(tf.squared_difference(x, tf.add_n([x, x, x]))))
    tf.raw_ops.RsqrtGrad(y=x, dy=x)
    tf.matmul(x, fed(3, 7, 2))
    tf.matmul(fed(4, 5), fed(4, 6), transpose_a=True)
    tf.matmul(fed(None, 5), fed(5, 6))
    tf.nn.conv3d(fed(2, 4, 4, 4, 3), fed(2, 2, 2, 3, 5), [1] * 5, "SAME")
    kernel = tf.get_variable("layer/kernel", [3, 2, 3, 5])
    total = tf.get_variable("total", [4], trainable=False)
    tf.assign_sub(total, tf.assign_add(total, fed(4)))
    tf.nn.depthwise_conv2d(images, kernel, [1, 2, 2, 1], "SAME")
    window, strides = [1, 3, 2, 1], [1, 2, 3, 1]
    for y in (
        tf.nn.bias_add(images, tf.get_variable("layer/bias", [3], use_resource=True)),
        tf.nn.conv2d(images, kernel, strides, "VALID"),
        tf.nn.max_pool(images, window, strides, "VALID"),
        tf.nn.avg_pool(images, window, strides, "VALID"),
    ):
        tf.gradients(y, [images, *tf.trainable_variables()], fed(*y.shape.as_list()))


def flops_by_op(tf):
    builder = tf.profiler.ProfileOptionBuilder
    options = builder(builder.float_operation()).with_empty_output().build()
    node = tf.profiler.profile(cmd="op", options=options)
    counts = collections.OrderedDict(total=node.total_float_ops)
    while node.children:
        (node,) = node.children
        counts[node.name] = node.float_ops
    return dict(counts)


if __name__ == "__main__":
    import tensorflow

    build(tensorflow)
    print(flops_by_op(tensorflow))
