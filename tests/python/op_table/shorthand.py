"""Short ways to write the function and the inputs of a row."""

import numpy as np

from op_table.row import Row


def by_value(name, function, *inputs, **options):
    """A row whose nodes are not TensorFlow's."""
    return Row(name, function, *inputs, reference=function, **options)


def calling_nn(function, *rest, **options):
    return lambda tf, *inputs: getattr(tf.nn, function)(*inputs, *rest, **options)


def calling(function, *rest, **options):
    """tf.<function>(*inputs, *rest), or the same in tf.math."""
    return lambda tf, *inputs: (getattr(tf, function, None) or getattr(tf.math, function))(
        *inputs, *rest, **options
    )


def f32(*values):
    return np.array(values, "float32")


def i32(*values):
    return np.array(values, "int32")


def every(names, *rest, **options):
    return lambda tf, *inputs: [calling(name, *rest, **options)(tf, *inputs) for name in names]
