"""Describing clusters, and serving the one that is this process alone."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import flowstone as tf
from flowstone import _messages
from flowstone._framework.session import local_servers

__all__ = ["ClusterSpec", "Server", "replica_device_setter"]

_STATE_OPS = (
    "Variable",
    "VariableV2",
    "VarHandleOp",
    *(f"MutableHashTable{kind}" for kind in ("", "V2", "OfTensors", "OfTensorsV2")),
)


class ClusterSpec:
    """The addresses of each job's tasks, from a dict of lists or dicts, or from a `ClusterDef`."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif isinstance(cluster, _messages.ClusterDef):
            cluster = {job.name: job.tasks for job in cluster.job}
        elif not isinstance(cluster, dict):
            raise TypeError(f"A cluster is a dict of jobs or a ClusterDef, not {cluster!r}.")
        self._jobs: dict[str, dict[int, str]] = {}
        for job, tasks in cluster.items():
            if not isinstance(tasks, Mapping | list | tuple):
                raise TypeError(f"The tasks of '{job}' must be a list or a dict, not {tasks!r}.")
            self._jobs[job] = dict(tasks if isinstance(tasks, Mapping) else enumerate(tasks))

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({self.as_dict()})"

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        """Tasks are a list, or a dict where their numbers have gaps."""
        return {
            job: dict(tasks) if None in self.job_tasks(job) else self.job_tasks(job)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        jobs = [{"name": job, "tasks": tasks} for job, tasks in sorted(self._jobs.items())]
        return _messages.ClusterDef(job=jobs)

    def num_tasks(self, job_name: str) -> int:
        return len(self.task_indices(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        if job_name not in self._jobs:
            raise ValueError(f"No such job in cluster: {job_name!r}")
        return sorted(self._jobs[job_name])

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self.task_indices(job_name):
            raise ValueError(f"No task with index {task_index!r} in job {job_name!r}")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        count = max(self.task_indices(job_name), default=-1) + 1
        return [self._jobs[job_name].get(index) for index in range(count)]


def _variables_of(graph: Any) -> list[Any]:
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    return [variable for key in keys for variable in graph.get_collection(key)]


class Server:
    """The only task of a cluster. It opens no socket: sessions on its `target` run right here.

    Variables outlive a session: closing one leaves their values, by name, for the next.
    """

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        cluster = ClusterSpec(server_or_cluster_def)
        tasks = [(job, index) for job in cluster.jobs for index in cluster.task_indices(job)]
        if not tasks:
            raise ValueError("The cluster has no task.")
        if len(tasks) > 1 or tasks[0][0] == "ps" or tasks[0][1] != 0:
            raise NotImplementedError(
                "flowstone runs in one process, without parameter servers or other workers. "
                f"It serves only a cluster of one task, not {cluster.as_dict()}."
            )
        self._job = job_name or tasks[0][0]
        self._config = config
        self._values: dict[str, Any] = {}
        self._sessions: weakref.WeakSet[Any] = weakref.WeakSet()
        self.target = f"grpc://{cluster.task_address(self._job, task_index or 0)}"
        if self.target.endswith(":0"):  # any port, so each such server is another
            self.target += f"/{len(local_servers)}"
        local_servers[self.target] = self

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> Server:
        return Server({"local": ["localhost:0"]}, config=config, start=start)

    def start(self) -> None:
        """Does nothing, because there is nothing to listen on."""

    def join(self) -> NoReturn:
        raise NotImplementedError(
            "No other process can reach a flowstone server, so none is awaited."
        )

    def _attach(self, sess: Any) -> None:
        variables = _variables_of(sess.graph)
        held = {v.name for other in self._sessions for v in _variables_of(other.graph)}
        if shared := sorted(held & {variable.name for variable in variables}):
            message = f"Two open sessions cannot share the variables {shared}: close the first."
            raise tf.errors.UnimplementedError(None, None, message)
        for variable in variables:
            if variable.name in self._values:
                dtype, shape, value = self._values[variable.name]
                if dtype == variable.dtype and variable.shape.is_compatible_with(shape):
                    variable.load(value, sess)
        self._sessions.add(sess)

    def _detach(self, sess: Any) -> None:
        self._sessions.discard(sess)
        for variable in _variables_of(sess.graph):
            try:
                self._values[variable.name] = (variable.dtype, variable.shape, sess.run(variable))
            except (tf.errors.FailedPreconditionError, tf.errors.InvalidArgumentError):
                continue  # it has no value, or no device


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Callable[[Any], int] | None = None,
) -> Callable[[Any], str] | None:
    """A device function that deals variables out to parameter servers; None if there are none."""
    server = tf.DeviceSpec.from_string(ps_device or "")
    if cluster is not None:
        ps_tasks = len(ClusterSpec(cluster).as_dict().get(server.job, ()))
    if not ps_tasks:
        return None
    turns = itertools.cycle(range(ps_tasks))
    strategy = ps_strategy or (lambda op: next(turns))

    def choose(op: Any) -> str:
        if op.device and not merge_devices:
            return str(op.device)
        if not ps_device or op.type not in (_STATE_OPS if ps_ops is None else ps_ops):
            return _within(worker_device or "", op.device)
        if server.job and tf.DeviceSpec.from_string(op.device).job in (None, server.job):
            return _within(server.replace(task=strategy(op)).to_string(), op.device)
        return _within(ps_device, op.device)

    return choose


def _within(outer: str, inner: str) -> str:
    spec = tf.DeviceSpec.from_string
    return str(spec(outer).make_merged_spec(spec(inner)).to_string())
