"""Optimizers over several steps, learning rates and moving averages."""

import numpy as np

from op_table.row import Row, floats

OPTIMIZERS = {
    "gradient descent": lambda train: train.GradientDescentOptimizer(0.1),
    "momentum": lambda train: train.MomentumOptimizer(0.1, 0.8),
    "nesterov": lambda train: train.MomentumOptimizer(0.1, 0.8, True, "Named", use_nesterov=True),
    "adam": lambda train: train.AdamOptimizer(0.1, 0.8, 0.9, 0.01),
    "rmsprop": lambda train: train.RMSPropOptimizer(0.1, 0.7, 0.5, 0.01),
    "centered rmsprop": lambda train: train.RMSPropOptimizer(0.1, 0.7, 0.5, 0.01, centered=True),
    "adagrad": lambda train: train.AdagradOptimizer(0.1, 0.3),
    "adadelta": lambda train: train.AdadeltaOptimizer(0.9, 0.7, 0.01),
    "ftrl": lambda train: train.FtrlOptimizer(0.5, -0.5, 0.2, 0.8, 0.3),
    "ftrl, power": lambda train: train.FtrlOptimizer(0.5, -0.7, 0.2, accum_name="sum"),
    "ftrl, shrinkage": lambda train: train.FtrlOptimizer(
        0.5, -0.5, 0.2, 0.4, 0.3, l2_shrinkage_regularization_strength=0.25
    ),
    "proximal": lambda train: train.ProximalGradientDescentOptimizer(0.3, 0.8, 0.2),
    "proximal adagrad": lambda train: train.ProximalAdagradOptimizer(0.3, 0.2, 0.8, 0.2),
    "adagrad da": lambda train: train.AdagradDAOptimizer(
        0.3, train.get_global_step(), 0.2, 0.4, 0.2
    ),
}
START = np.linspace(-1, 1, 12).reshape(4, 3)


def row(name, function, *inputs):
    return Row(name, function, *inputs, gradients=0)


def state_after(tf, op):
    with tf.control_dependencies([op]):
        return [variable.read_value() for variable in tf.global_variables()]


def trajectory(make, rows=None, dtype="float32", **options):
    """One step for each input, which is its gradient."""

    def build(tf, *gradients):
        weights = tf.Variable(START.astype(dtype), name="weights", **options)
        step = tf.train.get_or_create_global_step()
        optimizer, done = make(tf.train), tf.no_op()
        for gradient in gradients:
            if rows is not None:
                gradient = tf.IndexedSlices(gradient, tf.constant(rows, tf.int32, [len(rows)]))
            with tf.control_dependencies([done]):
                done = optimizer.apply_gradients([(gradient, weights)], step)
        return state_after(tf, done)

    return build


def in_scopes(tf, gradient):
    with tf.variable_scope("model", regularizer=tf.reduce_sum):
        clipped = tf.get_variable("w", initializer=[1.0, -2.0], constraint=tf.abs)
        unused = tf.Variable(0.0)
        with tf.name_scope("train"):
            pairs = [(None, unused), (gradient, clipped)]
            first = tf.train.AdamOptimizer(tf.Variable(2.0)).apply_gradients(pairs, name="go")
            with tf.control_dependencies([first]):
                return state_after(tf, tf.train.AdamOptimizer().apply_gradients(pairs))


def raw_step(op, variables, **attrs):
    """Forms of the update ops that no optimizer builds."""

    def build(tf, *inputs):
        state = [tf.Variable(np.abs(START).astype("float32") + i) for i in range(variables)]
        names = ARGUMENTS[op].split()
        step = getattr(tf.raw_ops, op)(**dict(zip(names, [*state, *inputs])), **attrs)
        return state_after(tf, step)

    return build


ARGUMENTS = {
    "ApplyAdam": "var m v beta1_power beta2_power lr beta1 beta2 epsilon grad",
    "ApplyAdagrad": "var accum lr grad",
    "SparseApplyAdagrad": "var accum lr grad indices",
}


def schedule(function, *arguments, rate=0.1, **options):
    def build(tf):
        tf.set_random_seed(3)
        steps = [tf.Variable(step, dtype=tf.int64) for step in (0, 7, 10, 34)]
        return [getattr(tf.train, function)(rate, step, *arguments, **options) for step in steps]

    return row(f"{function}/{type(rate).__name__} {list(arguments)} {options}", build)


def piecewise(boundaries, values):
    return lambda tf, x: tf.train.piecewise_constant(x, boundaries, values)


def averages(**options):
    def build(tf, x):
        variable = tf.Variable(np.array([1.0, 2.0]), name="variable")
        tensor = tf.reshape(x, [3], name="tensor")
        done = variable.assign([5.0, -1.0])
        keeper = tf.train.ExponentialMovingAverage(0.75, **options)
        for _ in range(2):
            with tf.control_dependencies([done]):
                done = keeper.apply([variable, tensor])
        return state_after(tf, done)

    return build


def fraction():
    return floats(low=0.1, high=0.9)


ROWS = [
    *(
        made
        for name, make in OPTIMIZERS.items()
        for made in [
            row(f"{name}/dense", trajectory(make), *[floats(4, 3)] * 4),
            row(f"{name}/sparse", trajectory(make, [3, 0, 3]), *[floats(3, 3)] * 3),
            row(
                f"{name}/float64", trajectory(make, dtype="float64"), floats(4, 3, dtype="float64")
            ),
        ]
    ),
    *(
        row(
            f"{name}/unknown shape",
            trajectory(OPTIMIZERS[name], validate_shape=False),
            floats(4, 3),
        )
        for name in ("adam", "rmsprop", "adagrad")
    ),
    row(
        "momentum/half",
        trajectory(OPTIMIZERS["momentum"], dtype="float16"),
        floats(4, 3, dtype="float16"),
    ),
    row("momentum/no rows", trajectory(OPTIMIZERS["momentum"], []), floats(0, 3)),
    row("momentum/row out of range", trajectory(OPTIMIZERS["momentum"], [4]), floats(1, 3)),
    row("momentum/narrow rows", trajectory(OPTIMIZERS["momentum"], [1]), floats(1, 2)),
    row("adam/mismatch", trajectory(OPTIMIZERS["adam"]), floats(3)),
    row("adam/scopes", in_scopes, floats(2)),
    row(
        "raw/nesterov adam",
        raw_step("ApplyAdam", 3, use_nesterov=True),
        *[fraction()] * 6,
        floats(4, 3),
    ),
    row(
        "raw/fixed slots", raw_step("ApplyAdagrad", 2, update_slots=False), fraction(), floats(4, 3)
    ),
    row("raw/vector rate", raw_step("ApplyAdagrad", 2), floats(3), floats(4, 3)),
    row(
        "raw/repeated rows",
        raw_step("SparseApplyAdagrad", 2),
        fraction(),
        floats(5, 3),
        np.int64([1, 2, 1, 1, 2]),
    ),
    schedule("exponential_decay", 10, 0.5),
    schedule("exponential_decay", 10, 0.5, staircase=True, name="rate"),
    schedule("exponential_decay", 10, 0.5, rate=np.array(0.1)),
    schedule("natural_exp_decay", 10, 0.5),
    schedule("natural_exp_decay", 10, 0.5, staircase=True),
    schedule("inverse_time_decay", 10, 0.5),
    schedule("inverse_time_decay", 10, 0.5, staircase=True),
    schedule("polynomial_decay", 10),
    schedule("polynomial_decay", 10, 0.01, 2.0, cycle=True),
    schedule("cosine_decay", 10, 0.25),
    schedule("cosine_decay_restarts", 8, 2.0, 0.75, 0.25),
    schedule("cosine_decay_restarts", 8, 1.0),
    schedule("linear_cosine_decay", 20, 0.75, 0.25),
    schedule("noisy_linear_cosine_decay", 20, 0.3, 0.4, 0.75, 0.25),
    *(
        row(f"piecewise_constant/{x}", piecewise([1, 5, 9], [1.0, 0.5, 0.2, 0.1]), np.int64(x))
        for x in (1, 2, 9, 10)
    ),
    row("piecewise_constant/floats", piecewise([0.5], [1, 2]), np.float32(0.75)),
    row("piecewise_constant/mixed", piecewise([0.5], [1, 2]), np.int32(1)),
    row("piecewise_constant/lengths", piecewise([1], [1]), np.int32(1)),
    row("moving average/plain", averages(), floats(3)),
    row("moving average/warming up", averages(num_updates=3, name="Shadow"), floats(3)),
    row("moving average/debiased", averages(zero_debias=True), floats(3)),
]
