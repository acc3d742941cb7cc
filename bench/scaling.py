"""Times the CNN's training on two single-threaded ranks against one, with the same batch on each.

Two ranks that exchange nothing show what the machine allows. The jobs take turns, and each figure
is the median of the rounds. A step's time is the mean in a round, so that waiting counts.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

RANK = Path(__file__).parent / "workloads" / "_cnn_rank.py"
TARGET = 1.7
JOBS = {
    "one rank": (1, "alone"),
    "two ranks, no exchange": (2, "alone"),
    "two ranks": (2, "together"),
}
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def run_job(ranks: int, mode: str, steps: int) -> dict[str, float]:
    program = [sys.executable, "-m", "flowstone", "run", str(RANK), mode, str(steps)]
    output = subprocess.check_output(
        ["mpiexec", "-n", str(ranks), *program], env={**os.environ, **AS_ROOT}
    )
    return json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=50)
    arguments = parser.parse_args()
    rounds = [
        {name: run_job(*job, arguments.steps) for name, job in JOBS.items()}
        for _ in range(arguments.rounds)
    ]
    for name, (ranks, mode) in JOBS.items():
        seconds = statistics.median(each[name]["seconds"] for each in rounds)
        gains = [ranks * each["one rank"]["seconds"] / each[name]["seconds"] for each in rounds]
        gain = statistics.median(gains)
        line = f"{name:24}{seconds * 1e3:6.1f} ms a step"
        if ranks > 1:
            line += f"  {gain:.2f}x ({min(gains):.2f} to {max(gains):.2f})"
        if mode == "together":
            line += f", target {TARGET}x" + (" MISSED" if gain < TARGET else "")
        print(line)
    print(f"{rounds[0]['two ranks']['bytes']:,} bytes of gradients a step on each rank")


if __name__ == "__main__":
    main()
