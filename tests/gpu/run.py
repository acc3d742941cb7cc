"""Runs the tests that use a GPU, and fails if none is usable. Arguments go to pytest."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Most of the time goes into compiling kernels, and each process holds a context on the card.
PROCESSES = min(8, len(os.sched_getaffinity(0)))

os.environ["FLOWSTONE_CUDA"] = "1"
require = [sys.executable, ROOT / "bench/require_gpu.py"]
test = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--numprocesses={PROCESSES}"]
test += [ROOT / "tests/gpu", ROOT / "tests/python/cuda", *sys.argv[1:]]
sys.exit(subprocess.call(require) or subprocess.call(test))
