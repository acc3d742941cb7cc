"""Each example prints on a GPU what it prints on the CPU."""

import gzip
import os
import re
import struct
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
# Training is short, because it magnifies differences in rounding.
ARGUMENTS = {
    "char_rnn.py": ["--text", "../text", "--steps", "100", "--units", "32"],
    "fashion_mnist.py": ["--data", "../images", "--steps", "3"],
    "physics_informed.py": ["--steps", "100", "--points", "200"],
}
# `flowstone run`, and then the number of launches on the GPU.
LAUNCHER = """
import atexit, runpy
from flowstone import _engine
atexit.register(lambda: print(_engine.gpu_count() and _engine.gpu_counters(0)["launches"]))
runpy.run_module("flowstone", run_name="__main__")
"""
NUMBER = re.compile(r"(-?\d+\.\d+)")
# The placement log and elapsed times.
UNREPEATABLE = re.compile(r"^.*(/job:|[Dd]evice mapping).*\n|\d+ s$", re.MULTILINE)


def write_images(folder):
    """Noisy bars in MNIST's format, as a machine with a GPU may not have the real images."""
    folder.mkdir()
    random = np.random.RandomState(0)
    for name, count in [("train", 300), ("t10k", 100)]:
        labels = random.randint(10, size=count).astype(np.uint8)
        images = random.randint(64, size=(count, 28, 28)).astype(np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        for kind, array in [("images-idx3", images), ("labels-idx1", labels)]:
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{name}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )


def run(name, folder, **settings):
    folder.mkdir()
    command = [sys.executable, "-c", LAUNCHER, "run", EXAMPLES / name, *ARGUMENTS.get(name, [])]
    environment = {**os.environ, **settings}
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    *lines, launches = process.stdout.splitlines(keepends=True)
    return UNREPEATABLE.sub("", "".join(lines)), int(launches)


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path):
    (tmp_path / "text").write_text("three trees, then the street. " * 20)
    write_images(tmp_path / "images")
    on_cpu, launches = run(name, tmp_path / "cpu", FLOWSTONE_CUDA="0")
    assert on_cpu and launches == 0
    on_gpu, launches = run(name, tmp_path / "gpu")
    # These two compute with constants alone, which the planner may fold.
    assert launches > 0 or name in ["sessions.py", "two_graphs.py"]

    actual, expected = NUMBER.split(on_gpu), NUMBER.split(on_cpu)
    assert actual[::2] == expected[::2]
    for ours, theirs in zip(actual[1::2], expected[1::2]):
        last_digit = 10.0 ** Decimal(theirs).as_tuple().exponent
        close = pytest.approx(float(theirs), rel=5e-3, abs=1.5 * last_digit)
        assert float(ours) == close, f"{on_gpu}\non the GPU, and on the CPU\n{on_cpu}"
