"""One rank's failure ends the job, and a restart loses only the steps since the last checkpoint."""

import time
from pathlib import Path

import numpy as np
import pytest

from ranks import run_file

SCRIPT = Path(__file__).with_name("interrupted_training.py")


def train(folder, *arguments):
    """Returns the job, and the step at which its ranks began."""
    folder.mkdir(exist_ok=True)
    job = run_file(2, SCRIPT, *arguments, cwd=folder, env={"TMPDIR": str(folder)}, timeout=30)
    (began,) = {int((folder / f"began{rank}").read_text()) for rank in range(2)}
    return job, began


@pytest.mark.parametrize(
    ("loop", "faults"),
    [
        ("session", [("raise", 1), ("exit", 0), ("kill", 1)]),
        ("estimator", [("raise", 0), ("exit", 1), ("kill", 0)]),
    ],
)
def test_a_job_that_keeps_failing_reaches_the_weights_of_an_unbroken_one(tmp_path, loop, faults):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    job, _ = train(whole, loop)
    assert job.returncode == 0, job.stderr

    for checkpoint, (fault, rank) in zip([0, 4, 8], faults):
        job, began = train(broken, loop, fault, rank, checkpoint + 6)
        assert job.returncode != 0, fault
        assert began == checkpoint
        assert (fault == "raise") == ("the disk is on fire" in job.stderr), job.stderr
        assert time.monotonic() - float((broken / "failed").read_text()) < 10
        assert not list(broken.glob("weights*"))

    job, began = train(broken, loop)
    assert (job.returncode, began) == (0, 12), job.stderr
    for rank in range(2):
        weights = np.load(broken / f"weights{rank}.npy")
        np.testing.assert_array_equal(weights, np.load(whole / "weights0.npy"))


def test_a_finished_estimator_is_skipped_on_every_rank(tmp_path):
    train(tmp_path, "estimator")
    for rank in range(2):
        (tmp_path / f"weights{rank}.npy").unlink()
    job, _ = train(tmp_path, "estimator")
    assert job.returncode == 0, job.stderr
    assert not list(tmp_path.glob("weights*"))
