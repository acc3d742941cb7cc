import numpy as np

from op_table.row import Raises, Row, floats
from op_table.shorthand import calling_nn


def positive(*shape):
    return floats(*shape, low=0.2)


def fused_image(**options):
    return lambda tf, *inputs: tf.nn.fused_batch_norm(*inputs, **options)[0]


def fused_nchw(**options):
    return lambda tf, *inputs: tf.nn.fused_batch_norm(*inputs, data_format="NCHW", **options)


def inference_with_statistics(tf, x, scale, offset, mean, variance):
    """TensorFlow leaves the two statistics uninitialised."""
    y = fused_image(is_training=False)(tf, x, scale, offset, mean, variance)
    return [y, tf.stop_gradient(mean), tf.stop_gradient(variance)]


def by_transposing(channels_last):
    def function(tf, x, *rest):
        y, *statistics = channels_last(tf, tf.transpose(x, [0, 2, 3, 1]), *rest)
        return [tf.transpose(y, [0, 3, 1, 2]), *statistics]

    return function


def fused_v3(tf, x, scale, offset):
    return tf.raw_ops.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=[], variance=[])[:3]


def moments_from_statistics(shift):
    def function(tf, x):
        statistics = tf.nn.sufficient_statistics(x, [0, 1], shift)
        return tf.nn.normalize_moments(*statistics)

    return function


IMAGE = floats(2, 3, 4, 5)
AFFINE = [floats(5), floats(5)]
GIVEN = [floats(5), positive(5)]
FUSED = calling_nn("fused_batch_norm")

ROWS = [
    Row("l2_normalize/axis", calling_nn("l2_normalize", 1), floats(3, 5), gradients=2),
    Row("l2_normalize/all", calling_nn("l2_normalize"), floats(3, 5)),
    Row("l2_normalize/dim", calling_nn("l2_normalize", dim=[0, 2]), floats(2, 3, 4)),
    Row("l2_normalize/zeros", calling_nn("l2_normalize", 0), np.zeros(3, "float32")),
    Row("moments/images", calling_nn("moments", [0, 1, 2]), IMAGE, gradients=2),
    Row("moments/keep_dims", calling_nn("moments", [-1], keep_dims=True), floats(3, 5)),
    Row("moments/float16", calling_nn("moments", [0]), floats(3, 5, dtype="float16")),
    Row("moments/empty", calling_nn("moments", [0]), floats(0, 2), gradients=0),
    Row(
        "weighted_moments",
        lambda tf, x, w: tf.nn.weighted_moments(x, [0], w),
        floats(4, 3),
        positive(4, 1),
    ),
    Row("normalize_moments/plain", moments_from_statistics(None), floats(2, 3, 4)),
    Row("normalize_moments/shifted", moments_from_statistics(0.5), floats(2, 3, 4)),
    Row(
        "batch_normalization/full", calling_nn("batch_normalization", 1e-3), IMAGE, *GIVEN, *AFFINE
    ),
    Row(
        "batch_normalization/bare",
        calling_nn("batch_normalization", None, None, 1e-3),
        IMAGE,
        *GIVEN,
    ),
    Row(
        "batch_normalization/global",
        calling_nn("batch_norm_with_global_normalization", 1e-3, False),
        IMAGE,
        *GIVEN,
        *AFFINE,
    ),
    Row("fused/training", FUSED, IMAGE, *AFFINE),
    Row("fused/training_twice", fused_image(), IMAGE, *AFFINE, gradients=2),
    Row(
        "fused/inference",
        calling_nn("fused_batch_norm", is_training=False),
        IMAGE,
        *AFFINE,
        *GIVEN,
        reference=inference_with_statistics,
    ),
    Row(
        "fused/inference_twice", fused_image(is_training=False), IMAGE, *AFFINE, *GIVEN, gradients=2
    ),
    Row("fused/float16", FUSED, floats(2, 3, 4, 5, dtype="float16"), *AFFINE),
    Row("fused/tiny_epsilon", calling_nn("fused_batch_norm", epsilon=1e-9), IMAGE, *AFFINE),
    Row("fused/one_pixel", FUSED, floats(1, 1, 1, 5), *AFFINE, gradients=0),
    Row("fused/empty", FUSED, floats(0, 2, 2, 5), *AFFINE),
    Row("fused/v3", fused_v3, IMAGE, *AFFINE, gradients=0),
    # TensorFlow's CPU kernels lack NCHW.
    Row(
        "fused/nchw",
        fused_nchw(),
        floats(2, 5, 3, 4),
        *AFFINE,
        gradients=2,
        reference=by_transposing(FUSED),
    ),
    Row(
        "fused/nchw_inference",
        fused_nchw(is_training=False),
        floats(2, 5, 3, 4),
        *AFFINE,
        *GIVEN,
        reference=by_transposing(inference_with_statistics),
    ),
    Row("fused/mean_in_training", FUSED, IMAGE, *AFFINE, *GIVEN),
    Row("fused/rank3", FUSED, floats(2, 3, 5), *AFFINE),
    Row(
        "fused/wrong_channels",
        FUSED,
        IMAGE,
        floats(4),
        floats(4),
        reference=Raises("ValueError", "build"),
    ),
]
