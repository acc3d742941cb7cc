"""Fed arrays are borrowed, so a kernel must touch nothing around them, even to fill a vector.

AddressSanitizer does not see every masked load. An unreadable page does.
"""

import ctypes
import mmap

import numpy as np
import pytest

import flowstone as tf
from flowstone import _engine

SIZES = [1, 2, 3, 5, 7, 10, 15, 17, 18, 31, 33, 50, 65]


def fenced(array, at_end):
    """A copy that ends just before, or starts just after, a page that cannot be read."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in [0, page + room]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def product(pick):
    rows, depth, columns = pick([*SIZES, 130]), pick(SIZES), pick(SIZES)
    a, b = pick([1, -1]), pick([1, -1])
    shapes = [[rows, depth][::a], [depth, columns][::b], [columns], [rows, columns]]
    return shapes, lambda x, w, bias, z: tf.matmul(x, w, a < 0, b < 0) + bias + z


def convolution(pick):
    window, ins, side = pick([1, 2, 3, 3, 5]), pick(SIZES), pick([5, 8, 13])
    stride, padding = pick([1, 1, 2]), pick(["SAME", "VALID"])
    op, outs = pick([(tf.nn.conv2d, pick(SIZES))] * 3 + [(tf.nn.depthwise_conv2d, pick([1, 2]))])
    shapes = [[pick([1, 4]), side, side, ins], [window, window, ins, outs]]
    return shapes, lambda x, w: op(x, w, [1, stride, stride, 1], padding)


def pooling(pick):
    op, window, stride = pick([tf.nn.max_pool, tf.nn.avg_pool]), pick([2, 3]), pick([1, 2])
    padding = pick(["SAME", "VALID"])
    return [[2, 6, 6, pick(SIZES)]], lambda x: op(x, window, stride, padding)


def rows(pick):
    height, width, axis = pick(SIZES), pick(SIZES), pick([0, 1])
    op = pick([tf.reduce_sum, tf.reduce_max, tf.cumsum, tf.nn.softmax, tf.nn.log_softmax])
    return [[height, width]], lambda x: op(x, axis)


def maps(pick):
    height, width = pick(SIZES), pick([*SIZES, 4, 16, 128])
    other = pick([[height, width], [height, 1], [width], [1]])
    return [[height, width], other], pick([tf.add, lambda x, y: tf.transpose(x) * y[..., :1][0]])


@pytest.fixture(params=_engine.simd_targets())
def simd_target(request):
    _engine.use_simd_target(request.param)
    yield
    _engine.use_simd_target(None)


@pytest.mark.parametrize("case", [product, convolution, pooling, rows, maps])
def test_kernels_stay_within_what_is_fed(case, simd_target):
    generator = np.random.default_rng(0)

    def pick(choices):
        return choices[generator.integers(len(choices))]

    for _ in range(40):
        shapes, build = case(pick)
        dtype = pick([np.float32, np.float32, np.float64, np.float16])
        with tf.Graph().as_default(), tf.Session() as session:
            inputs = [tf.placeholder(dtype, shape) for shape in shapes]
            y = build(*inputs)
            dy = tf.placeholder(dtype, y.shape)
            fetches = [y, *tf.gradients(y, inputs, dy)]
            feeds = {x: generator.random(x.shape.as_list()).astype(dtype) for x in [*inputs, dy]}
            expected = session.run(fetches, feeds)
            for at_end in [True, False]:
                actual = session.run(fetches, {x: fenced(a, at_end) for x, a in feeds.items()})
                assert [a.tobytes() for a in actual] == [a.tobytes() for a in expected]
