"""Rarer functions that are composed of other ops, and the optimizers and tables of contrib."""

import sys

import numpy as np

from op_table.row import floats
from op_table.rows.training import state_after, trajectory
from op_table.shorthand import by_value


def contrib(tf):
    return sys.modules[tf.__name__.partition(".")[0]].contrib


def image(name, *rest, **options):
    def build(tf, *images):
        images = [tf.ensure_shape(x, [None] * 4) for x in images]
        return getattr(tf.image, name)(*images, *rest, **options)

    return build


def laplace(tf, loc, scale, x):
    d = tf.distributions.Laplace(loc, scale)
    at_x = [d.prob, d.log_prob, d.cdf, d.log_cdf, d.survival_function, d.log_survival_function]
    return [[f(x) for f in at_x], d.mean(), d.variance(), d.entropy(), d.sample(3, seed=1)]


def switch(tf, index, x):
    branches = [lambda: x + 1, lambda: x * 2]
    return [
        tf.switch_case(index, branches),
        tf.switch_case(index, dict(enumerate(branches)), lambda: -x),
    ]


def contrib_steps(make, rows=None, **options):
    return lambda tf, *x: trajectory(lambda _: make(contrib(tf).opt), rows, **options)(tf, *x)


def partly_decayed(tf, gradient):
    a, b = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0])
    optimizer = contrib(tf).opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)
    step = optimizer(0.25, learning_rate=0.1).apply_gradients(
        [(gradient, a), (gradient, b)], decay_var_list=[b]
    )
    return state_after(tf, step)


def lookups(tf):
    table = contrib(tf).lookup.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=3)
    words = contrib(tf).lookup.index_to_string_table_from_tensor(mapping=["a", "b"])
    with tf.control_dependencies([tf.tables_initializer()]):
        return [table.lookup(tf.constant(["b", "z"])), words.lookup(tf.constant([1, 5], tf.int64))]


OPTIMIZERS = {
    "lazy adam": lambda opt: opt.LazyAdamOptimizer(0.1, 0.8, 0.9, 0.01),
    "nadam": lambda opt: opt.NadamOptimizer(0.1, 0.8, 0.9, 0.01),
    "adamw": lambda opt: opt.AdamWOptimizer(0.2, 0.1, 0.8, 0.9, 0.01),
    "momentumw": lambda opt: opt.MomentumWOptimizer(0.2, 0.1, 0.8),
}
IMAGES = floats(2, 4, 5, 3, low=0, high=1)
NOISE = np.random.RandomState(0).rand(2, 1, 13, 10, 2).astype("float32")

ROWS = [
    by_value("swish", lambda tf, x: tf.nn.swish(x), floats(2, 3)),
    *(
        by_value(name, image(name), IMAGES)
        for name in [
            "rgb_to_yuv",
            "yuv_to_rgb",
            "rgb_to_yiq",
            "yiq_to_rgb",
            "image_gradients",
            "sobel_edges",
        ]
    ),
    by_value(
        "ssim_multiscale",
        image("ssim_multiscale", 1.0, (0.2, 0.5, 0.3), filter_size=3),
        NOISE[0],
        0.8 * NOISE[0] + 0.2 * NOISE[1],
    ),
    by_value("laplace", laplace, floats(3), floats(2, 1, low=0.5), floats(2, 3)),
    *(by_value(f"switch_case/{i}", switch, np.int32(i), floats(2)) for i in (-1, 0, 1, 2)),
    *(
        by_value(f"{name}/{kind}", contrib_steps(make, rows), *[shape] * 2, gradients=0)
        for name, make in OPTIMIZERS.items()
        for kind, rows, shape in [("dense", None, floats(4, 3)), ("rows", [3, 1, 3], floats(3, 3))]
    ),
    by_value("decay_var_list", partly_decayed, floats(2), gradients=0),
    by_value("contrib.lookup", lookups, gradients=0),
]
