"""The steps in eager PyTorch, with channels-last images, fused optimizers and nn.LSTM.

The transformer has PyTorch's own layer norm, GELU and attention, which the TF1 script writes out.
BENCH_NCHW=1 lays images out channels-first.
"""

import math
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch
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
from torch import Tensor, nn
from torch.nn import functional

# TensorFlow, JAX and flowstone do this by default.
torch.set_flush_denormal(True)
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True

DEVICE = torch.device("cuda" if ON_GPU else "cpu")
NCHW = "BENCH_NCHW" in os.environ

weights = (torch.tensor(value, device=DEVICE) for value in WEIGHTS)
batches = [[torch.tensor(value) for value in batch] for batch in BATCHES]


def measure(step: Callable[[Any], object], loss: Callable[[Any], Any]) -> None:
    if not ON_GPU:
        measure_steps(step, loss, batches)
        return

    def uploading(call: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda batch: call([each.to(DEVICE, non_blocking=True) for each in batch])

    # As a DataLoader with pin_memory hands them over.
    pinned = [[each.pin_memory() for each in batch] for batch in batches]
    measure_steps(uploading(step), uploading(loss), pinned, torch.cuda.synchronize)


def load(layer: Any, *values: Tensor) -> Any:
    with torch.no_grad():
        for parameter, value in zip(layer.parameters(), values, strict=True):
            parameter.copy_(value)
    return layer.to(DEVICE)


def dense() -> nn.Linear:
    kernel = next(weights)
    return load(nn.Linear(*kernel.shape), kernel.T, next(weights))


def convolution(stride: int = 1, bias: bool = False) -> nn.Conv2d:
    kernel = next(weights).permute(3, 2, 0, 1)
    channels, depth, size, _ = kernel.shape
    layer = nn.Conv2d(depth, channels, size, stride, size // 2, bias=bias)
    load(layer, kernel, *([next(weights)] if bias else []))
    return layer if NCHW else layer.to(memory_format=torch.channels_last)


def embedding() -> nn.Embedding:
    return nn.Embedding.from_pretrained(next(weights), freeze=False)


def adam(parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, rate, fused=True)


def train(loss: Callable[..., Tensor], optimizer: torch.optim.Optimizer, clip: float = 0) -> None:
    def step(batch: list[Tensor]) -> None:
        optimizer.zero_grad()
        loss(*batch).backward()
        if clip:
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip, foreach=True)
        optimizer.step()

    measure(step, lambda batch: loss(*batch).item())


def cross_entropy(model: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: functional.cross_entropy(model(x).flatten(0, -2), y.flatten().long())


class Permute(nn.Module):
    """Between NHWC and NCHW, which copies nothing if that is channels-last."""

    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order).contiguous() if NCHW else x.permute(self.order)


def linear_regression() -> None:
    slope, offset = map(nn.Parameter, weights)
    optimizer = torch.optim.SGD([slope, offset], 0.01, fused=True)
    train(lambda x, y: (y - (slope * x + offset)).square(), optimizer)


def mlp() -> None:
    model = nn.Sequential(dense(), nn.ReLU(inplace=True), dense())
    train(cross_entropy(model), adam(model.parameters(), 1e-4))


def cnn() -> None:
    model = nn.Sequential(Permute(0, 3, 1, 2))
    for _ in range(2):
        model.extend([convolution(bias=True), nn.ReLU(inplace=True), nn.MaxPool2d(2)])
    model.extend([Permute(0, 2, 3, 1), nn.Flatten(), dense(), nn.ReLU(inplace=True), dense()])
    train(cross_entropy(model), adam(model.parameters(), 1e-4))


def normalized_convolution(stride: int = 1) -> nn.Module:
    layer = convolution(stride)
    norm = nn.BatchNorm2d(layer.out_channels, BATCH_NORM_EPSILON)
    return nn.Sequential(layer, load(norm, next(weights), next(weights)))


class ResidualBlock(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.first = normalized_convolution(stride)
        self.second = normalized_convolution()
        self.shortcut = normalized_convolution(stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet_model() -> nn.Module:
    stem = [Permute(0, 3, 1, 2), normalized_convolution(), nn.ReLU(inplace=True)]
    blocks = [ResidualBlock(stride) for stride in RESNET_STRIDES]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), dense())


def resnet() -> None:
    model = resnet_model()
    train(cross_entropy(model), torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True))


def resnet_inference() -> None:
    model = resnet_model().eval()
    for layers in list(model.modules()):
        if isinstance(layers, nn.Sequential) and isinstance(layers[-1], nn.BatchNorm2d):
            layers[0] = nn.utils.fuse_conv_bn_eval(layers[0], layers.pop(1))
    with torch.inference_mode():
        measure(lambda batch: model(*batch).cpu(), lambda batch: model(*batch).square().mean())


def char_rnn() -> None:
    table = embedding()
    units = table.embedding_dim
    values = []
    for _ in range(2):
        # PyTorch orders the gates otherwise, and its second bias stands for the forget bias.
        kernel, bias = (
            torch.cat([gates.chunk(4)[i] for i in (0, 2, 1, 3)])
            for gates in (next(weights).T, next(weights))
        )
        forget_bias = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(units)
        values += [*kernel.chunk(2, 1), bias, forget_bias]
    lstm = load(nn.LSTM(units, units, 2), *values)
    lstm.bias_hh_l0.requires_grad = lstm.bias_hh_l1.requires_grad = False
    head = dense()
    loss = cross_entropy(lambda x: head(lstm(table(x))[0]))
    parameters = nn.ModuleList([table, lstm, head]).parameters()
    train(lambda x, y: loss(x.T, y.T), adam(parameters, 2e-3), clip=5)


def pinn() -> None:
    model = nn.Sequential(*(layer for _ in range(8) for layer in (dense(), nn.Tanh())), dense())

    def loss(x: Tensor, t: Tensor, x_edge: Tensor, t_edge: Tensor, u_edge: Tensor) -> Tensor:
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = model(torch.cat([x, t], 1))
        u_x, u_t = torch.autograd.grad(u.sum(), [x, t], create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        residual = u_t + u * u_x - 0.01 / math.pi * u_xx
        edge = model(torch.cat([x_edge, t_edge], 1))
        return residual.square().mean() + functional.mse_loss(edge, u_edge)

    train(loss, adam(model.parameters(), 1e-3))


def layer_norm() -> nn.LayerNorm:
    scale = next(weights)
    return load(nn.LayerNorm(len(scale), LAYER_NORM_EPSILON), scale, next(weights))


class TransformerLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(dense() for _ in range(3))
        self.mix, self.first_norm = dense(), layer_norm()
        self.widen, self.narrow, self.second_norm = dense(), dense(), layer_norm()

    def forward(self, x: Tensor) -> Tensor:
        heads = (each(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for each in self.projections)
        context = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.mix(context))
        return self.second_norm(x + self.narrow(functional.gelu(self.widen(x), approximate="tanh")))


def transformer() -> None:
    table, positions = embedding(), nn.Parameter(next(weights))
    model = nn.Sequential(TransformerLayer(), TransformerLayer(), dense())
    loss = cross_entropy(lambda x: model(table(x) + positions[: x.shape[1]]))
    train(loss, adam([table.weight, positions, *model.parameters()], 1e-3))


globals()[WORKLOAD]()
