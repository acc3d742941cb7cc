"""Times the steps on a GPU, beside those peers that can use it, with TF32 off in all of them.

A time covers twenty steps and the wait for the last of them. Flowstone and PyTorch upload each
batch from the host, and JAX finds it on the GPU. Every loss must agree with flowstone's on the CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from run import (
    FLOWSTONE,
    STEPS,
    Results,
    as_duration,
    losses_agree,
    median,
    print_row,
    script,
    verdict,
)
from workers import BENCH, Command, run, take_turns

# How many times faster than eager PyTorch each training step is meant to be.
TARGETS = {name: 1 for name in STEPS if name != "resnet_inference"}
TARGETS |= {"mlp": 2, "char_rnn": 2, "pinn": 2}
CONVOLUTIONAL = ["cnn", "resnet", "resnet_inference"]

ON_CPU = ["CUDA_VISIBLE_DEVICES="]
ON_GPU = ["BENCH_DEVICE=gpu"]
# The runtimes are alive together, so none may take all the memory.
PEER_SETTINGS = [
    *ON_GPU,
    "NVIDIA_TF32_OVERRIDE=0",
    "JAX_DEFAULT_MATMUL_PRECISION=highest",
    "TF_FORCE_GPU_ALLOW_GROWTH=true",
    "XLA_PYTHON_CLIENT_PREALLOCATE=false",
]
# Each fails unless the peer is installed and has a GPU. TensorFlow 1.14 predates today's cards.
PROBES = {
    "torch": "import torch; assert torch.cuda.is_available()",
    "jax": "import jax; jax.devices('gpu')",
    "onnxruntime": "import onnxruntime; assert onnxruntime.get_device() == 'GPU'",
    "tf2": "import tensorflow as tf; assert tf.config.list_physical_devices('GPU')",
}


def find_peers(options: argparse.Namespace) -> dict[str, str]:
    """The Python of each chosen peer that has a GPU."""
    found = {}
    for peer in options.peers:
        python = options.tf2 if peer == "tf2" else options.others
        probe = ["env", *PEER_SETTINGS, python, "-c", PROBES[peer]]
        if python and subprocess.run(probe, capture_output=True).returncode == 0:
            found[peer] = python
        else:
            print(f"Leaving out {peer}, which is not installed or has no GPU.")
    return found


def commands_for(name: str, peers: dict[str, str], numbers: Path) -> dict[str, Command]:
    commands: dict[str, Command] = {
        "flowstone": [*ON_GPU, *FLOWSTONE, script(name)],
        "on the CPU": [*ON_CPU, *FLOWSTONE, script(name)],
    }
    for peer, python in peers.items():
        if peer == "tf2":
            commands[peer] = [*PEER_SETTINGS, python, script(name)]
        elif peer != "onnxruntime" or name == "resnet_inference":
            path = BENCH / "peers" / f"with_{peer}.py"
            commands[peer] = [*PEER_SETTINGS, python, path, name, numbers]
        # Without TF32, either layout can be cuDNN's faster one.
        if peer == "torch" and name in CONVOLUTIONAL:
            commands["torch-nchw"] = ["BENCH_NCHW=1", *commands[peer]]
    return commands


def remark_on(name: str, results: Results) -> str:
    if not losses_agree(results):
        return f"LOSSES DIFFER: { {runtime: each[0]['loss'] for runtime, each in results.items()} }"
    if "torch" not in results:
        return ""
    theirs = min(median(results[each]) for each in ["torch", "torch-nchw"] if each in results)
    ratio, target = theirs / median(results["flowstone"]), TARGETS.get(name)
    against = f" (target {target}x {verdict(ratio >= target)})" if target else ""
    return f"{ratio:.2f}x torch{against}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=STEPS, help=f"any of {', '.join(STEPS)}")
    parser.add_argument("--tf2", metavar="PYTHON", default="", help="a Python with TensorFlow 2")
    parser.add_argument(
        "--others", metavar="PYTHON", default="", help="one with PyTorch, JAX and ONNX Runtime"
    )
    parser.add_argument("--peers", nargs="*", choices=PROBES, default=PROBES, help="only these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a turn")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(STEPS):
        parser.error(f"no such workload on a GPU: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    os.environ["FLOWSTONE_CUDA"] = "1"
    if subprocess.run([sys.executable, BENCH / "require_gpu.py"]).returncode != 0:
        return 1
    peers, agree = find_peers(options), True
    with tempfile.TemporaryDirectory() as folder:
        numbers = Path(folder, "numbers.pickle")
        commands = {name: commands_for(name, peers, numbers) for name in options.workloads}
        columns = list(dict.fromkeys(each for row in commands.values() for each in row))
        print_row(f"median of {options.rounds}", [*columns, "first step"])
        for name in options.workloads:
            if peers:
                run([*ON_CPU, f"BENCH_EXPORT={numbers}", *FLOWSTONE, script(name)])
            results = take_turns(commands[name], options.rounds, options.seconds)
            agree &= losses_agree(results)
            cells = [as_duration(median(results[c])) if c in results else "-" for c in columns]
            cells.append(as_duration(results["flowstone"][0]["first_seconds"]))
            print_row(name, cells, remark_on(name, results))
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
