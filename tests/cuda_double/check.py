"""Runs the GPU's tests on the double, then gives NVRTC every kernel that they generated.

Usage: check.py BUILD_FOLDER PROCESSES
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from real_nvrtc import ARCHITECTURES, compile_all

ROOT = Path(__file__).parents[2]


def compile_recorded(build: Path, processes: int) -> int:
    """Not on the double: NVRTC loads any driver that it finds, and uses its private parts."""
    library = build / "cuda_double/real_nvrtc"
    if not library.exists():
        print("Skipped compiling the kernels: libnvrtc.so.13 was not found beside its header.")
        return 0
    kernels = sorted(build.glob("cuda_double/sources/*.cu"))
    failures = compile_all(library.resolve(), kernels, processes) if kernels else ["No kernels."]
    verdict = f"NVRTC compiled {len(kernels)} kernels for {' and '.join(ARCHITECTURES)}."
    print("\n".join(failures) or verdict)
    return 1 if failures else 0


def main(build: Path, processes: int) -> int:
    run = build / "cuda_double/run"
    if not run.exists():
        print("Skipped the CUDA back end's tests: it was not built, for want of CUDA's headers.")
        return 0

    sources = build / "cuda_double/sources"
    shutil.rmtree(sources, ignore_errors=True)
    os.environ["CUDA_DOUBLE_SOURCES"] = str(sources)
    print("Testing the CUDA back end on the test double, not on a GPU.", flush=True)
    pytest = [sys.executable, "-m", "pytest", "-q", f"--numprocesses={processes}"]
    statuses = [
        subprocess.call([run, build / "cuda_tests", "--gtest_brief=1"]),
        subprocess.call([run, *pytest, ROOT / "tests/python/cuda"]),
        compile_recorded(build, processes),
    ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), int(sys.argv[2])))
