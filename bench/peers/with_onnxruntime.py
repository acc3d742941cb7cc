"""ResNet-20 inference in ONNX Runtime, with all its graph optimizations, on NCHW images."""

from typing import Any

import numpy as np
import onnxruntime
from _problem import BATCH_NORM_EPSILON, BATCHES, RESNET_STRIDES, WEIGHTS
from _timing import ON_GPU, measure_steps
from onnx import TensorProto, helper, numpy_helper

weights = iter(WEIGHTS)
nodes: list[Any] = []
constants: list[Any] = []


def constant(value: np.ndarray) -> str:
    constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
    return constants[-1].name


def node(op: str, *inputs: str, **attributes: Any) -> str:
    nodes.append(helper.make_node(op, inputs, [f"node{len(nodes)}"], **attributes))
    return nodes[-1].output[0]


def layer(x: str, stride: int = 1) -> str:
    kernel, scale, offset = next(weights), next(weights), next(weights)
    window = {"strides": [stride] * 2, "pads": [len(kernel) // 2] * 4}
    x = node("Conv", x, constant(kernel.transpose(3, 2, 0, 1)), **window)
    values = map(constant, [scale, offset, np.zeros_like(scale), np.ones_like(scale)])
    return node("BatchNormalization", x, *values, epsilon=BATCH_NORM_EPSILON)


x = node("Relu", layer("image"))
for stride in RESNET_STRIDES:
    y = layer(node("Relu", layer(x, stride)))
    x = node("Relu", node("Add", y, layer(x, stride) if stride > 1 else x))
logits = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), *map(constant, weights))

inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 32, 32])]
outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, 10])]
graph = helper.make_graph(nodes, "resnet", inputs, outputs, constants)
model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
provider = "CUDAExecutionProvider" if ON_GPU else "CPUExecutionProvider"
session = onnxruntime.InferenceSession(model.SerializeToString(), providers=[provider])
assert provider in session.get_providers(), f"{provider} did not start"
feeds = [{"image": image.transpose(0, 3, 1, 2).copy()} for (image,) in BATCHES]
measure_steps(
    lambda feed: session.run([logits], feed),
    lambda feed: np.mean(session.run([logits], feed)[0] ** 2),
    feeds,
)
