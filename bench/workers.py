"""Runs the runtimes' scripts side by side, one at a time, as workloads/_timing.py expects."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

BENCH = Path(__file__).parent
# Long enough for the threads of the last runtime to stop spinning.
PAUSE = 0.05

# A command may begin with settings, NAME=VALUE.
Command = list[str | Path]
Report = dict[str, Any]


def fail(command: Command, errors: str) -> None:
    sys.exit(f"{' '.join(map(str, command))} failed:\n{errors}")


def run(command: Command) -> float:
    """Returns the time that the command took."""
    start = time.perf_counter()
    process = subprocess.run(["env", *command], capture_output=True, text=True)
    if process.returncode != 0:
        fail(command, process.stderr)
    return time.perf_counter() - start


class Worker:
    def __init__(self, command: Command, seconds: float, stack: ExitStack) -> None:
        self.command = command
        self.reports: list[Report] = []
        self.errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        path = filter(None, [str(BENCH / "workloads"), os.environ.get("PYTHONPATH")])
        settings = ["BENCH_TURNS=1", f"BENCH_SECONDS={seconds}", f"PYTHONPATH={':'.join(path)}"]
        self.process: Any = stack.enter_context(
            subprocess.Popen(
                ["env", *settings, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.errors,
                text=True,
            )
        )

    def wait(self) -> None:
        for line in self.process.stdout:
            if line == "waiting\n":
                return
            if line.startswith("{"):
                self.reports.append(json.loads(line))
        self.process.wait()
        self.errors.seek(0)
        fail(self.command, self.errors.read())

    def measure(self) -> None:
        """Gives turns until the worker reports. It may spend one on warming up."""
        count = len(self.reports)
        time.sleep(PAUSE)
        while len(self.reports) == count:
            print(file=self.process.stdin, flush=True)
            self.wait()


def take_turns(
    commands: dict[str, Command], rounds: int, seconds: float
) -> dict[str, list[Report]]:
    """Each command's report of each round. They start together, and are timed alone."""
    with ExitStack() as stack:
        workers = {name: Worker(command, seconds, stack) for name, command in commands.items()}
        for worker in workers.values():
            worker.wait()
        for worker in [*workers.values()] * rounds:
            worker.measure()
        for worker in workers.values():
            worker.process.stdin.close()
    return {name: worker.reports for name, worker in workers.items()}
