"""Runs fuzzers one after another: `python run.py FUZZER FOLDER SECONDS [TARGET ...]`.

Each works in FOLDER/TARGET, which seeds.py has filled, and goes on past its findings. To see one:
`cd FOLDER/TARGET && FUZZ_TARGET=TARGET FUZZER findings/FILE`.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

TARGETS = ["table", "checkpoint", "records", "example", "csv", "wav", "graph"]
FLAGS = [
    *("-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"),
    *(
        "-timeout=20",
        "-rss_limit_mb=2000",
        "-max_len=16000",
        "-print_funcs=0",
        "-artifact_prefix=findings/",
    ),
    # With so many edges, weighing the inputs would take three quarters of the time.
    *("-entropic=0", "-detect_leaks=0"),
]
# Keeping and naming stacks is slow, and leaks are the business of `make sanitize`.
SANITIZER_OPTIONS = "symbolize=0:malloc_context_size=0:quarantine_size_mb=32:detect_leaks=0"


def fuzz(fuzzer, folder, seconds):
    """Gives the number of findings."""
    findings = folder / "findings"
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir()
    settings = {
        "FUZZ_TARGET": folder.name,
        "TMPDIR": str(folder),
        "ASAN_OPTIONS": SANITIZER_OPTIONS,
    }
    before, start = os.times(), time.monotonic()
    with open(folder / "log", "w") as log:
        command = [fuzzer, *FLAGS, f"-max_total_time={seconds}", "corpus"]
        subprocess.run(command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log)
    after = os.times()
    progress = re.findall(r"#(\d+): cov: (\d+)", (folder / "log").read_text(errors="replace"))
    if not progress:
        sys.exit(f"The fuzzer did not run: see {folder / 'log'}")
    cpu = sum(after[2:4]) - sum(before[2:4])
    count = sum(not path.name.startswith("slow-") for path in findings.iterdir())
    print(
        f"{folder.name}: {time.monotonic() - start:.0f} s, {cpu:.0f} s of CPU, "
        f"{progress[-1][0]} inputs, {progress[-1][1]} edges, {count} findings in {findings}",
        flush=True,
    )
    return count


if __name__ == "__main__":
    fuzzer, root = (Path(argument).resolve() for argument in sys.argv[1:3])
    counts = [fuzz(fuzzer, root / target, int(sys.argv[3])) for target in sys.argv[4:] or TARGETS]
    sys.exit(any(counts))
