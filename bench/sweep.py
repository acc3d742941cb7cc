"""Times matmul and convolution over many shapes, in GFLOP/s, beside PyTorch's oneDNN and MKL.

Each case has three parts: the result y and the gradients dx and dw. Both operands are fed, so
nothing is packed ahead of time. Convolutions count the direct method's operations. The runtimes
take turns, and the figure is the best of the turns' medians.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import flowstone as tf

PARTS = ("y", "dx", "dw")
TURNS = 3
# Long enough for the threads of the other runtime to stop spinning.
PAUSE = 0.01

Calls = list[Callable[[], object]]


@dataclass
class Dense:
    rows: int
    depth: int
    units: int
    dtype: str = "float32"
    batch: tuple[int, ...] = ()

    def name(self) -> str:
        return "matmul/" + "x".join(map(str, [*self.batch, self.rows, self.depth, self.units]))

    def shapes(self) -> list[tuple[int, ...]]:
        pairs = [(self.rows, self.depth), (self.depth, self.units), (self.rows, self.units)]
        return [self.batch + pair for pair in pairs]

    def terms(self) -> int:
        return self.depth

    def ours(self, x: Any, w: Any) -> Any:
        return tf.matmul(x, w)

    def theirs(self, torch: Any, x: Any, w: Any, dy: Any) -> Calls:
        return [partial(torch.matmul, *pair) for pair in [(x, w), (dy, w.mT), (x.mT, dy)]]

    def our_layout(self, part: str, result: Any) -> Any:
        return result


@dataclass
class Convolution:
    batch: int
    side: int
    depth: int
    channels: int
    size: int
    stride: int = 1
    dtype: str = "float32"
    depthwise: bool = False

    def name(self) -> str:
        sizes = f"{self.batch}x{self.side}x{self.depth}x{self.channels}/k{self.size}s{self.stride}"
        return f"{'depthwise' if self.depthwise else 'conv'}/{sizes}"

    def shapes(self) -> list[tuple[int, ...]]:
        # The two pad alike only at stride 1, so other strides are unpadded.
        side = self.side if self.stride == 1 else (self.side - self.size) // self.stride + 1
        return [
            (self.batch, self.side, self.side, self.depth),
            (self.size, self.size, self.depth, 1 if self.depthwise else self.channels),
            (self.batch, side, side, self.channels),
        ]

    def terms(self) -> int:
        return self.size**2 * (1 if self.depthwise else self.depth)

    def ours(self, x: Any, w: Any) -> Any:
        convolve = tf.nn.depthwise_conv2d_native if self.depthwise else tf.nn.conv2d
        padding = "SAME" if self.stride == 1 else "VALID"
        return convolve(x, w, [1, self.stride, self.stride, 1], padding)

    def theirs(self, torch: Any, x: Any, w: Any, dy: Any) -> Calls:
        x, dy = x.permute(0, 3, 1, 2), dy.permute(0, 3, 1, 2)
        w = w.permute((2, 3, 0, 1) if self.depthwise else (3, 2, 0, 1))
        w = w.contiguous(memory_format=torch.channels_last)
        padding = self.size // 2 if self.stride == 1 else 0
        groups = self.depth if self.depthwise else 1
        window = (None, [self.stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups)
        backward = partial(torch.ops.aten.convolution_backward, dy, x, w, *window)
        return [
            partial(torch.convolution, x, w, *window),
            lambda: backward([True, False, False])[0],
            lambda: backward([False, True, False])[1],
        ]

    def our_layout(self, part: str, result: Any) -> Any:
        filter_order = (2, 3, 0, 1) if self.depthwise else (2, 3, 1, 0)
        return result.permute(filter_order if part == "dw" else (0, 2, 3, 1))


CASES: list[Dense | Convolution] = [
    Dense(1, 1024, 1024),
    Dense(7, 1024, 1024),
    Dense(7, 333, 517),
    Dense(1000, 1000, 1),
    Dense(48, 128, 64),
    Dense(100, 500, 10),
    Dense(2000, 20, 20),
    Dense(50, 256, 512),
    Dense(100, 784, 500),
    Dense(100, 3136, 512),
    Dense(1024, 128, 128),
    Dense(1024, 128, 512),
    Dense(1024, 128, 1000),
    Dense(257, 513, 129),
    Dense(1024, 1024, 1024),
    Dense(64, 32, 64, batch=(64,)),
    Dense(37, 19, 37, batch=(21,)),
    Dense(7, 333, 517, "float64"),
    Dense(2000, 20, 20, "float64"),
    Dense(512, 512, 512, "float64"),
    Convolution(100, 28, 1, 32, 5),
    Convolution(100, 14, 32, 64, 5),
    Convolution(32, 32, 3, 16, 3),
    Convolution(32, 32, 16, 16, 3),
    Convolution(32, 16, 32, 32, 3),
    Convolution(32, 8, 64, 64, 3),
    Convolution(32, 34, 16, 32, 3, 2),
    Convolution(32, 32, 16, 32, 1, 2),
    Convolution(1, 32, 16, 16, 3),
    Convolution(1, 16, 32, 32, 3),
    Convolution(1, 8, 64, 64, 3),
    Convolution(1, 28, 256, 256, 3),
    Convolution(4, 7, 512, 512, 3),
    Convolution(8, 28, 128, 128, 3),
    Convolution(8, 28, 128, 256, 1),
    Convolution(7, 30, 37, 51, 3),
    Convolution(7, 19, 13, 27, 5),
    Convolution(7, 31, 37, 51, 3, 2),
    Convolution(32, 32, 32, 3, 3),
    Convolution(32, 18, 64, 128, 4, 2),
    Convolution(4, 230, 3, 64, 7, 2),
    Convolution(7, 30, 37, 51, 3, dtype="float64"),
    Convolution(32, 16, 32, 32, 3, dtype="float64"),
    Convolution(8, 56, 64, 64, 3, depthwise=True),
    Convolution(8, 57, 96, 96, 3, 2, depthwise=True),
    Convolution(1, 14, 512, 512, 3, depthwise=True),
    Convolution(7, 19, 37, 37, 5, depthwise=True),
]


def median_time(call: Callable[[], object], seconds: float) -> float:
    time.sleep(PAUSE)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def our_calls(case: Dense | Convolution, arrays: list[Any], threads: int) -> Calls:
    with tf.Graph().as_default():
        x, w, dy = (tf.placeholder(case.dtype, array.shape) for array in arrays)
        y = case.ours(x, w)
        dx, dw = tf.gradients(y, [x, w], dy)
        sess = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    values = dict(zip([x, w, dy], arrays))
    parts = [(y, (x, w)), (dx, (w, dy)), (dw, (x, dy))]
    return [partial(sess.run, out, {each: values[each] for each in fed}) for out, fed in parts]


def aligned_floats(shape: tuple[int, ...], dtype: str) -> Any:
    """Random numbers that start on a cache line, as each runtime's own tensors do."""
    size = int(np.prod(shape))
    room = np.random.default_rng(size).standard_normal(size + 16, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:size].reshape(shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--seconds", type=float, default=0.04, help="the length of a turn")
    parser.add_argument("--threads", type=int, default=0, help="by default, one for each core")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    arguments = parser.parse_args()
    if not arguments.alone:
        import torch

        torch.set_num_threads(arguments.threads or torch.get_num_threads())

    print(f"{'GFLOP/s':44}{'flowstone':>10}{'' if arguments.alone else '   PyTorch   ratio'}")
    ratios = {}
    for case in CASES:
        names = [f"{case.name()}/{case.dtype}/{part}" for part in PARTS]
        chosen = [i for i, name in enumerate(names) if re.search(arguments.filter, name)]
        if not chosen:
            continue
        arrays = [aligned_floats(shape, case.dtype) for shape in case.shapes()]
        runtimes = [our_calls(case, arrays, arguments.threads)]
        if not arguments.alone:
            runtimes.append(case.theirs(torch, *map(torch.from_numpy, arrays)))
        for i in chosen:
            calls = [runtime[i] for runtime in runtimes]
            ours, *peers = (call() for call in calls)
            for result in peers:
                expected = case.our_layout(PARTS[i], result).numpy()
                if not np.abs(ours - expected).max() <= 1e-3 * np.abs(expected).max():
                    raise SystemExit(f"the results of {names[i]} differ")
            turns = [[median_time(call, arguments.seconds) for call in calls] for _ in range(TURNS)]
            rates = 2e-9 * arrays[2].size * case.terms() / np.min(turns, axis=0)
            row = f"{names[i]:44}" + "".join(f"{rate:10.1f}" for rate in rates)
            if peers:
                ratios[names[i]] = rates[0] / rates[1]
                row += f"{ratios[names[i]]:8.2f}"
            print(row, flush=True)
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(f"geometric mean {mean:.2f}; lowest {ratios[worst]:.2f}, {worst}")


if __name__ == "__main__":
    main()
