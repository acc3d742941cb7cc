"""flowstone.horovod, alone and on real ranks."""

import sys
from pathlib import Path

import numpy as np
import pytest

import flowstone as tf
import flowstone.horovod as hvd
from flowstone.horovod._job import share_of_cores
from launching import python
from ranks import mpiexec, run_file


@pytest.fixture
def alone():
    hvd.init()
    yield
    hvd.shutdown()


def test_three_ranks_and_what_they_save(tmp_path):
    script = Path(__file__).parent / "on_ranks" / "api.py"
    job = run_file(3, script, tmp_path)
    assert job.returncode == 0, job.stdout + job.stderr
    assert len(list(tmp_path.glob("passed_*"))) == 3

    with tf.Session() as session:
        model = tf.saved_model.loader.load(session, ["serve"], str(tmp_path / "model"))
        signature = model.signature_def["serving_default"]
        assert session.run(signature.outputs["y"].name, {signature.inputs["x"].name: 5}) == 15
    with tf.Graph().as_default(), tf.Session() as session:
        checkpoint = tf.train.latest_checkpoint(str(tmp_path / "session"))
        tf.train.import_meta_graph(f"{checkpoint}.meta").restore(session, checkpoint)
        assert session.run(tf.train.get_global_step()) == 6


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        ("1 / 0", 1, "ZeroDivisionError: division by zero"),
        ("sys.exit(3)", 3, "rank 1 exited with status 3"),
        (
            "try: tf.Session().run(hvd.allreduce(1), options=tf.RunOptions(timeout_in_ms=50))\n"
            "        except tf.errors.DeadlineExceededError: pass",
            1,
            "rank 1 left a collective unfinished",
        ),
    ],
    ids=["exception", "exit", "timeout"],
)
def test_a_failure_ends_ranks_that_are_in_no_collective(failure, status, words):
    program = f"""
import sys, time, flowstone as tf, flowstone.horovod as hvd
hvd.init()
try:
    if hvd.rank() == 1:
        {failure}
    else:
        time.sleep(1000)
finally:
    hvd.shutdown()
"""
    job = mpiexec(2, sys.executable, "-c", program)
    assert job.returncode == status
    assert words in job.stderr


WITHOUT_MPI4PY = """
import sys
sys.modules["mpi4py"] = None
import flowstone as tf
tf.install_as_tensorflow()
import horovod.tensorflow as hvd
from horovod import tensorflow as same
assert hvd is same is sys.modules["flowstone.horovod"]
hvd.init()
print(hvd.size(), tf.Session().run(hvd.allreduce(2.0)))
import horovod.tensorflow.keras
"""


def test_only_a_launcher_needs_mpi4py(monkeypatch):
    job = python("-c", WITHOUT_MPI4PY)
    assert job.stdout == "1 2.0\n"
    assert "horovod.tensorflow.keras is refused" in job.stderr
    monkeypatch.setenv("PMI_SIZE", "2")
    assert "flowstone[mpi]" in python("-c", WITHOUT_MPI4PY).stderr


def test_the_launcher_of_another_mpi_is_noticed():
    program = """
import os, mpi4py.MPI, flowstone.horovod as hvd
os.environ["OMPI_COMM_WORLD_SIZE"] = "4"
hvd.init()
"""
    job = mpiexec(1, sys.executable, "-c", program)
    assert "started 4 ranks, but MPI finds this one alone" in job.stderr


def test_one_rank(alone):
    assert (hvd.rank(), hvd.size(), hvd.local_rank(), hvd.local_size()) == (0, 1, 0, 1)
    v = tf.Variable([1.0, 2.0])
    step = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.25)).minimize(v * v)
    results = [hvd.allreduce(v), hvd.allgather(v), hvd.broadcast(v, 0)]
    assert [result.shape.as_list() for result in results] == [[2], [None], [2]]
    hooks = [hvd.BroadcastGlobalVariablesHook(0)]
    with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
        session.run(step)
        np.testing.assert_array_equal(session.run(results), [[0.5, 1]] * 3)
        assert hvd.broadcast_object({"a": 1}) == {"a": 1}


def test_refusals(alone):
    for refused in (
        lambda: hvd.allreduce(1.0, op=hvd.Adasum),
        lambda: hvd.allreduce(1.0, process_set=[0]),
        lambda: hvd.init([0, 1]),
        lambda: hvd.elastic.run(print),
    ):
        with pytest.raises(NotImplementedError, match="is refused"):
            refused()
    with pytest.raises(ValueError, match="not both"):
        hvd.allreduce(1.0, average=True, op=hvd.Sum)
    with pytest.raises(ValueError, match="real numbers"):
        hvd.allreduce("text")
    with pytest.raises(TypeError, match="string"):
        hvd.allgather(["text"])
    hvd.shutdown()
    with pytest.raises(ValueError, match=r"hvd\.init"):
        hvd.allreduce(1.0)


@pytest.mark.parametrize(
    ("ranks", "quota", "share"),
    [
        ([range(8)] * 2, 0, 4),
        ([range(9)] * 3, 0, 3),
        ([range(2)] * 4, 0, 1),
        ([range(4), range(4, 8)], 0, 4),
        ([range(8), range(8, 16)] * 2, 0, 4),
        ([range(64)] * 2, 6, 3),
    ],
)
def test_ranks_share_the_cores(ranks, quota, share):
    assert share_of_cores(set(ranks[0]), list(map(set, ranks)), quota) == share


def test_check_knows_horovod(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import horovod.tensorflow as hvd\nimport horovod.torch\nhvd.init()\nhvd.join()\nhvd.no()\n"
    )
    assert python("-m", "flowstone", "check", script).stdout.splitlines()[:-1] == [
        f"{script}:2: horovod.torch is refused",
        f"{script}:4: horovod.tensorflow.join is refused",
        f"{script}:5: horovod.tensorflow.no is missing",
    ]
