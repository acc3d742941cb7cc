"""Convolutions and pools of random geometry, against sums and maxima written out in NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import flowstone as tf
from op_table.compare import assert_close

SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)
CHANNELS = st.sampled_from([1, 2, 3, 8, 17, 33])
LAYOUTS = st.sampled_from(["NHWC", "NCHW"])
DTYPES = st.sampled_from(["float32", "float64"])


class Axis:
    """One spatial axis, with the padding that `mode` gives it."""

    def __init__(self, draw, mode, dilate):
        self.window, self.stride = draw(st.integers(1, 5)), draw(st.integers(1, 3))
        self.dilation = draw(st.integers(1, 3)) if dilate else 1
        reach = (self.window - 1) * self.dilation + 1
        self.padding = [draw(st.integers(0, 4)) if mode == "EXPLICIT" else 0 for _ in range(2)]
        least = 1 if mode == "SAME" else max(reach - sum(self.padding), 1)
        self.size = least + draw(st.integers(0, 9))
        if mode == "SAME":
            total = max((-(-self.size // self.stride) - 1) * self.stride + reach - self.size, 0)
            self.padding = [total // 2, total - total // 2]
        self.count = (self.size + sum(self.padding) - reach) // self.stride + 1

    def places(self):
        """For each place in the window, the slice of the padded axis that passes under it."""
        for start in range(0, self.window * self.dilation, self.dilation):
            yield slice(start, start + (self.count - 1) * self.stride + 1, self.stride)

    def inside(self):
        return slice(self.padding[0], self.padding[0] + self.size)


def padded(x, height, width, value=0):
    return np.pad(x, [(0, 0), height.padding, width.padding, (0, 0)], constant_values=value)


def run(build, layout, x, dy, *others):
    """The result of `build` and its gradients, with images given and returned as NHWC."""
    there, back = ([0, 3, 1, 2], [0, 2, 3, 1]) if layout == "NCHW" else [[0, 1, 2, 3]] * 2
    with tf.Graph().as_default(), tf.Session() as session:
        feeds = {tf.placeholder(a.dtype, [None] * 4): a for a in [x.transpose(there), *others]}
        y = build(*feeds)
        gradients = tf.gradients(y, list(feeds), dy.transpose(there))
        y, dx, *rest = session.run([y, *gradients], feeds)
    return y.transpose(back), dx.transpose(back), *rest


def assert_all_close(actual, expected):
    for name, ours, exact in zip(["y", "dx", "dfilter"], actual, expected):
        assert_close(ours, exact.astype(ours.dtype), name)


@SEEDED
@given(
    st.data(),
    st.sampled_from(["SAME", "VALID", "EXPLICIT"]),
    LAYOUTS,
    DTYPES,
    CHANNELS,
    CHANNELS,
    st.integers(0, 3),
)
def test_convolution(data, mode, layout, dtype, channels, filters, batch):
    height, width = (Axis(data.draw, mode, dilate=True) for _ in range(2))
    normal = np.random.default_rng(0).standard_normal
    x = normal((batch, height.size, width.size, channels), dtype)
    kernel = normal((height.window, width.window, channels, filters), dtype)
    dy = normal((batch, height.count, width.count, filters), dtype)

    wide = padded(x, height, width).astype(np.float64)
    y, dwide, dkernel = np.zeros(dy.shape), np.zeros(wide.shape), np.zeros(kernel.shape)
    for i, rows in enumerate(height.places()):
        for j, columns in enumerate(width.places()):
            y += wide[:, rows, columns] @ kernel[i, j]
            dwide[:, rows, columns] += dy.astype(np.float64) @ kernel[i, j].T
            dkernel[i, j] = np.einsum("nhwi,nhwo->io", wide[:, rows, columns], dy)

    pairs = [[0, 0], height.padding, width.padding]
    pairs.insert(layout.index("C"), [0, 0])

    def build(image, weights):
        return tf.nn.conv2d(
            image,
            weights,
            [height.stride, width.stride],
            pairs if mode == "EXPLICIT" else mode,
            data_format=layout,
            dilations=[height.dilation, width.dilation],
        )

    dx = dwide[:, height.inside(), width.inside()]
    assert_all_close(run(build, layout, x, dy, kernel), [y, dx, dkernel])


@SEEDED
@given(
    st.data(),
    st.sampled_from(["max_pool", "avg_pool"]),
    st.sampled_from(["SAME", "VALID"]),
    LAYOUTS,
    DTYPES,
    CHANNELS,
    st.integers(0, 3),
)
def test_pooling(data, function, mode, layout, dtype, channels, batch):
    height, width = (Axis(data.draw, mode, dilate=False) for _ in range(2))
    generator = np.random.default_rng(0)
    # Few distinct values, so that maxima tie.
    x = generator.integers(-4, 4, (batch, height.size, width.size, channels)).astype(dtype)
    dy = generator.standard_normal((batch, height.count, width.count, channels), dtype)

    wide = padded(x, height, width, np.nan).astype(np.float64)
    places = [np.s_[:, rows, columns] for rows in height.places() for columns in width.places()]
    windows = np.stack([wide[place] for place in places])
    if function == "max_pool":
        first = np.nan_to_num(windows, nan=-9).argmax(0)
        shares = np.stack([first == i for i in range(len(places))])
    else:
        shares = np.isfinite(windows) / np.isfinite(windows).sum(0)
    dwide = np.zeros(wide.shape)
    for place, share in zip(places, shares):
        dwide[place] += share * dy

    def build(image):
        sizes, strides = [height.window, width.window], [height.stride, width.stride]
        return getattr(tf.nn, function)(image, sizes, strides, mode, layout)

    expected = [np.nansum(windows * shares, 0), dwide[:, height.inside(), width.inside()]]
    assert_all_close(run(build, layout, x, dy), expected)
