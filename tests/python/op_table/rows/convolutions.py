"""Depthwise, dilated, 1-D and 3-D windows, blocks, local response normalisation and resizing."""

import numpy as np

from op_table.row import Raises, Row, floats, ints, special
from op_table.rows.windows import transposed_around
from op_table.shorthand import calling, calling_nn, i32

REFUSED = Raises("ValueError", "build")
SEQUENCE = floats(2, 7, 2)
IMAGE = floats(2, 5, 6, 2)
PLANES = floats(2, 2, 5, 6)
VOLUME = floats(1, 3, 4, 3, 2)
FILTER = floats(3, 2, 2, 3)
CUBE = floats(2, 3, 2, 2, 3)
ONES, TWOS = [1, 1, 1, 1], [1, 2, 2, 1]


def image(function, *args, **options):
    return lambda tf, *inputs: getattr(tf.image, function)(*inputs, *args, **options)


def shaped(function):
    """For functions that need static shapes, which some of the table's modes withhold."""

    def row(name, *inputs, **options):
        shapes = [x(np.random.RandomState(0)).shape for x in inputs]

        def build(tf, *tensors):
            for i, tensor in enumerate(tensors):
                tensor.set_shape([None] * len(shapes[i]) if i == 0 else shapes[i])
            return function(tf, *tensors)

        return Row(name, build, *inputs, **options)

    return row


def dilated_with_known_filter(tf, x, kernel):
    kernel.set_shape([3, 2, 2, 3])
    return tf.nn.convolution(x, kernel, "SAME", None, [2, 3])


def volume_by_channels_last(function):
    return lambda tf, x, *rest: tf.transpose(
        function(tf, tf.transpose(x, [0, 2, 3, 4, 1]), *rest), [0, 4, 1, 2, 3]
    )


def by_groups(tf, x, kernel):
    parts = [
        tf.nn.conv2d(x[..., 2 * i : 2 * i + 2], kernel[..., 3 * i : 3 * i + 3], 2, "SAME")
        for i in (0, 1)
    ]
    return tf.concat(parts, 3)


def pooled_with_argmax(**options):
    return lambda tf, x: list(tf.nn.max_pool_with_argmax(x, [1, 3, 2, 1], TWOS, "SAME", **options))


def patches(rates, padding):
    return calling("extract_image_patches", [1, 2, 3, 1], [1, 2, 1, 1], rates, padding)


ROWS = [
    Row(
        "grouped",
        calling_nn("conv2d", 2, "SAME"),
        floats(1, 4, 5, 4),
        floats(3, 2, 2, 6),
        gradients=2,
        reference=by_groups,
    ),
    Row(
        "grouped/uneven",
        calling_nn("conv2d", 1, "SAME"),
        floats(1, 4, 5, 4),
        floats(3, 2, 2, 5),
        reference=REFUSED,
    ),
    Row("depthwise/same", calling_nn("depthwise_conv2d", ONES, "SAME"), IMAGE, floats(3, 3, 2, 1)),
    Row(
        "depthwise/multiplier",
        calling_nn("depthwise_conv2d", TWOS, "VALID", name="n"),
        IMAGE,
        FILTER,
    ),
    Row(
        "depthwise/rate", calling_nn("depthwise_conv2d", ONES, "VALID", rate=[2, 3]), IMAGE, FILTER
    ),
    shaped(calling_nn("depthwise_conv2d", ONES, "SAME", rate=[2, 2]))(
        "depthwise/same_rate", IMAGE, FILTER
    ),
    Row(
        "depthwise/nchw",
        calling_nn("depthwise_conv2d", [1, 1, 2, 2], "SAME", data_format="NCHW"),
        PLANES,
        FILTER,
        reference=transposed_around(calling_nn("depthwise_conv2d", TWOS, "SAME")),
    ),
    Row(
        "depthwise/empty",
        calling_nn("depthwise_conv2d_native", ONES, "SAME"),
        floats(0, 5, 6, 2),
        FILTER,
        gradients=0,
    ),
    Row(
        "depthwise/wrong_channels",
        calling_nn("depthwise_conv2d_native", ONES, "SAME"),
        floats(1, 4, 4, 4),
        FILTER,
    ),
    Row(
        "depthwise/backprop_input",
        lambda tf, f, dy: tf.nn.depthwise_conv2d_backprop_input([1, 4, 4, 2], f, dy, TWOS, "SAME"),
        FILTER,
        floats(1, 2, 2, 6),
        gradients=0,
    ),
    Row(
        "depthwise/backprop_filter",
        lambda tf, x, dy: tf.nn.depthwise_conv2d_backprop_filter(x, [3, 2, 2, 3], dy, TWOS, "SAME"),
        IMAGE,
        floats(2, 3, 3, 6),
        gradients=0,
    ),
    Row(
        "depthwise/same_rate_any_filter",
        calling_nn("depthwise_conv2d", ONES, "SAME", rate=[2, 2]),
        IMAGE,
        FILTER,
    ),
    Row(
        "separable", calling_nn("separable_conv2d", TWOS, "SAME"), IMAGE, FILTER, floats(1, 1, 6, 2)
    ),
    shaped(calling_nn("atrous_conv2d", 2, "SAME"))("atrous/same", IMAGE, FILTER, gradients=2),
    shaped(calling_nn("atrous_conv2d", 2, "VALID", name="n"))("atrous/valid", IMAGE, FILTER),
    shaped(calling_nn("atrous_conv2d", 1, "SAME"))("atrous/rate1", IMAGE, FILTER),
    Row(
        "atrous_transpose/same",
        calling_nn("atrous_conv2d_transpose", [2, 5, 6, 3], 2, "SAME"),
        IMAGE,
        floats(3, 2, 3, 2),
    ),
    Row(
        "atrous_transpose/valid",
        calling_nn("atrous_conv2d_transpose", [2, 9, 8, 1], 2, "VALID"),
        IMAGE,
        floats(3, 2, 1, 2),
    ),
    shaped(calling_nn("convolution", "SAME", [2]))("convolution/1d", SEQUENCE, floats(3, 2, 3)),
    shaped(calling_nn("convolution", "SAME", None, [3]))(
        "convolution/1d_rate", SEQUENCE, floats(2, 2, 3)
    ),
    shaped(calling_nn("convolution", "VALID", None, [2, 1, 1]))(
        "convolution/3d_rate", VOLUME, CUBE
    ),
    shaped(calling_nn("convolution", "SAME", [2, 2], [2, 2]))(
        "convolution/stride_and_rate", IMAGE, FILTER
    ),
    shaped(calling_nn("convolution", "SAME", None, [2, 3], data_format="NCHW"))(
        "convolution/nchw", PLANES, FILTER, reference=transposed_around(dilated_with_known_filter)
    ),
    Row(
        "conv1d_transpose", calling_nn("conv1d_transpose", [2, 13, 3], 2), SEQUENCE, floats(3, 3, 2)
    ),
    Row("conv_transpose", calling_nn("conv_transpose", [2, 5, 6, 1], 1), IMAGE, floats(2, 2, 1, 2)),
    Row("conv3d/same", calling_nn("conv3d", [1, 2, 1, 2, 1], "SAME"), VOLUME, CUBE, gradients=2),
    Row(
        "conv3d/ncdhw",
        calling_nn("conv3d", [1] * 5, "VALID", "NCDHW"),
        floats(1, 2, 3, 4, 3),
        CUBE,
        reference=volume_by_channels_last(calling_nn("conv3d", [1] * 5, "VALID")),
    ),
    Row("conv3d/rank4", calling_nn("conv3d", [1] * 5, "SAME"), IMAGE, CUBE),
    Row(
        "conv3d_transpose",
        calling_nn("conv3d_transpose", [1, 3, 4, 3, 2], 2),
        floats(1, 2, 2, 2, 3),
        CUBE,
    ),
    Row(
        "max_pool1d",
        calling_nn("max_pool1d", 3, 2, "SAME"),
        SEQUENCE,
        reference=lambda tf, x: tf.nn.pool(x, [3], "MAX", "SAME", strides=[2]),
    ),
    Row(
        "avg_pool1d",
        calling_nn("avg_pool1d", 3, 2, "VALID"),
        SEQUENCE,
        reference=lambda tf, x: tf.nn.pool(x, [3], "AVG", "VALID", strides=[2]),
    ),
    Row("max_pool3d", calling_nn("max_pool3d", 2, 2, "SAME"), VOLUME),
    Row("avg_pool3d", calling_nn("avg_pool3d", [2, 3, 2], [1, 2, 1], "SAME"), VOLUME, gradients=2),
    shaped(calling_nn("max_pool_v2", 2, 2, "SAME"))("max_pool_v2/image", IMAGE),
    Row("pool/1d", calling_nn("pool", [3], "MAX", "SAME", strides=[2]), SEQUENCE),
    Row("pool/rate", calling_nn("pool", [2, 2], "AVG", "VALID", [2, 3]), IMAGE),
    Row("pool/3d", calling_nn("pool", [2, 2, 2], "MAX", "VALID"), VOLUME),
    Row("pool/same_rate", calling_nn("pool", [2, 2], "MAX", "SAME", [2, 2]), IMAGE),
    Row("argmax/in_image", pooled_with_argmax(), IMAGE),
    Row("argmax/in_batch", pooled_with_argmax(include_batch_in_index=True), IMAGE),
    Row("argmax/ties", pooled_with_argmax(), np.ones([1, 3, 3, 2], "float32")),
    Row("lrn/default", calling_nn("lrn"), floats(1, 2, 2, 3)),
    Row("lrn/usual", calling_nn("lrn", 2, 2, 0.1, 0.75), floats(2, 1, 2, 9)),
    Row("lrn/alone", calling_nn("lrn", 0, 0.5, 2, 1.3), floats(1, 1, 2, 4)),
    Row("lrn/rank3", calling_nn("lrn"), SEQUENCE),
    Row("space_to_batch", calling("space_to_batch", [[1, 0], [3, 1]], 2), IMAGE, gradients=2),
    Row("space_to_batch/indivisible", calling("space_to_batch", [[0, 0], [0, 0]], 2), IMAGE),
    Row(
        "space_to_batch/legacy",
        lambda tf, x: tf.raw_ops.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2),
        IMAGE,
    ),
    Row(
        "space_to_batch/fed",
        lambda tf, x, p: tf.space_to_batch_nd(x, [3], p),
        ints(2, 7, 2),
        i32([2, 0]),
    ),
    Row(
        "space_to_batch/negative",
        lambda tf, x, p: tf.space_to_batch_nd(x, [3], p),
        SEQUENCE,
        i32([-1, 0]),
    ),
    Row("batch_to_space", calling("batch_to_space", [[1, 0], [0, 3]], 2), floats(8, 2, 3, 1)),
    Row(
        "batch_to_space/legacy",
        lambda tf, x: tf.raw_ops.BatchToSpace(input=x, crops=[[1, 0], [0, 0]], block_size=2),
        floats(4, 2, 1, 2),
    ),
    Row(
        "batch_to_space/all_cropped",
        calling("batch_to_space_nd", [2], [[7, 7]]),
        SEQUENCE,
        gradients=0,
    ),
    Row("batch_to_space/indivisible", calling("batch_to_space_nd", [3], [[0, 0]]), SEQUENCE),
    Row(
        "required_paddings",
        lambda tf, s: list(tf.required_space_to_batch_paddings(s, [2, 3])),
        i32(5, 7),
    ),
    Row("space_to_depth", calling("space_to_depth", 2), floats(2, 4, 2, 3), gradients=2),
    Row("space_to_depth/indivisible", calling("space_to_depth", 2), IMAGE),
    Row(
        "space_to_depth/nchw",
        calling("space_to_depth", 2, None, "NCHW"),
        floats(1, 3, 4, 2),
        reference=transposed_around(calling("space_to_depth", 2)),
    ),
    Row("depth_to_space", calling("depth_to_space", 2), ints(1, 2, 3, 8)),
    Row(
        "depth_to_space/nchw",
        calling("depth_to_space", 2, None, "NCHW"),
        floats(1, 8, 2, 3),
        reference=transposed_around(calling("depth_to_space", 2)),
    ),
    Row("patches/same", patches([1, 2, 2, 1], "SAME"), IMAGE, gradients=0),
    Row("patches/valid", patches(ONES, "VALID"), ints(1, 4, 4, 2)),
    *(
        Row(
            f"resize_{method}/{label}/{size[0]}x{size[1]}",
            image("resize_" + method, size, **options),
            floats(1, 4, 5, 2),
            gradients=int(method != "area"),
        )
        for method in ("bilinear", "nearest_neighbor", "bicubic", "area")
        for label, options in [
            ("plain", {}),
            ("aligned", {"align_corners": True}),
            ("centered", {"half_pixel_centers": True}),
        ]
        for size in ([7, 3], [1, 10])
        if (method, label) != ("area", "centered")
    ),
    Row(
        "resize_bilinear/bytes",
        image("resize_bilinear"),
        ints(1, 3, 3, 3, high=255, dtype="uint8"),
        i32(4, 5),
    ),
    # The result is float32, and so is the precision of the gradient.
    Row(
        "resize_bilinear/float64",
        lambda tf, x: tf.image.resize_bilinear(tf.cast(x, "float64"), [2, 5]),
        floats(1, 3, 3, 1),
    ),
    Row(
        "resize_bilinear/special",
        image("resize_bilinear", [1, 22]),
        special().reshape(1, 1, 11, 1),
        gradients=0,
    ),
    Row("resize_bilinear/zero", image("resize_bilinear"), IMAGE, i32(0, 5)),
    Row("resize_bilinear/empty", image("resize_bilinear", [2, 2]), floats(0, 3, 3, 1)),
    Row(
        "resize_nearest_neighbor/integers",
        image("resize_nearest_neighbor", [4, 4]),
        ints(1, 3, 2, 1),
    ),
    Row("resize_area/no_gradient", image("resize_area", [2, 2]), IMAGE),
    shaped(image("resize_images", [3, 4]))("resize_images/one", floats(4, 5, 1)),
    shaped(image("resize_images", [3, 9], 1, False, True))("resize_images/ratio", IMAGE),
]
