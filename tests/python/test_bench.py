"""The benchmark runner's verdicts, against stand-ins for TensorFlow that report set figures."""

import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parents[2] / "bench" / "run.py"


def run_beside(folder, body):
    peer = folder / "peer"
    peer.write_text(f"#!{sys.executable}\nfrom _timing import report, turns\n{body}\n")
    peer.chmod(0o755)
    options = ["--rounds", "2", "--seconds", "0", "--tf1", peer]
    command = [sys.executable, RUN, "scalar_loop", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_peer_with_the_same_loss_is_compared(tmp_path):
    process = run_beside(tmp_path, "for _ in turns(): report(loss=1.9375, seconds=0.25)")
    assert process.returncode == 0, process.stderr
    assert "250.00 ms" in process.stdout
    assert "x tf1 (target" in process.stdout


def test_a_peer_with_another_loss_fails_the_run(tmp_path):
    process = run_beside(tmp_path, "for _ in turns(): report(loss=1.95, seconds=0.25)")
    assert process.returncode == 1
    assert "LOSSES DIFFER" in process.stdout


def test_a_peer_that_crashes_has_its_error_shown(tmp_path):
    process = run_beside(tmp_path, "for _ in turns(): raise MemoryError('no room')")
    assert process.returncode == 1
    assert "no room" in process.stderr
