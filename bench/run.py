"""Times TensorFlow 1.x scripts on flowstone and on its peers, each at its default settings.

A workload is a script in workloads/ whose last line of output is a JSON object with "loss",
"seconds" and "target", which is a ratio or a text. The runtimes take turns, so a change in the
machine's load hits them alike.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

BENCH = Path(__file__).parent
WORKLOADS = {path.stem: path for path in sorted(BENCH.glob("workloads/[!_]*.py"))}
START_UP = "start_up"
START_UP_TARGET = 2
LOSS_TOLERANCE = 1e-3

Command = list[str]


def run(command: Command) -> tuple[str, float]:
    """The command's output and the time that it took."""
    start = time.perf_counter()
    try:
        process = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
    return process.stdout, time.perf_counter() - start


def as_duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def print_row(name: str, cells: list[str], remark: str) -> None:
    print(f"{name:20}{''.join(f'{cell:>12}' for cell in cells)}  {remark}".rstrip(), flush=True)


def compare_workload(name: str, runtimes: dict[str, Command], rounds: int) -> bool:
    """Prints the workload's row, and returns whether all losses agreed."""
    results: dict[str, list[Any]] = {runtime: [] for runtime in runtimes}
    for _ in range(rounds):
        for runtime, command in runtimes.items():
            output, _ = run([*command, str(WORKLOADS[name])])
            results[runtime].append(json.loads(output.splitlines()[-1]))

    ours, *peers = (statistics.median(r["seconds"] for r in each) for each in results.values())
    first = results["flowstone"][0]
    losses = {runtime: [r["loss"] for r in each] for runtime, each in results.items()}
    agree = all(
        math.isclose(loss, first["loss"], rel_tol=LOSS_TOLERANCE)
        for each in losses.values()
        for loss in each
    )
    remark = ""
    if not agree:
        remark = f"LOSSES DIFFER: {losses}"
    elif peers:
        target = first["target"] if isinstance(first["target"], str) else f"{first['target']}x"
        remark = f"{min(peers) / ours:.2f}x as fast as the best peer (target {target})"
    print_row(name, [as_duration(seconds) for seconds in (ours, *peers)], remark)
    return agree


def compare_start_up(runtimes: dict[str, Command], rounds: int) -> None:
    commands = [[sys.executable, "-c", "import numpy"]]
    commands += [[*command, str(BENCH / "first_result.py")] for command in runtimes.values()]
    # An extra first round fills the caches.
    times = [[run(command)[1] for command in commands] for _ in range(1 + rounds)][1:]
    numpy, ours, *peers = map(statistics.median, zip(*times))
    remark = f"{ours / numpy:.2f}x as long as `import numpy` (target {START_UP_TARGET}x)"
    print_row(START_UP, [as_duration(seconds) for seconds in (ours, *peers)], remark)


def main() -> int:
    names = [*WORKLOADS, START_UP]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    runtimes = {"flowstone": [sys.executable, "-m", "flowstone", "run"]}
    for peer in arguments.peer:
        name, _, python = peer.partition("=")
        if not python or name in runtimes:
            parser.error(f"--peer takes NAME=PYTHON with a new name, not {peer}")
        runtimes[name] = [python]
    if not arguments.peer:
        print("There are no peers to compare with. `make peers` installs them.")

    print_row(f"median of {arguments.rounds}", list(runtimes), "")
    agree = True
    for name in arguments.workloads:
        if name == START_UP:
            compare_start_up(runtimes, arguments.rounds)
        else:
            agree &= compare_workload(name, runtimes, arguments.rounds)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
