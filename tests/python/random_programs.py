"""Seeded random programs, each of which runs on a graph and on NumPy alike.

A statement maps the state (a, b, n), two vectors and an integer, to a new one. It is written once,
against a machine: `Graph` builds nodes, and `Plain` computes at once with Python's control flow.
"""

import random
from types import SimpleNamespace

import numpy as np

import flowstone as tf

WIDTH = 3
ROWS = 4


class Plain:
    sin, cos, tanh, sum = map(staticmethod, (np.sin, np.cos, np.tanh, np.sum))
    stack, concat, where = map(staticmethod, (np.stack, np.concatenate, np.where))
    real = float

    def __init__(self, weights, table):
        self.weights, self.table, self.memory = weights, table, np.ones(WIDTH)

    def vector(self, x):
        return x

    def gather(self, x, indices):
        return x[indices]

    def slope(self, function, derivative, x):
        return derivative(x)

    def cond(self, predicate, if_true, if_false):
        return if_true() if predicate else if_false()

    def loop(self, condition, body, state, limit=None, shapes=None):
        count = 0
        while count != limit and condition(*state):
            state, count = body(*state), count + 1
        return state

    def map(self, function, rows):
        return np.stack([function(row) for row in rows])

    def scan(self, function, rows, total, reverse):
        totals = [total := function(total, row) for row in (rows[::-1] if reverse else rows)]
        return [np.stack(part[::-1] if reverse else part) for part in zip(*totals, strict=True)]

    def fold(self, function, rows, total, reverse):
        return [part[0 if reverse else -1] for part in self.scan(function, rows, total, reverse)]

    def array(self, first):
        return SimpleNamespace(
            write=lambda index, value: self.array([*first, value]),
            read=lambda index: first[index],
            stack=lambda: np.stack(first),
        )

    def read(self, n):
        return self.memory, n

    def update(self, n, value, overwrite):
        self.memory = value + (0 if overwrite else self.memory)
        return n

    def after(self, value, n):
        return n


class Graph:
    """Uses of `memory` are put in program order by making them wait for n, and n for them."""

    sin, cos, tanh, sum = map(staticmethod, (tf.sin, tf.cos, tf.tanh, tf.reduce_sum))
    stack, gather, where, cond = map(staticmethod, (tf.stack, tf.gather, tf.where, tf.cond))

    def __init__(self, weights, table, use_resource):
        self.weights, self.table, self.memory = (
            tf.Variable(value, use_resource=use_resource)
            for value in (weights, table, np.ones(WIDTH))
        )

    def real(self, n):
        return tf.cast(n, tf.float64)

    def concat(self, parts):
        return tf.concat(parts, 0)

    def vector(self, x):
        x.set_shape([WIDTH])
        return x

    def slope(self, function, derivative, x):
        x = tf.identity(x)
        return tf.gradients(function(x), x)[0]

    def loop(self, condition, body, state, limit=None, shapes=None):
        shapes = shapes and [tf.TensorShape(shape) for shape in shapes]
        return tf.while_loop(condition, body, state, shapes, maximum_iterations=limit)

    def map(self, function, rows):
        return tf.map_fn(function, rows)

    def scan(self, function, rows, total, reverse):
        return tf.scan(function, rows, total, reverse=reverse)

    def fold(self, function, rows, total, reverse):
        return (tf.foldr if reverse else tf.foldl)(function, rows, total)

    def array(self, first):
        array = tf.TensorArray(tf.float64, 0, dynamic_size=True, clear_after_read=False)
        return array.write(0, first[0])

    def read(self, n):
        with tf.control_dependencies([n]):
            value = tf.identity(self.memory)
        return value, self.after(value, n)

    def update(self, n, value, overwrite):
        with tf.control_dependencies([n]):
            written = (tf.assign if overwrite else tf.assign_add)(self.memory, value)
        return self.after(written, n)

    def after(self, value, n):
        with tf.control_dependencies([value]):
            return tf.identity(n)


SIMPLE = [
    lambda m, a, b, n: (b, a, n),
    lambda m, a, b, n: (a, a, n + 1),
    lambda m, a, b, n: (m.sin(a + b), b, n),
    lambda m, a, b, n: (a, m.tanh(a * m.weights) - b / 2, n + 1),
    lambda m, a, b, n: (m.cos(a) * m.sin(m.sum(b)), a, n),
    lambda m, a, b, n: (m.weights * 1, b, n),
    lambda m, a, b, n: (m.cos(np.arange(3.0)), b, n),
    lambda m, a, b, n: (a * m.cos(m.real(n)), b, n * 3 % 7),
    lambda m, a, b, n: (m.concat([a[1:], b[:1]]), b[::-1], n),
    lambda m, a, b, n: (a * m.sin(b[n % WIDTH]), b, n),
    lambda m, a, b, n: (m.concat([a[n % WIDTH :], b[: n % WIDTH]]), b, n),
    lambda m, a, b, n: (m.where(a > 0.1, a, b), b, n),
    lambda m, a, b, n: (m.tanh(a + m.gather(m.table, n % ROWS)), b, n),
    lambda m, a, b, n: (a, m.sin(b * m.table[n % ROWS]), n),
    lambda m, a, b, n: (m.gather(a, [2, n % WIDTH, 2]), b, n),
    lambda m, a, b, n: (a, b * m.sin(m.gather(m.weights, [n % WIDTH, 0, 1])), n),
    lambda m, a, b, n: (m.slope(lambda x: m.sin(x) * b, lambda x: m.cos(x) * b, a), b, n),
    lambda m, a, b, n: (
        a,
        m.slope(
            lambda x: m.cond(n % 2 > 0, lambda: m.sin(x) * x, lambda: x * b),
            lambda x: m.cos(x) * x + m.sin(x) if n % 2 else b,
            a,
        ),
        n,
    ),
]

PREDICATES = [
    lambda m, a, b, n: n % 2 > 0,
    lambda m, a, b, n: n % 3 < 2,
    lambda m, a, b, n: m.sum(a) > 0.123,
    lambda m, a, b, n: m.weights[0] > 0,
    lambda m, a, b, n: m.cos(1.0) > 0,
    lambda m, a, b, n: m.cos(1.0) < 0,
]

ROW_SOURCES = [
    lambda m, a, b, n: m.stack([a, b]),
    lambda m, a, b, n: m.stack([b, a, a * b])[n % 3 :],
    lambda m, a, b, n: m.table,
    lambda m, a, b, n: m.gather(m.table, [n % ROWS, 1]),
]


class Generator:
    """Each public method draws one kind of statement. Rows of a map may not update anything."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def block(self, depth, updates=True):
        kinds = [self.simple] * 4 + [self.read] + [self.update] * updates
        if depth > 0:
            kinds += [self.branch, self.loop] * 2
            kinds += [self.map, self.scan, self.fold, self.growing_tensor, self.growing_array]
        count = self.random.randint(1, 3)
        statements = [self.random.choice(kinds)(depth - 1, updates) for _ in range(count)]

        def run(m, a, b, n):
            for statement in statements:
                a, b, n = statement(m, a, b, n)
                a, b = m.vector(a), m.vector(b)
            return a, b, n

        return run

    def flip(self):
        return self.random.random() < 0.5

    def simple(self, depth, updates):
        return self.random.choice(SIMPLE)

    def read(self, depth, updates):
        def run(m, a, b, n):
            memory, n = m.read(n)
            return a * m.cos(memory), b, n

        return run

    def update(self, depth, updates):
        # No gradient passes through a variable, so what is stored must not vary with the inputs.
        overwrite = self.flip()
        return lambda m, a, b, n: (a, b, m.update(n, m.real(n) * np.arange(3.0), overwrite))

    def branch(self, depth, updates):
        predicate = self.random.choice(PREDICATES)
        if_true = self.block(depth, updates)
        if_false = self.block(depth, updates) if self.flip() else lambda m, *state: state
        return lambda m, *state: m.cond(
            predicate(m, *state), lambda: if_true(m, *state), lambda: if_false(m, *state)
        )

    def loop(self, depth, updates):
        body, steps = self.block(depth, updates), self.random.randint(0, 3)
        predicate, kind = self.random.choice(PREDICATES), self.random.randrange(4)
        captures = self.flip()

        def run(m, *outer):
            def step(i, a, b, n):
                return i + 1, *body(m, a, m.vector(b * m.sin(outer[0])) if captures else b, n)

            def goes_on(i, *state):
                if kind == 3:
                    return m.cond(predicate(m, *state), lambda: i < steps, lambda: i < 1)
                return predicate(m, *state) if kind == 2 else i < (outer[2] % 3 if kind else steps)

            return tuple(m.loop(goes_on, step, (0, *outer), steps if kind == 2 else None)[1:])

        return run

    def map(self, depth, updates):
        body, source = self.block(depth, updates=False), self.random.choice(ROW_SOURCES)

        def run(m, a, b, n):
            def each(row):
                first, second, last = body(m, m.vector(row), b, n)
                return first * m.cos(second + m.real(last))

            rows = m.map(each, source(m, a, b, n))
            return rows[0] - rows[-1] / 2, a, m.after(rows, n)

        return run

    def _over_rows(self, depth, updates):
        body, source = self.block(depth, updates), self.random.choice(ROW_SOURCES)
        reverse = self.flip()
        return lambda m, method, *state: method(
            lambda total, row: body(m, m.vector(total[0] * m.cos(row)), *total[1:]),
            source(m, *state),
            state,
            reverse,
        )

    def scan(self, depth, updates):
        over_rows = self._over_rows(depth, updates)

        def run(m, *state):
            a, b, n = over_rows(m, m.scan, *state)
            return a[0] - a[-1] / 2, b[-1], n[0]

        return run

    def fold(self, depth, updates):
        over_rows = self._over_rows(depth, updates)
        return lambda m, *state: tuple(over_rows(m, m.fold, *state))

    def growing_tensor(self, depth, updates):
        body = self.block(depth, updates)

        def run(m, a, b, outer_n):
            def step(i, trail, b, n):
                a, b, n = body(m, m.vector(trail[-WIDTH:]), b, n)
                return i + 1, m.concat([trail, a]), b, n

            _, trail, b, n = m.loop(
                lambda i, *_: i < outer_n % 3,
                step,
                (0, a, b, outer_n),
                shapes=[[], [None], [WIDTH], []],
            )
            return trail[-WIDTH:] * m.sin(m.sum(trail)), b, n

        return run

    def growing_array(self, depth, updates):
        body, steps = self.block(depth, updates), self.random.randint(0, 3)

        def run(m, a, b, n):
            def step(i, array, b, n):
                a, b, n = body(m, array.read(i // 2), b, n)
                array = m.cond(
                    n % 2 > 0, lambda: array.write(i + 1, a), lambda: array.write(i + 1, b)
                )
                return i + 1, array, b, n

            state = (0, m.array([a]), b, n)
            _, array, b, n = m.loop(lambda i, *_: i < steps, step, state)
            return array.read(steps) * m.sin(m.sum(array.stack())), b, n

        return run


def random_program(seed):
    """Returns `program(machine, x, n) -> (loss, n)`."""
    generator = Generator(seed)
    blocks = [generator.block(depth) for depth in (generator.random.randint(1, 3), 1)]

    def program(m, x, n):
        state = (m.vector(m.sin(x)), m.vector(x * m.weights), n)
        for block in blocks:
            state = block(m, *state)
        a, b, n = state
        return m.sum(a * np.array([1.0, -2.0, 0.5]) + m.sin(b)), n

    return program
