"""`flowstone run --profile`: records every run of the process, and reports when it ends."""

import atexit
import linecache
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from flowstone import _engine
from flowstone._profiling.chrome import chrome_trace, truncation_note
from flowstone._profiling.records import (
    INSTRUCTION,
    MOST_EVENTS,
    PLANNING,
    RUN,
    WAIT,
    Entry,
    Source,
    read_records,
)
from flowstone.cli._terminal import atomic_output, counted, printable

_LONGEST_OPS = 72
_LONGEST_SHAPES = 72
_LONGEST_CODE = 60


@dataclass
class _Total:
    calls: int = 0
    nanoseconds: float = 0
    flops: float = 0

    def add(self, entry: Entry, share: float = 1) -> None:
        self.calls += entry.calls
        self.nanoseconds += entry.nanoseconds * share
        self.flops += entry.flops * share


def _duration(nanoseconds: float) -> str:
    for unit, size in ("s", 1e9), ("ms", 1e6):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds / 1e3:.2f} us"


def _shortened(text: str, limit: int) -> str:
    """Loses the middle."""
    half = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:half]}...{text[-half:]}"


def _place(node: Source) -> str:
    file, _, line = node.origin.rpartition(":")
    place = f"{os.path.basename(file)}:{line}" if file else "(no source line)"
    return f"{place} (gradient)" if node.is_gradient else place


def _code(origin: str) -> str:
    file, _, line = origin.rpartition(":")
    code = linecache.getline(file, int(line)).strip() if file else ""
    return code if len(code) <= _LONGEST_CODE else f"{code[: _LONGEST_CODE - 3]}..."


def _table(title: str, rows: Iterable[tuple[str, _Total]], limit: int) -> Iterator[str]:
    ordered = sorted(rows, key=lambda row: -row[1].nanoseconds)
    whole = sum(total.nanoseconds for _, total in ordered) or 1
    if rest := [total for _, total in ordered[limit:]]:
        others = _Total(sum(each.calls for each in rest), sum(each.nanoseconds for each in rest))
        ordered[limit:] = [(f"({len(rest):,} more)", others)]
    yield ""
    yield f"{'time':>10} {'share':>6} {'calls':>10} {'each':>10} {'GFLOP/s':>8}  {title}"
    for label, total in ordered:
        gigaflops = total.flops / max(total.nanoseconds, 1)
        rate = f"{gigaflops:.1f}" if gigaflops >= 0.05 else ""
        yield (
            f"{_duration(total.nanoseconds):>10} {total.nanoseconds / whole:6.1%} "
            f"{total.calls:10,} {_duration(total.nanoseconds / total.calls):>10} {rate:>8}  {label}"
        )


def _by_op(instructions: Sequence[Entry]) -> Iterable[tuple[str, _Total]]:
    totals: dict[str, _Total] = defaultdict(_Total)
    for entry in instructions:
        totals[entry.op].add(entry)
    return ((_shortened(op, _LONGEST_OPS), total) for op, total in totals.items())


def _by_line(instructions: Sequence[Entry]) -> Iterable[tuple[str, _Total]]:
    totals: dict[tuple[str, str], _Total] = defaultdict(_Total)
    for entry in instructions:
        # The ops of a map share its time equally. Those fused into a product cost next to nothing.
        nodes = entry.nodes if entry.is_map else [entry.node]
        lines = [(_place(node), node.origin) for node in nodes]
        for line in dict.fromkeys(lines):
            totals[line].add(entry, lines.count(line) / len(lines))
    return ((f"{place}  {_code(origin)}", total) for (place, origin), total in totals.items())


def _by_instruction(instructions: Sequence[Entry]) -> Iterable[tuple[str, _Total]]:
    totals: dict[tuple[str, str, str, str], _Total] = defaultdict(_Total)
    for entry in instructions:
        totals[entry.op, entry.shapes, entry.node.name, _place(entry.node)].add(entry)
    for (op, shapes, name, place), total in totals.items():
        shown = _shortened(op, _LONGEST_OPS), _shortened(shapes, _LONGEST_SHAPES), name, place
        yield "  ".join(filter(None, shown)), total


def _overview(entries: Sequence[Entry], elapsed: int) -> Iterator[str]:
    runs = sum(entry.calls for entry in entries if entry.activity == PLANNING)
    yield f"flowstone profile: {_duration(elapsed)}, {counted(runs, 'run')}"
    own = [entry for entry in entries if entry.is_own_thread]
    others = [entry for entry in entries if not entry.is_own_thread]
    labels = {
        INSTRUCTION: "ops",
        WAIT: "waiting for queues",
        PLANNING: "planning",
        RUN: "between ops, the profiler included",
    }
    for group, suffix in (own, ""), (others, " (other threads)"):
        parts = {
            label + suffix: sum(entry.nanoseconds for entry in group if entry.activity == activity)
            for activity, label in labels.items()
        }
        if group is own:
            parts["outside Session.run"] = elapsed - sum(parts.values())
        for label, spent in parts.items():
            if spent > 0:
                yield f"{_duration(spent):>10} {spent / elapsed:6.1%}  {label}"


def report(entries: Sequence[Entry], elapsed: int, rows: int) -> Iterator[str]:
    yield from _overview(entries, elapsed)
    if instructions := [entry for entry in entries if entry.activity == INSTRUCTION]:
        yield from _table("by op", _by_op(instructions), rows)
        yield from _table("by source line", _by_line(instructions), rows)
        yield from _table("by instruction", _by_instruction(instructions), rows)


def profile_until_exit(rows: int, trace_path: str | None) -> None:
    profile = _engine.Profile(MOST_EVENTS if trace_path else 0)
    process = os.getpid()
    start = time.monotonic_ns()

    def say(line: str) -> None:
        # The program may have replaced sys.stderr.
        print(printable(line), file=sys.__stderr__)

    def finish() -> None:
        if os.getpid() != process:
            return
        _engine.profile_process(None)
        records = read_records(profile)
        for line in report(records.entries, time.monotonic_ns() - start, rows):
            say(line)
        if trace_path is None:
            return
        try:
            with atomic_output(trace_path) as file:
                file.write(chrome_trace(records, start).encode())
        except OSError as error:
            say(f"flowstone run: cannot write {trace_path}: {error.strerror}")
            sys.stdout.flush()
            os._exit(1)  # an exit handler has no other way to change the status
        note = f"; {truncation_note(records.dropped_events)}" if records.dropped_events else ""
        say("")
        say(f"wrote {trace_path}{note}")

    # This comes after the program's threads and its own exit handlers.
    atexit.register(finish)
    os.register_at_fork(after_in_child=lambda: _engine.profile_process(None))
    _engine.profile_process(profile)
