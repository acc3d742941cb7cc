import numpy as np

from op_table.row import Row, floats, ints
from op_table.shorthand import f32, i32


def positives(*shape):
    return floats(*shape, low=0.4, high=3)


def fractions(*shape):
    return floats(*shape, low=0.05, high=0.95)


def row(kind, parameters, label, use, *values, same_nodes=True, **options):
    """`use(distribution, *values)`, where the distribution is made from fed `parameters`."""

    def function(tf, *inputs):
        given = dict(zip(parameters, inputs))
        return use(getattr(tf.distributions, kind)(**given, **options), *inputs[len(parameters) :])

    name = "/".join([kind, *parameters, label])
    reference = None if same_nodes else function
    return Row(name, function, *parameters.values(), *values, reference=reference)


def statistics(names):
    return lambda d, *values: [getattr(d, name)(*values) for name in names.split()]


def divergences(*names):
    def use(d, *values):
        other = d.copy(**dict(zip(names, values)))
        return [d.kl_divergence(other), d.cross_entropy(other)]

    return use


NORMAL = {"loc": floats(2, 1), "scale": positives(3)}
LOGITS = {"logits": floats(2, 3)}
PROBS = {"probs": f32(0.2, 0.3, 0.5)}
UNIFORM = {"low": floats(2, 1, high=-0.5), "high": positives(3)}
GAMMA = {"concentration": f32(0.5, 1.5, 4), "rate": positives(3)}
RATE = {"rate": positives(3)}
BETA = {"concentration1": f32(0.5, 1.5, 4), "concentration0": f32(2, 3, 1.5)}
TAILS = "cdf log_cdf survival_function log_survival_function"
SHAPES = "batch_shape_tensor event_shape_tensor is_scalar_batch is_scalar_event"
LOOSE = {"same_nodes": False}
VALIDATED = {"same_nodes": False, "validate_args": True}

ROWS = [
    *(
        row(
            kind,
            parameters,
            "sample",
            lambda d: [d.sample(seed=3), d.sample(2, 4), d.sample([2, 1], seed=5)],
        )
        for kind, parameters in [
            ("Normal", NORMAL),
            ("Bernoulli", LOGITS),
            ("Bernoulli", PROBS),
            ("Categorical", LOGITS),
            ("Categorical", PROBS),
            ("Uniform", UNIFORM),
            ("Gamma", GAMMA),
            ("Exponential", RATE),
            ("Beta", BETA),
        ]
    ),
    row("Normal", NORMAL, "fed_count", lambda d, n: d.sample(n, seed=1), np.int32(2)),
    row("Normal", NORMAL, "fed_shape", lambda d, n: d.sample(n, seed=1), i32(2, 0), **LOOSE),
    row("Normal", NORMAL, "shapes", statistics(SHAPES), **LOOSE),
    row("Normal", NORMAL, "moments", statistics("mean mode stddev variance entropy")),
    row("Normal", NORMAL, "density", statistics("prob log_prob"), floats(3)),
    row("Normal", NORMAL, "tails", statistics(TAILS), floats(3), **LOOSE),
    row("Normal", NORMAL, "quantile", statistics("quantile"), f32(1e-4, 0.5, 0.9), **LOOSE),
    row("Normal", NORMAL, "divergence", divergences("loc", "scale"), floats(3), positives()),
    row("Normal", NORMAL, "no_covariance", statistics("covariance")),
    row("Normal", {"loc": ints(2), "scale": ints(2)}, "integers", statistics("mean")),
    row(
        "Normal", {"loc": floats(2), "scale": f32(1, 0)}, "invalid", statistics("mean"), **VALIDATED
    ),
    row("Bernoulli", LOGITS, "moments", statistics("mean mode stddev variance entropy")),
    row("Bernoulli", LOGITS, "mass", statistics("prob log_prob"), ints(2, 3, high=2)),
    row("Bernoulli", PROBS, "mass", statistics("log_prob"), f32([0], [1])),
    row("Bernoulli", LOGITS, "divergence", divergences("logits"), floats(3)),
    row("Bernoulli", {"probs": f32(1.5)}, "invalid", statistics("mean"), **VALIDATED),
    row("Bernoulli", {**LOGITS, **PROBS}, "both", statistics("mean")),
    row("Categorical", LOGITS, "moments", statistics("mode entropy")),
    row("Categorical", LOGITS, "mass", statistics("prob log_prob"), i32(2, 0)),
    row("Categorical", PROBS, "mass", statistics("log_prob"), f32([2, 0], [1, 1])),
    row("Categorical", LOGITS, "outside", statistics("log_prob"), i32(3, 0)),
    row("Categorical", LOGITS, "cdf", statistics("cdf"), i32(2, 0), **LOOSE),
    row("Categorical", LOGITS, "divergence", divergences("logits"), floats(3)),
    row("Categorical", PROBS, "valid", statistics("log_prob"), i32(1, 2), **VALIDATED),
    row("Categorical", {"probs": f32(0.5, 0.6)}, "invalid", statistics("entropy"), **VALIDATED),
    row("Uniform", UNIFORM, "moments", statistics("mean stddev variance entropy range")),
    row(
        "Uniform",
        UNIFORM,
        "density",
        statistics("prob cdf"),
        f32([-3, 0.1, 4], [0, -0.2, -2.5]),
        **LOOSE,
    ),
    row("Gamma", GAMMA, "moments", statistics("mean stddev variance entropy")),
    row("Gamma", GAMMA, "mode", statistics("mode"), **LOOSE),
    row("Gamma", GAMMA, "no_mode", statistics("mode"), allow_nan_stats=False, **LOOSE),
    row("Gamma", GAMMA, "density", statistics("prob log_prob cdf"), positives(2, 1)),
    row("Gamma", GAMMA, "divergence", divergences(*GAMMA), positives(3), positives(), **LOOSE),
    row(
        "Exponential",
        RATE,
        "density",
        statistics("log_prob log_survival_function"),
        positives(3),
        **LOOSE,
    ),
    row("Beta", BETA, "moments", statistics("mean stddev variance entropy mode"), **LOOSE),
    row("Beta", BETA, "density", statistics("prob log_prob"), fractions(2, 1)),
    row("Beta", BETA, "divergence", divergences(*BETA), positives(3), positives(), **LOOSE),
]
