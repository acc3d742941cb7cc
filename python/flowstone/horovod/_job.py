"""This process's place among the ranks."""

import atexit
import importlib
import os
import sys
from fractions import Fraction
from typing import Any, NamedTuple

from flowstone import _engine
from flowstone.horovod import _failure
from flowstone.horovod._refusals import NO_SUBSETS
from flowstone.horovod._transport import Closed, Transport

# Slurm's comes last: under mpiexec it counts the launcher's own daemons.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


class _Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    cross_rank: int = 0
    cross_size: int = 1
    is_homogeneous: bool = True


_place: _Place | None = None
_transport: Transport | None = None  # until the others have been told that this rank has finished
_mpi: Any = None  # once there have been several ranks


def _launched_ranks() -> int | None:
    """None if a launcher does not say how many it started."""
    for variable in _SIZE_VARIABLES:
        if os.environ.get(variable, "").isdecimal():
            return int(os.environ[variable])
    return None if "PMIX_RANK" in os.environ or "PMI_RANK" in os.environ else 1


def _start_mpi(launched: int | None) -> Any:
    try:
        mpi = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            f"A job of several ranks needs mpi4py and an MPI library ({error}). "
            "Install Open MPI or MPICH, and: pip install 'flowstone[mpi]'"
        ) from error
    if not mpi.Is_initialized():
        mpi.Init_thread()
        atexit.register(mpi.Finalize)
    if mpi.COMM_WORLD.Get_size() == 1 and launched not in (1, None):
        raise RuntimeError(
            f"The launcher started {launched} ranks, but MPI finds this one alone: mpi4py uses "
            f"{mpi.get_vendor()[0]}, which is not the launcher's MPI. Start the job with that "
            "MPI's mpiexec, or give srun the --mpi option that it needs."
        )
    if mpi.Query_thread() < mpi.THREAD_SERIALIZED:
        raise RuntimeError("MPI must be started with the thread level 'serialized' or 'multiple'.")
    return mpi


def share_of_cores(own: set[int], of_local_ranks: list[set[int]], quota: int) -> int:
    """Each core is divided among the ranks that may run on it, and a CPU quota among all."""
    share = int(sum(Fraction(1, sum(core in cores for cores in of_local_ranks)) for core in own))
    return max(1, min(share, quota // len(of_local_ranks)) if quota else share)


def _join(mpi: Any, comm: Any) -> _Place:
    global _transport, _mpi
    if _mpi is None:
        _mpi = mpi
        _failure.end_job_on_failure(mpi)
        atexit.register(_finish_at_exit, os.getpid())
    comm = comm.Dup()  # apart from the program's own messages
    local = comm.Split_type(mpi.COMM_TYPE_SHARED, key=comm.rank)
    cross = comm.Split(local.rank, key=comm.rank)
    cores = os.sched_getaffinity(0)
    _engine.set_core_share(share_of_cores(cores, local.allgather(cores), _engine.cpu_quota()))
    is_even = len(set(comm.allgather(local.size))) == 1
    place = _Place(comm.rank, comm.size, local.rank, local.size, cross.rank, cross.size, is_even)
    local.Free()
    cross.Free()
    _transport = Transport(mpi, comm)
    _engine.set_transport(_transport)
    return place


def _finish() -> None:
    global _transport
    transport, _transport = _transport, None
    if transport is None or _mpi.Is_finalized():
        return
    _engine.set_transport(Closed(transport))
    if transport.was_interrupted:
        _failure.abort(_mpi, 1, "left a collective unfinished")
    transport.finish()


def _finish_at_exit(process: int) -> None:
    if os.getpid() == process:
        _finish()


def init(comm: Any = None, process_sets: Any = None) -> None:
    """Joins the launcher's job, or the mpi4py communicator `comm`. Without either, is one rank."""
    global _place
    if process_sets or (comm and isinstance(comm, (list, tuple))):
        raise NotImplementedError(f"A subset of the ranks is refused: {NO_SUBSETS}.")
    if _place is not None:
        return
    _finish()
    launched = _launched_ranks()
    if launched == 1 and not comm:
        _place = _Place()
        return
    mpi = _start_mpi(launched)
    comm = comm or mpi.COMM_WORLD
    if not isinstance(comm, mpi.Intracomm):
        raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    _place = _join(mpi, comm) if mpi.COMM_WORLD.Get_size() > 1 else _Place()


def shutdown() -> None:
    """Leaves the job, once the other ranks do. The end of the program does the same."""
    global _place
    _place = None
    if sys.exc_info()[1] is None:
        _finish()
    elif _transport is not None:
        # In a `finally`, waiting for the others would keep the exception from being shown.
        _engine.set_transport(Closed(_transport))


def is_initialized() -> bool:
    return _place is not None


def place() -> _Place:
    if _place is None:
        raise ValueError("Horovod has not been initialized: call hvd.init() first.")
    return _place


def rank() -> int:
    return place().rank


def size() -> int:
    return place().size


def local_rank() -> int:
    """Among the ranks on this machine."""
    return place().local_rank


def local_size() -> int:
    return place().local_size


def cross_rank() -> int:
    """Among the ranks that have this one's local rank, of which a machine has one at most."""
    return place().cross_rank


def cross_size() -> int:
    return place().cross_size


def is_homogeneous() -> bool:
    """Whether all machines have the same number of ranks."""
    return place().is_homogeneous


def mpi_threads_supported() -> bool:
    """Whether the program may use mpi4py while another thread runs a collective."""
    return size() == 1 or bool(_mpi.Query_thread() == _mpi.THREAD_MULTIPLE)
