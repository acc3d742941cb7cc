"""Convolutions and pools."""

import numpy as np

from op_table.row import Raises, Row, floats, ints, special
from op_table.shorthand import calling_nn

REFUSED = Raises("ValueError", "build")
IMAGE = floats(2, 7, 6, 3)
FILTER = floats(3, 2, 3, 5)


def conv(*args, **options):
    return calling_nn("conv2d", *args, **options)


def transposed_around(function):
    """NCHW by way of NHWC, since TensorFlow's CPU kernels have only that."""
    return lambda tf, x, *rest: tf.transpose(
        function(tf, tf.transpose(x, [0, 2, 3, 1]), *rest), [0, 3, 1, 2]
    )


def with_holes(tf, x, kernel):
    """Dilation by 2 as a larger filter, since TensorFlow's CPU kernels cannot differentiate it."""
    spread = np.float32([[1, 0], [0, 0], [0, 1]])
    wide = tf.einsum("ah,bw,hwio->abio", tf.constant(spread), tf.constant(spread), kernel)
    return tf.nn.conv2d(x, wide, 1, "SAME")


def max_pool_v2(tf, x, ksize, strides):
    return tf.raw_ops.MaxPoolV2(input=x, ksize=ksize, strides=strides, padding="SAME")


ROWS = [
    Row("conv2d/same", conv([1, 1, 1, 1], "SAME"), IMAGE, FILTER, gradients=2),
    Row("conv2d/valid", conv(1, "VALID", name="n"), IMAGE, FILTER),
    Row("conv2d/strided_same", conv([1, 2, 3, 1], "SAME"), IMAGE, FILTER, gradients=2),
    Row("conv2d/strided_valid", conv([3, 2], "VALID"), IMAGE, FILTER),
    Row("conv2d/stride_beyond_filter", conv(4, "SAME"), IMAGE, floats(1, 2, 3, 2)),
    Row("conv2d/pointwise", conv(1, "SAME"), IMAGE, floats(1, 1, 3, 4)),
    Row("conv2d/whole_image", conv(1, "VALID"), IMAGE, floats(7, 6, 3, 2)),
    Row("conv2d/filter_beyond_image", conv(1, "SAME"), floats(1, 2, 2, 1), floats(5, 5, 1, 2)),
    Row("conv2d/explicit", conv(2, [[0, 0], [1, 3], [2, 0], [0, 0]]), IMAGE, FILTER),
    Row("conv2d/dilated", conv(1, "VALID", dilations=[2, 3]), IMAGE, FILTER, gradients=0),
    Row(
        "conv2d/dilated_gradients",
        conv(1, "SAME", dilations=2),
        IMAGE,
        floats(2, 2, 3, 2),
        reference=with_holes,
    ),
    Row(
        "conv2d/nchw",
        conv([1, 1, 2, 1], "SAME", data_format="NCHW"),
        floats(2, 3, 7, 6),
        FILTER,
        gradients=2,
        reference=transposed_around(conv([2, 1], "SAME")),
    ),
    Row(
        "conv2d/float64",
        conv(2, "SAME"),
        floats(1, 4, 5, 2, dtype="float64"),
        floats(3, 3, 2, 2, dtype="float64"),
    ),
    Row(
        "conv2d/float16",
        conv(1, "SAME"),
        floats(1, 3, 3, 2, dtype="float16"),
        floats(2, 2, 2, 2, dtype="float16"),
    ),
    Row("conv2d/no_images", conv(1, "SAME"), floats(0, 4, 4, 3), FILTER, gradients=0),
    Row(
        "conv2d/special",
        conv(1, "VALID"),
        special().reshape(1, 1, 11, 1),
        floats(1, 2, 1, 2),
        gradients=0,
    ),
    Row(
        "conv2d/filters",
        lambda tf, x: tf.nn.conv2d(
            x, filters=np.ones((2, 2, 3, 1), "float32"), strides=2, padding="SAME"
        ),
        IMAGE,
    ),
    Row("conv2d/wrong_channels", conv(1, "SAME"), IMAGE, floats(3, 3, 2, 4)),
    Row("conv2d/too_small", conv(1, "VALID"), floats(1, 1, 4, 3), FILTER),
    Row("conv2d/rank3", conv(1, "SAME"), floats(4, 4, 3), FILTER),
    Row("conv2d/integers", conv(1, "SAME"), ints(1, 2, 2, 1), ints(1, 1, 1, 1)),
    Row("conv2d/lowercase_padding", conv(1, "same"), IMAGE, FILTER),
    Row("conv2d/three_strides", conv([1, 1, 1], "SAME"), IMAGE, FILTER),
    Row("conv2d/zero_stride", conv(0, "SAME"), IMAGE, FILTER),
    Row("conv2d/negative_padding", conv(1, [[0, 0], [-1, 0], [0, 0], [0, 0]]), IMAGE, FILTER),
    Row("conv2d/batch_stride", conv([2, 1, 1, 1], "SAME"), IMAGE, FILTER, reference=REFUSED),
    Row("conv1d/same", calling_nn("conv1d", 2, "SAME"), floats(2, 7, 3), floats(3, 3, 4)),
    Row(
        "conv1d/valid", calling_nn("conv1d", 1, "VALID", name="n"), floats(2, 7, 3), floats(2, 3, 4)
    ),
    Row(
        "conv2d_transpose/same",
        calling_nn("conv2d_transpose", [2, 7, 6, 3], 2),
        floats(2, 4, 3, 5),
        FILTER,
        gradients=2,
    ),
    Row(
        "conv2d_transpose/valid",
        calling_nn("conv2d_transpose", [2, 8, 7, 3], [1, 2, 2, 1], "VALID"),
        floats(2, 3, 3, 5),
        FILTER,
    ),
    Row(
        "conv2d_transpose/fed_shape",
        calling_nn("conv2d_transpose", 2),
        floats(1, 2, 2, 5),
        FILTER,
        np.int32([1, 4, 4, 3]),
    ),
    Row(
        "conv2d_transpose/wrong_size",
        calling_nn("conv2d_transpose", [2, 9, 6, 3], 2),
        floats(2, 4, 3, 5),
        FILTER,
    ),
    Row(
        "conv2d_transpose/wrong_batch",
        calling_nn("conv2d_transpose", [3, 7, 6, 3], 2),
        floats(2, 4, 3, 5),
        FILTER,
    ),
    Row(
        "conv2d_backprop_filter",
        lambda tf, x, dy: tf.nn.conv2d_backprop_filter(x, [3, 2, 3, 5], dy, [1, 2, 2, 1], "SAME"),
        IMAGE,
        floats(2, 4, 3, 5),
    ),
    Row(
        "max_pool/ties",
        calling_nn("max_pool", 2, 1, "SAME"),
        np.ones((1, 3, 3, 1), "float32"),
        gradients=2,
    ),
    Row("max_pool/int32", calling_nn("max_pool", 2, 2, "SAME"), ints(1, 3, 5, 2, low=-9)),
    Row(
        "max_pool/channels",
        calling_nn("max_pool", [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
        floats(2, 2, 3, 6),
        gradients=0,
    ),
    Row("max_pool/2d", calling_nn("max_pool2d", 2, 2, "VALID"), IMAGE),
    Row(
        "max_pool/v2",
        max_pool_v2,
        IMAGE,
        np.int32([1, 3, 2, 1]),
        np.int32([1, 2, 1, 1]),
        gradients=2,
        reference=max_pool_v2,  # TensorFlow does not know the result's rank
    ),
    Row(
        "max_pool/v2_constants", lambda tf, x: max_pool_v2(tf, x, [1, 2, 2, 1], [1, 2, 2, 1]), IMAGE
    ),
]
for name in ["max_pool", "avg_pool"]:
    ROWS += [
        Row(
            f"{name}/halving",
            calling_nn(name, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"),
            IMAGE,
            gradients=2,
        ),
        Row(f"{name}/overlapping", calling_nn(name, 3, [2, 1], "SAME"), IMAGE, gradients=2),
        Row(f"{name}/valid", calling_nn(name, [3, 2], 2, "VALID", name="n"), IMAGE, gradients=2),
        Row(f"{name}/gaps", calling_nn(name, 1, 3, "VALID"), IMAGE),
        Row(
            f"{name}/window_beyond_image",
            calling_nn(name, 9, 1, "SAME"),
            floats(1, 3, 2, 2),
            gradients=2,
        ),
        Row(f"{name}/float16", calling_nn(name, 2, 2, "SAME"), floats(1, 3, 4, 2, dtype="float16")),
        Row(f"{name}/no_images", calling_nn(name, 2, 2, "SAME"), floats(0, 4, 4, 2), gradients=0),
        Row(
            f"{name}/nchw",
            calling_nn(name, [3, 2], 2, "SAME", "NCHW"),
            floats(2, 3, 5, 4),
            gradients=2,
            reference=transposed_around(calling_nn(name, [3, 2], 2, "SAME")),
        ),
        Row(f"{name}/too_small", calling_nn(name, 9, 1, "VALID"), IMAGE),
        Row(f"{name}/rank3", calling_nn(name, 2, 2, "SAME"), floats(4, 4, 2)),
        Row(f"{name}/empty_window", calling_nn(name, 0, 1, "SAME"), IMAGE, reference=REFUSED),
        Row(f"{name}/batch", calling_nn(name, [2, 1, 1, 1], 1, "SAME"), IMAGE, reference=REFUSED),
    ]
