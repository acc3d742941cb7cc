"""Grouped and 3-D convolutions and resizing against NumPy, and what TensorFlow cannot derive."""

import numpy as np
import pytest

import flowstone as tf


def run(build, *arrays, threads=0):
    with tf.Graph().as_default():
        inputs = [tf.placeholder(x.dtype, x.shape) for x in arrays]
        with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads)) as session:
            return session.run(build(*inputs), dict(zip(inputs, arrays, strict=True)))


def with_gradients(function):
    def build(x, kernel, dy):
        y = function(x, kernel)
        return [y, *tf.gradients(y, [x, kernel], dy)]

    return build


def convolve_by_taps(x, kernel, strides, rates, padding, rng):
    """A random dy, and then y, dx and dkernel. Channels come last."""
    sizes, paddings = [], []
    for size, taps, stride, rate in zip(
        x.shape[1:-1], kernel.shape[:-2], strides, rates, strict=True
    ):
        reach = (taps - 1) * rate + 1
        count = -(-size // stride) if padding == "SAME" else (size - reach) // stride + 1
        total = max((count - 1) * stride + reach - size, 0)
        sizes.append(count)
        paddings.append((total // 2, total - total // 2))
    padded = np.pad(x.astype("float64"), [(0, 0), *paddings, (0, 0)])
    groups = x.shape[-1] // kernel.shape[-2]
    dy = rng.normal(size=[len(x), *sizes, kernel.shape[-1]]).astype(x.dtype)
    shares = dy.reshape(-1, groups, kernel.shape[-1] // groups).astype("float64")
    y, dx, dkernel = np.zeros(shares.shape), np.zeros(padded.shape), np.zeros(kernel.shape)
    for tap in np.ndindex(kernel.shape[:-2]):
        steps = zip(tap, rates, sizes, strides, strict=True)
        under = (slice(None), *(slice(t * r, t * r + n * s, s) for t, r, n, s in steps))
        pixels = padded[under].reshape(len(shares), groups, -1)
        weights = kernel[tap].reshape(kernel.shape[-2], groups, -1)
        y += np.einsum("pgi,igo->pgo", pixels, weights)
        dx[under] += np.einsum("pgo,igo->pgi", shares, weights).reshape(padded[under].shape)
        dkernel[tap] = np.einsum("pgi,pgo->igo", pixels, shares).reshape(kernel.shape[-2:])
    inside = (slice(a, a + n) for (a, _), n in zip(paddings, x.shape[1:-1], strict=True))
    return dy, [y.reshape(dy.shape), dx[(slice(None), *inside)], dkernel]


@pytest.mark.parametrize("seed", range(90))
def test_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    kind = ["depthwise", "grouped", "volume"][seed % 3]
    spatial = 3 if kind == "volume" else 2
    taps, strides, rates = (rng.integers(1, top, spatial).tolist() for top in (5, 4, 3))
    padding, dtype = str(rng.choice(["SAME", "VALID"])), rng.choice(["float32", "float64"])
    least = [1 if padding == "SAME" else (t - 1) * r + 1 for t, r in zip(taps, rates, strict=True)]
    sizes = least + rng.integers(0, 14 if spatial == 2 else 3, spatial)
    taken, given = (1 if kind == "depthwise" else rng.integers(1, 4)), rng.integers(1, 4)
    groups = rng.choice([1, 2, 5, 16, 19])
    x = rng.normal(size=[2, *sizes, groups * taken]).astype(dtype)
    kernel = rng.normal(size=[*taps, taken, groups * given]).astype(dtype)
    dy, expected = convolve_by_taps(x, kernel, strides, rates, padding, rng)

    def convolve(x, kernel):
        if kind == "depthwise":
            kernel = tf.reshape(kernel, [*taps, groups, given])
            return tf.nn.depthwise_conv2d_native(x, kernel, strides, padding, dilations=rates)
        function = tf.nn.conv2d if kind == "grouped" else tf.nn.conv3d
        return function(x, kernel, strides, padding, dilations=rates)

    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for got, wanted in zip(run(with_gradients(convolve), x, kernel, dy), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=tolerance)


def test_a_large_depthwise_convolution_is_right_and_independent_of_threads():
    rng = np.random.default_rng(0)
    x = rng.normal(size=[3, 37, 41, 40]).astype("float32")
    kernel = rng.normal(size=[3, 3, 1, 40]).astype("float32")
    dy, expected = convolve_by_taps(x, kernel, [1, 1], [1, 1], "SAME", rng)
    build = with_gradients(lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME"))
    alone, shared = (run(build, x, kernel, dy, threads=n) for n in (1, 3))
    for a, b, wanted in zip(alone, shared, expected, strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_allclose(a, wanted, atol=1e-3)


LAYERS = {
    "lrn": lambda x: tf.nn.lrn(x, 1, 1.5, 0.3, 0.75),
    "bilinear": lambda x: tf.image.resize_bilinear(x, [7, 3]),
    "bicubic": lambda x: tf.image.resize_bicubic(x, [3, 6], half_pixel_centers=True),
    "nearest": lambda x: tf.image.resize_nearest_neighbor(x, [6, 2]),
    "patches": lambda x: tf.extract_image_patches(
        x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 2, 1, 1], "SAME"
    ),
    "argmax": lambda x: tf.nn.max_pool_with_argmax(x, [1, 2, 2, 1], [1] * 4, "SAME")[0],
    "max_pool3d": lambda x: tf.nn.max_pool3d(x[..., None], 2, 1, "SAME"),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, x[:, :2, :3, :2], [1] * 4, "SAME"),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_first_and_second_derivatives_match_differences(layer):
    rng = np.random.default_rng(1)
    # The values lie far enough apart that no step changes a maximum.
    x = (rng.permutation(120).reshape(2, 4, 5, 3) / 60 - 1).astype("float32")
    direction = rng.uniform(-1, 1, x.shape).astype("float32")
    step = np.float32(0.005)

    def build(x):
        loss = tf.reduce_mean(tf.square(LAYERS[layer](x)))
        slope = tf.reduce_sum(tf.gradients(loss, x)[0] * direction)
        return loss, slope, tf.reduce_sum(tf.gradients(slope, x)[0] * direction)

    before, at, after = (np.array(run(build, x + n * step * direction)) for n in (-1, 0, 1))
    np.testing.assert_allclose(at[1:], (after - before)[:2] / (2 * step), rtol=5e-3, atol=3e-5)


@pytest.mark.parametrize("seed", range(10))
def test_bilinear_resizing_interpolates_each_axis(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=[2, *rng.integers(1, 30, 2), 3]).astype("float32")
    size = rng.integers(1, 30, 2).tolist()
    expected = x
    for axis, count in zip((1, 2), size, strict=True):
        old = np.arange(x.shape[axis])
        new = np.arange(count) * len(old) / count
        expected = np.apply_along_axis(lambda v, a=new, b=old: np.interp(a, b, v), axis, expected)
    np.testing.assert_allclose(
        run(lambda x: tf.image.resize_bilinear(x, size), x), expected, atol=2e-5
    )


@pytest.mark.parametrize("method", ["bilinear", "nearest_neighbor", "bicubic"])
@pytest.mark.parametrize("size", [[45, 31], [5, 9]])
def test_resizing_many_channels_equals_resizing_a_few(method, size):
    """With many, an image takes several bands of rows."""
    rng = np.random.default_rng(2)
    x, dy = (rng.normal(size=[3, *s, 300]).astype("float32") for s in ([21, 23], size))

    def build(x, dy):
        y = getattr(tf.image, "resize_" + method)(x, size)
        return y, tf.gradients(y, x, dy)[0]

    for many, few in zip(run(build, x, dy), run(build, x[..., :2], dy[..., :2]), strict=True):
        np.testing.assert_array_equal(many[..., :2], few)


def test_an_argmax_out_of_range_is_quoted():
    def build(x, argmax):
        window = {"ksize": [1] * 4, "strides": [1] * 4, "padding": "SAME"}
        return tf.raw_ops.MaxPoolGradWithArgmax(input=x, grad=x, argmax=argmax, **window)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"argmax 1 is not in \[0, 1\)"):
        run(build, np.ones([2, 1, 1, 1], "float32"), np.ones([2, 1, 1, 1], "int64"))
