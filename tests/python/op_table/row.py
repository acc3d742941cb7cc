"""What a row is, and the inputs it can ask for."""

import importlib
import pkgutil
import zlib
from collections import Counter, namedtuple

import numpy as np

from op_table import rows

# A `reference` for a mistake that flowstone refuses and TensorFlow does not, or not in this way.
# `stage` is "build" or "run".
Raises = namedtuple("Raises", ["type", "stage"])


class Row:
    """`function(tf, *placeholders)` returns a tensor, or nested lists of tensors.

    `gradients` is the highest order that is compared. Where flowstone differs from TensorFlow on
    purpose, `reference` is recorded in place of `function`, and nodes are not compared.
    """

    def __init__(self, name, function, *inputs, gradients=1, reference=None):
        self.name = name
        self.function = function
        self.inputs = inputs
        self.gradients = gradients
        self.reference = reference

    def generator(self, purpose):
        # Unlike Generator, RandomState gives the same numbers in every version of NumPy.
        return np.random.RandomState(zlib.crc32(f"{self.name}:{purpose}".encode()))

    def arrays(self):
        generator = self.generator("inputs")
        return [np.asarray(x(generator) if callable(x) else x) for x in self.inputs]


def floats(*shape, low=-2, high=2, dtype="float32"):
    return lambda generator: generator.uniform(low, high, shape).astype(dtype)


def ints(*shape, low=0, high=10, dtype="int32"):
    """From `low` up to, but without, `high`."""
    return lambda generator: generator.randint(low, high, shape, "int64").astype(dtype)


def bools(*shape):
    return lambda generator: generator.uniform(0, 1, shape) < 0.5


def special(dtype="float32"):
    """A vector of 11 values."""
    return np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -2.5, np.inf, -np.inf, np.nan], dtype)


def families():
    return sorted(module.name for module in pkgutil.iter_modules(rows.__path__))


def rows_of(family):
    found = importlib.import_module(f"op_table.rows.{family}").ROWS
    repeated = [name for name, count in Counter(row.name for row in found).items() if count > 1]
    if repeated:
        raise ValueError(f"{family} has several rows named {repeated}")
    return found
