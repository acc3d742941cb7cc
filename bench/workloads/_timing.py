"""How every runtime's script takes its times and hands them to run.py.

By itself a script measures once. Under run.py it stays alive and measures whenever its turn comes.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

SECONDS = float(os.environ.get("BENCH_SECONDS", 2))
TAKES_TURNS = "BENCH_TURNS" in os.environ
ON_GPU = os.environ.get("BENCH_DEVICE") == "gpu"
CHECKED_STEPS = 5


def await_turn() -> bool:
    """Returns whether there is another turn."""
    if not TAKES_TURNS:
        return True
    print("waiting", flush=True)
    return bool(sys.stdin.readline())


def turns() -> Iterator[None]:
    while await_turn():
        yield
        if not TAKES_TURNS:
            break


def report(**figures: Any) -> None:
    # getrusage would count the parent's memory too.
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps({**figures, "peak_mib": peak // 1024}), flush=True)


def time_calls(call: Callable[[Any], object], arguments: Sequence[Any], least: int) -> list[float]:
    """Goes round the arguments for SECONDS, and for at least `least` calls."""
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    for argument in itertools.cycle(arguments):
        start = time.perf_counter()
        call(argument)
        end = time.perf_counter()
        times.append(end - start)
        if end > deadline and len(times) >= least:
            break
    return times


def measure_steps(
    step: Callable[[Any], object],
    loss: Callable[[Any], Any],
    batches: Sequence[Any],
    wait: Callable[[], object] = lambda: None,
    **facts: Any,
) -> None:
    """Reports the loss after a few steps, the time of the first, and the median of later ones.

    A step may return before a GPU has done its work, and `wait` returns only afterwards.
    """

    def run_through(some: Sequence[Any]) -> None:
        for batch in some:
            step(batch)
        if ON_GPU:
            wait()

    start = time.perf_counter()
    run_through(batches[:1])
    first = time.perf_counter() - start
    for i in range(1, CHECKED_STEPS):
        step(batches[i % len(batches)])
    value = float(loss(batches[0]))
    for _ in turns():
        if ON_GPU:
            seconds = statistics.median(time_calls(run_through, [batches], least=3)) / len(batches)
        else:
            seconds = statistics.median(time_calls(step, batches, least=3))
        report(loss=value, seconds=seconds, first_seconds=first, **facts)
