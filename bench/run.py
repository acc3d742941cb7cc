"""Times flowstone beside its peers, and holds the figures against their targets.

A workload is a TF1 script in workloads/, which flowstone and TensorFlow run as it is. The steps
among them are also written for the other peers, in peers/. The runtimes take turns, so a change in
the machine's load hits them alike, and their losses must agree.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from sweep import Dense, aligned_floats, our_calls
from workers import BENCH, Command, Report, run, take_turns

STEPS = [
    "linear_regression",
    "mlp",
    "cnn",
    "resnet",
    "resnet_inference",
    "char_rnn",
    "pinn",
    "transformer",
]
CHANGING_SHAPES = ["mlp", "cnn", "char_rnn", "pinn", "transformer"]
OTHER_WORKLOADS = ["scalar_loop", "records", "jpeg", "csv_queue"]
PEERS = ["tf1", "tf2", "tf2-eigen", "torch", "jax", "onnxruntime"]
FLOWSTONE: Command = [sys.executable, "-m", "flowstone", "run"]
# Otherwise glibc hands large tensors back, and PyTorch pays for their pages at every step.
KEEP_FREED_MEMORY = [f"MALLOC_TRIM_THRESHOLD_={2**30}", f"MALLOC_MMAP_THRESHOLD_={2**25}"]

MEAN_TARGET = 1.5
SHAPES_TARGET = 1.2
START_UP_TARGET = 2
LOSS_TOLERANCE = 1e-3

Results = dict[str, list[Report]]


def script(name: str) -> Path:
    return BENCH / "workloads" / f"{name}.py"


def commands_for(name: str, options: argparse.Namespace, numbers: Path) -> dict[str, Command]:
    """Those of the chosen runtimes that are installed and have the workload."""
    tf1_script = BENCH / "first_result.py" if name == "start_up" else script(name)
    commands = {"flowstone": [*FLOWSTONE, tf1_script]}
    if options.tf1:
        commands["tf1"] = [options.tf1, tf1_script]
    if options.tf2:
        commands["tf2"] = ["TF_ENABLE_ONEDNN_OPTS=1", options.tf2, tf1_script]
    if options.tf2 and name in STEPS:
        commands["tf2-eigen"] = ["TF_ENABLE_ONEDNN_OPTS=0", options.tf2, tf1_script]
    if options.others and name in STEPS:
        for peer in ["torch", "jax"] + ["onnxruntime"] * (name == "resnet_inference"):
            path = BENCH / "peers" / f"with_{peer}.py"
            commands[peer] = [*KEEP_FREED_MEMORY, options.others, path, name, numbers]
    return {each: commands[each] for each in ["flowstone", *options.peers] if each in commands}


def median(reports: list[Report], figure: str = "seconds") -> float:
    return statistics.median(report[figure] for report in reports)


def as_duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_row(name: str, cells: list[str], remark: str = "") -> None:
    print(f"{name:18}{''.join(f'{cell:>13}' for cell in cells)}  {remark}".rstrip(), flush=True)


def measure_peak() -> float:
    """The best FLOP/s of any one float32 matmul, in NumPy or flowstone, that stays in cache."""
    case = Dense(1024, 128, 256)
    x, w, y = (aligned_floats(shape, case.dtype) for shape in case.shapes())
    calls = [our_calls(case, [x, w, y], threads=0)[0], partial(np.matmul, x, w, y)]
    best = min(min(timeit.repeat(call, number=1, repeat=300)) for call in calls)
    return 2 * y.size * case.terms() / best


def losses_agree(results: Results) -> bool:
    losses = [report["loss"] for reports in results.values() for report in reports]
    return all(math.isclose(loss, losses[0], rel_tol=LOSS_TOLERANCE) for loss in losses)


def speed_up(results: Results) -> float:
    ours, *peers = map(median, results.values())
    return min(peers) / ours


def remark_on(results: Results) -> str:
    if not losses_agree(results):
        losses = {runtime: reports[0]["loss"] for runtime, reports in results.items()}
        return f"LOSSES DIFFER: {losses}"
    if len(results) == 1:
        return ""
    best = min(list(results)[1:], key=lambda peer: median(results[peer]))
    ratio, target = speed_up(results), results["flowstone"][0]["target"]
    if not isinstance(target, str):
        target = f"{target}x {verdict(ratio >= target)}"
    return f"{ratio:.2f}x {best} (target {target})"


def time_start_up(commands: dict[str, Command], rounds: int) -> tuple[dict[str, float], str]:
    commands = {**commands, "numpy": [sys.executable, "-c", "import numpy"]}
    # An extra first round fills the caches.
    times = [[run(command) for command in commands.values()] for _ in range(1 + rounds)][1:]
    medians = dict(zip(commands, map(statistics.median, zip(*times))))
    ratio = medians["flowstone"] / medians["numpy"]
    target = f"{START_UP_TARGET}x {verdict(ratio <= START_UP_TARGET)}"
    return medians, f"{ratio:.2f}x as long as `import numpy` (target {target})"


def print_summary(steps: dict[str, Results], peak: float) -> None:
    if ratios := [speed_up(results) for results in steps.values() if len(results) > 1]:
        mean = statistics.geometric_mean(ratios)
        target = f" (target {MEAN_TARGET}x {verdict(mean >= MEAN_TARGET)})"
        print(
            f"\nGeometric mean of {len(ratios)} steps against their best peers: {mean:.2f}x", end=""
        )
        print(target if len(ratios) == len(STEPS) else "")

    print(f"\nThe peak, the fastest matmul seen, is {peak / 1e9:.0f} GFLOP/s.")
    print_row("", ["MFLOP", "GFLOP/s", "of the peak", "peak memory", "tf1", "first run", "tf1"])
    for name, results in steps.items():
        ours, flops = results["flowstone"][-1], results["flowstone"][0]["flops"]
        rate = flops / median(results["flowstone"])
        cells = (
            [f"{flops / 1e6:.0f}", f"{rate / 1e9:.1f}", f"{rate / peak:.0%}"]
            if flops
            else ["-"] * 3
        )
        tf1 = results["tf1"][-1] if "tf1" in results else None
        cells += [f"{each['peak_mib']} MiB" if each else "-" for each in (ours, tf1)]
        cells += [as_duration(each["first_seconds"]) if each else "-" for each in (ours, tf1)]
        remark = ""
        if tf1:
            remark = f"memory {verdict(ours['peak_mib'] < tf1['peak_mib'])}, "
            remark += f"first run {verdict(ours['first_seconds'] <= tf1['first_seconds'])}"
        print_row(name, cells, remark)


def compare_shapes(names: list[str], options: argparse.Namespace) -> None:
    print()
    print_row("changing shapes", ["fixed", "cycling", "never seen"])
    for name in names:
        commands = {name: ["BENCH_SHAPES=1", *FLOWSTONE, script(name)]}
        reports = take_turns(commands, options.rounds, options.seconds)[name]
        ratios = [median(reports, "cycling"), median(reports, "unseen")]
        cells = [as_duration(median(reports)), *(f"{ratio:.2f}x" for ratio in ratios)]
        print_row(name, cells, f"target {SHAPES_TARGET}x {verdict(max(ratios) <= SHAPES_TARGET)}")


def parse_options() -> argparse.Namespace:
    names = [*STEPS, *OTHER_WORKLOADS, "start_up"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--tf1", metavar="PYTHON", help="a Python with TensorFlow 1.14")
    parser.add_argument("--tf2", metavar="PYTHON", help="a Python with TensorFlow 2")
    parser.add_argument("--others", metavar="PYTHON", help="one with PyTorch, JAX and ONNX Runtime")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="only these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a turn")
    parser.add_argument("--no-shapes", action="store_true", help="leave out changing shapes")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not (options.tf1 or options.tf2 or options.others):
        print("There are no peers to compare with. `make peers` installs them.")
    steps, peaks, agree = {}, [], True
    with tempfile.TemporaryDirectory() as folder:
        numbers = Path(folder, "numbers.pickle")
        commands = {name: commands_for(name, options, numbers) for name in options.workloads}
        columns = [
            each for each in ["flowstone", *PEERS] if any(each in row for row in commands.values())
        ]
        print_row(f"median of {options.rounds}", columns)
        for name in options.workloads:
            if name in STEPS:
                peaks.append(measure_peak())
                run([f"BENCH_EXPORT={numbers}", *FLOWSTONE, script(name)])
            if name == "start_up":
                times, remark = time_start_up(commands[name], options.rounds)
            else:
                results = take_turns(commands[name], options.rounds, options.seconds)
                times = {runtime: median(reports) for runtime, reports in results.items()}
                remark = remark_on(results)
                agree &= losses_agree(results)
                if name in STEPS:
                    steps[name] = results
            print_row(
                name,
                [as_duration(times[each]) if each in times else "-" for each in columns],
                remark,
            )
    if steps:
        print_summary(steps, max(peaks))
    if not options.no_shapes and (names := [name for name in steps if name in CHANGING_SHAPES]):
        compare_shapes(names, options)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
