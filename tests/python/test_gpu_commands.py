"""What becomes of the extension, and of the commands that want a GPU, where there is none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from flowstone import _engine

ROOT = Path(__file__).parents[2]


def test_the_extension_links_to_nothing_of_nvidias():
    needed = subprocess.check_output(["ldd", _engine.__file__], text=True)
    assert "libc.so" in needed
    assert not re.search(r"lib(cuda|cublas|cudnn|nvrtc)", needed)


@pytest.mark.parametrize("script", ["tests/gpu/run.py", "bench/run_gpu.py"])
def test_a_command_fails_without_a_gpu(script):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, ROOT / script]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("No GPU is usable: ")
