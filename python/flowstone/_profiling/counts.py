"""Floating-point operations of a graph's nodes, by the conventions of TensorFlow's profiler.

People compare these figures with published ones, so ops that it leaves out (BatchMatMul, Relu)
count for nothing here too. A run's profile has counts of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any


class UnknownShape(Exception):
    pass


def dims_of(tensor: Any) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise UnknownShape
    return list(tensor.shape.as_list())


def _size(tensor: Any) -> int:
    return math.prod(dims_of(tensor))


def _per_result(count: int) -> Callable[[Any], int]:
    return lambda op: count * _size(op.outputs[0])


def _reduction(op: Any) -> int:
    return _size(op.inputs[0]) - _size(op.outputs[0])


def _matmul(op: Any) -> int:
    return 2 * dims_of(op.inputs[0])[0 if op.get_attr("transpose_a") else 1] * _size(op.outputs[0])


def _convolution(op: Any) -> int:
    taps = dims_of(op.inputs[1])[: -2 if op.type == "DepthwiseConv2dNative" else -1]
    return 2 * math.prod(taps) * _size(op.outputs[0])


def _convolution_gradient(op: Any, image: Any, kernel: Any) -> int:
    positions = dims_of(image)[-1] * math.prod(op.get_attr("strides"))
    return 2 * _size(image) * _size(kernel) // max(positions, 1)


def _window(op: Any) -> int:
    return int(math.prod(op.get_attr("ksize")))


RULES: dict[str, Callable[[Any], int]] = {
    **dict.fromkeys(
        ("Add", "AssignAdd", "AssignSub", "BiasAdd", "Equal", "Greater", "GreaterEqual", "Less"),
        _per_result(1),
    ),
    **dict.fromkeys(
        ("LessEqual", "Log", "Maximum", "Minimum", "Mul", "Neg", "NotEqual", "Pow", "RealDiv"),
        _per_result(1),
    ),
    **dict.fromkeys(("Reciprocal", "Square", "Sub"), _per_result(1)),
    **dict.fromkeys(("Rsqrt", "SquaredDifference"), _per_result(2)),
    "RsqrtGrad": _per_result(4),
    "Softmax": _per_result(5),
    **dict.fromkeys(("ArgMax", "ArgMin", "BiasAddGrad", "Sum"), _reduction),
    "Mean": lambda op: _size(op.inputs[0]),
    "L2Loss": lambda op: 3 * _size(op.inputs[0]) - 1,
    "AddN": lambda op: (len(op.inputs) - 1) * _size(op.outputs[0]),
    "MatMul": _matmul,
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), _convolution),
    "Conv2DBackpropInput": lambda op: _convolution_gradient(op, op.outputs[0], op.inputs[1]),
    "Conv2DBackpropFilter": lambda op: _convolution_gradient(op, op.inputs[0], op.outputs[0]),
    **dict.fromkeys(("AvgPool", "MaxPool"), lambda op: _window(op) * _size(op.outputs[0])),
    "AvgPoolGrad": lambda op: 2 * _window(op) * _size(op.inputs[1]),
    "MaxPoolGrad": lambda op: (_window(op) + 1) * _size(op.inputs[1]),
}
