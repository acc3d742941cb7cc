"""Training on several processes and machines, with the API of `horovod.tensorflow`, on MPI."""

from flowstone._refusals import EAGER, refused
from flowstone.horovod._collectives import (
    Adasum,
    Average,
    Max,
    Min,
    Product,
    Sum,
    allgather,
    allgather_object,
    allreduce,
    broadcast,
    broadcast_global_variables,
    broadcast_object,
    broadcast_variables,
    grouped_allreduce,
)
from flowstone.horovod._compression import Compression
from flowstone.horovod._job import (
    cross_rank,
    cross_size,
    init,
    is_homogeneous,
    is_initialized,
    local_rank,
    local_size,
    mpi_threads_supported,
    rank,
    shutdown,
    size,
)
from flowstone.horovod._refusals import NO_SUBSETS, global_process_set
from flowstone.horovod._training import BroadcastGlobalVariablesHook, DistributedOptimizer

__all__ = [
    "Adasum",
    "Average",
    "BroadcastGlobalVariablesHook",
    "Compression",
    "DistributedGradientTape",
    "DistributedOptimizer",
    "Max",
    "Min",
    "ProcessSet",
    "Product",
    "Sum",
    "add_process_set",
    "allgather",
    "allgather_object",
    "allreduce",
    "alltoall",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_object",
    "broadcast_variables",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "elastic",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "grouped_allreduce",
    "init",
    "is_homogeneous",
    "is_initialized",
    "join",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rank",
    "reducescatter",
    "remove_process_set",
    "rocm_built",
    "shutdown",
    "size",
]


def mpi_built() -> bool:
    return True


def gloo_built() -> bool:
    return False


mpi_enabled = mpi_built
gloo_enabled = nccl_built = ddl_built = ccl_built = cuda_built = rocm_built = gloo_built

_BASIC = "flowstone's collectives are allreduce, allgather and broadcast"
DistributedGradientTape = refused("hvd.DistributedGradientTape", EAGER)
ProcessSet = refused("hvd.ProcessSet", NO_SUBSETS)
add_process_set = refused("hvd.add_process_set", NO_SUBSETS)
remove_process_set = refused("hvd.remove_process_set", NO_SUBSETS)
elastic = refused("hvd.elastic", "a job's ranks are fixed. Restart it from its last checkpoint")
join = refused("hvd.join", "every rank must take the same number of steps")
alltoall = refused("hvd.alltoall", _BASIC)
reducescatter = refused("hvd.reducescatter", _BASIC)
