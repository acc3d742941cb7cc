import re
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ranks import run_file

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def run_example(name, *arguments):
        command = [sys.executable, "-m", "flowstone", "run", EXAMPLES / name, *arguments]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process

    return run_example


def test_two_graphs(run):
    assert run("two_graphs.py").stdout == "first [0.]\nsecond [1.]\n"


def test_sessions(run):
    process = run("sessions.py")
    assert process.stdout.count("[3. 5.]") == 4
    assert "softly placed [ 6. 10.]" in process.stdout
    assert re.search(r"doubled.*CPU:0", process.stdout + process.stderr)


def test_linear_regression(run, tmp_path):
    slope, intercept = re.search(
        r"y = (\S+) x \+ (\S+)", run("linear_regression.py").stdout
    ).groups()
    assert (float(slope), float(intercept)) == pytest.approx((2, 10), abs=0.15)
    assert (tmp_path / "linear_regression.png").read_bytes().startswith(b"\x89PNG")


def test_losses_and_decay(run, tmp_path):
    run("losses_and_decay.py", "--logdir", "log")
    log = EventAccumulator(str(tmp_path / "log")).Reload()
    rates = [event.value for event in log.Scalars("learning rate")]
    assert rates == pytest.approx([0.2 * 0.5 ** (step // 100) for step in range(301)])
    losses = log.Scalars("loss")
    assert losses[-1].value < losses[0].value / 10


def test_fashion_mnist(run, tmp_path):
    output = run("fashion_mnist.py", "--steps", "20", "--logdir", "log").stdout
    assert float(re.search(r"test accuracy (\S+)%", output)[1]) > 60
    log = EventAccumulator(str(tmp_path / "log")).Reload()
    assert len(log.Scalars("loss")) == 20
    assert len(log.Tags()["histograms"]) == 4
    assert "Conv2D" in {node.op for node in log.Graph().node}


def test_char_rnn(run, tmp_path):
    (tmp_path / "text").write_text("three trees, then the street. " * 20)
    output = run("char_rnn.py", "--text", "text", "--steps", "100", "--units", "32").stdout
    # Which letter follows a "t" or an "e" depends on earlier ones, so the fed state matters.
    assert "three trees, then the street. " in output.splitlines()[-1]


def test_physics_informed(run):
    output = run("physics_informed.py", "--steps", "600", "--points", "200").stdout
    assert float(re.search(r"exact solution (\S+)", output)[1]) < 0.03


def test_csv_queue(run):
    output = run("csv_queue.py").stdout
    assert output == "the data ended after 150 steps\ny = 3.00 a -2.00 b +1.00\n"


def test_dataset_records(run):
    output = run("dataset_records.py").stdout
    assert output.count("epoch") == 3
    assert float(re.findall(r"test accuracy (\S+)", output)[-1]) > 0.9


def test_distributed(tmp_path):
    for first, last in [(0, 30), (30, 60)]:
        job = run_file(2, EXAMPLES / "distributed.py", "--steps", last, cwd=tmp_path)
        assert job.returncode == 0, job.stderr
        assert f"2 ranks began at step {first}:" in job.stdout
    assert float(re.search(r"test accuracy (\S+)%", job.stdout)[1]) > 72
