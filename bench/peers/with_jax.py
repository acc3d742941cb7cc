"""The steps in JAX: one jit for each, which is given its state's buffers, on resident batches.

A model takes its weights from an iterator, in the order in which the TF1 script made them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from _problem import (
    BATCH_NORM_EPSILON,
    BATCHES,
    HEADS,
    LAYER_NORM_EPSILON,
    RESNET_STRIDES,
    WEIGHTS,
    WORKLOAD,
)
from _timing import ON_GPU, measure_steps
from jax import Array, lax, nn

# Every step is waited for, so handing it to another thread would only add time.
jax.config.update("jax_cpu_enable_async_dispatch", False)

Weights = Iterator[Array]
# An optimizer's first state, and its rule: (weights, gradients, state) -> (weights, state).
Optimizer = tuple[Any, Callable[..., tuple[list[Array], Any]]]

initial_weights, batches = jax.tree.map(jnp.array, (WEIGHTS, BATCHES))


def zeros() -> list[Array]:
    return [jnp.zeros_like(weight) for weight in initial_weights]


def descent(rate: float) -> Optimizer:
    return (), lambda weights, gradients, _: (
        jax.tree.map(lambda w, g: w - rate * g, weights, gradients),
        (),
    )


def momentum(rate: float) -> Optimizer:
    def update(weights: list[Array], gradients: list[Array], velocities: list[Array]) -> Any:
        velocities = jax.tree.map(lambda v, g: 0.9 * v + g, velocities, gradients)
        return jax.tree.map(lambda w, v: w - rate * v, weights, velocities), velocities

    return zeros(), update


def adam(rate: float, clip: float = 0) -> Optimizer:
    def update(weights: list[Array], gradients: list[Array], state: Any) -> Any:
        if clip:
            norm = jnp.sqrt(sum(jnp.sum(g * g) for g in gradients))
            gradients = [g * (clip / jnp.maximum(norm, clip)) for g in gradients]
        count, means, squares = state
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
        size = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        weights = jax.tree.map(
            lambda w, m, v: w - size * m / (jnp.sqrt(v) + 1e-8), weights, means, squares
        )
        return weights, (count + 1, means, squares)

    return (jnp.float32(1), zeros(), zeros()), update


def train(loss: Callable[..., Array], optimizer: Optimizer, averages: Any = None) -> None:
    """With moving `averages`, `loss` takes a list first, to which it adds the batch's values."""
    slots, update = optimizer
    state = initial_weights, slots, averages

    def evaluate(weights: list[Array], batch: list[Array]) -> tuple[Array, Any]:
        if averages is None:
            return loss(iter(weights), *batch), None
        values: list[Any] = []
        return loss(values, iter(weights), *batch), values

    @partial(jax.jit, donate_argnums=0)
    def advance(state: Any, batch: list[Array]) -> Any:
        weights, slots, averages = state
        gradients, values = jax.grad(evaluate, has_aux=True)(weights, batch)
        averages = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, averages, values)
        return *update(weights, gradients, slots), averages

    def step(batch: list[Array]) -> None:
        nonlocal state
        state = advance(state, batch)
        if not ON_GPU:
            wait()

    def wait() -> None:
        state[0][0].block_until_ready()

    measure_steps(step, lambda batch: jax.jit(evaluate)(state[0], batch)[0], batches, wait)


def dense(weights: Weights, x: Array) -> Array:
    return x @ next(weights) + next(weights)


def convolve(weights: Weights, x: Array, stride: int = 1) -> Array:
    kernel = next(weights)
    padding = [(len(kernel) // 2,) * 2] * 2
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, [stride] * 2, padding, dimension_numbers=layouts)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(nn.log_softmax(logits), labels.reshape(-1, 1), 1).mean()


def linear_regression() -> None:
    train(lambda weights, x, y: (y - (next(weights) * x + next(weights))) ** 2, descent(0.01))


def perceptron_loss(weights: Weights, x: Array, y: Array) -> Array:
    return cross_entropy(dense(weights, nn.relu(dense(weights, x))), y)


def mlp() -> None:
    train(perceptron_loss, adam(1e-4))


def cnn() -> None:
    def loss(weights: Weights, x: Array, y: Array) -> Array:
        for _ in range(2):
            x = nn.relu(convolve(weights, x) + next(weights))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return perceptron_loss(weights, x.reshape(len(x), -1), y)

    train(loss, adam(1e-4))


def resnet_logits(weights: Weights, x: Array, moments: Callable[[Array], Any]) -> Array:
    def layer(x: Array, stride: int = 1) -> Array:
        x = convolve(weights, x, stride)
        mean, variance = moments(x)
        return (x - mean) * (lax.rsqrt(variance + BATCH_NORM_EPSILON) * next(weights)) + next(
            weights
        )

    x = nn.relu(layer(x))
    for stride in RESNET_STRIDES:
        x = nn.relu(layer(nn.relu(layer(x, stride))) + (layer(x, stride) if stride > 1 else x))
    return dense(weights, x.mean((1, 2)))


def moving_averages() -> list[tuple[Array, Array]]:
    channels = [weight.shape[3] for weight in WEIGHTS if weight.ndim == 4]
    return [(jnp.zeros(size), jnp.ones(size)) for size in channels]


def resnet() -> None:
    def loss(values: list[Any], weights: Weights, x: Array, y: Array) -> Array:
        def moments(x: Array) -> Any:
            mean = x.mean((0, 1, 2))
            values.append((mean, (x * x).mean((0, 1, 2)) - mean * mean))
            return values[-1]

        return cross_entropy(resnet_logits(weights, x, moments), y)

    train(loss, momentum(0.01), moving_averages())


def resnet_inference() -> None:
    averages = moving_averages()

    @jax.jit
    def logits(batch: list[Array]) -> Array:
        each = iter(averages)
        return resnet_logits(iter(initial_weights), batch[0], lambda _: next(each))

    measure_steps(
        lambda batch: logits(batch).block_until_ready(),
        lambda batch: (logits(batch) ** 2).mean(),
        batches,
    )


def lstm(weights: Weights, x: Array) -> Array:
    """Multiplies the inputs of all steps at once, which leaves half the work to the loop."""
    steps, batch, units = x.shape
    input_kernel, state_kernel = jnp.split(next(weights), 2)
    inputs = (x.reshape(-1, units) @ input_kernel + next(weights)).reshape(steps, batch, -1)

    def cell(state: tuple[Array, Array], gates: Array) -> Any:
        c, h = state
        write, candidate, forget, read = jnp.split(gates + h @ state_kernel, 4, 1)
        c = c * nn.sigmoid(forget + 1) + nn.sigmoid(write) * jnp.tanh(candidate)
        h = jnp.tanh(c) * nn.sigmoid(read)
        return (c, h), h

    return lax.scan(cell, (jnp.zeros((batch, units)),) * 2, inputs)[1]


def char_rnn() -> None:
    def loss(weights: Weights, x: Array, y: Array) -> Array:
        outputs = lstm(weights, lstm(weights, next(weights)[x.T]))
        return cross_entropy(dense(weights, outputs.reshape(y.size, -1)), y.T)

    train(loss, adam(2e-3, clip=5))


def pinn() -> None:
    def loss(weights: Weights, x: Array, t: Array, *edge: Array) -> Array:
        layers = list(weights)

        def network(x: Array, t: Array) -> Array:
            each, hidden = iter(layers), jnp.concatenate([x, t], 1)
            for _ in range(8):
                hidden = jnp.tanh(dense(each, hidden))
            return dense(each, hidden)

        def with_slopes(x: Array) -> tuple[Array, ...]:
            u, backward = jax.vjp(network, x, t)
            return u, *backward(jnp.ones_like(u))

        # Forward over reverse mode is faster here than forward mode twice.
        (u, u_x, u_t), (_, u_xx, _) = jax.jvp(with_slopes, [x], [jnp.ones_like(x)])
        residual = u_t + u * u_x - 0.01 / jnp.pi * u_xx
        x_edge, t_edge, u_edge = edge
        return jnp.mean(residual**2) + jnp.mean((network(x_edge, t_edge) - u_edge) ** 2)

    train(loss, adam(1e-3))


def attention(*heads: Array) -> Array:
    """Faster on a CPU than nn.dot_product_attention."""
    query, key, value = (each.swapaxes(1, 2) for each in heads)
    return (nn.softmax(query @ key.mT * query.shape[-1] ** -0.5) @ value).swapaxes(1, 2)


def transformer() -> None:
    def loss(weights: Weights, tokens: Array, y: Array) -> Array:
        def layer_norm(x: Array) -> Array:
            return nn.standardize(x, epsilon=LAYER_NORM_EPSILON) * next(weights) + next(weights)

        x = (next(weights)[tokens] + next(weights)[: tokens.shape[1]]).reshape(tokens.size, -1)
        for _ in range(2):
            heads = (dense(weights, x).reshape(*tokens.shape, HEADS, -1) for _ in range(3))
            x = layer_norm(x + dense(weights, attention(*heads).reshape(x.shape)))
            x = layer_norm(x + dense(weights, nn.gelu(dense(weights, x))))
        return cross_entropy(dense(weights, x), y)

    train(loss, adam(1e-3))


globals()[WORKLOAD]()
