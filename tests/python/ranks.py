"""Starts the ranks of an MPI job on this machine, with the `mpiexec` on the PATH."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

# Variables, not options, because each MPI ignores the other's.
LOCAL_JOB = {
    # Containers run as root, have few cores and may not let processes read each other's memory.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    # Otherwise a failed job lingers for two seconds, and starting one needs an ssh client.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_plm_rsh_agent": "false",
    # Shared memory and loopback only.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,posix",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


def family(pid):
    """A process and its descendants. Launchers give each rank a process group of its own."""
    members = [pid]
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                members += family(int(child))
    return members


def mpiexec(count, *command, cwd=None, env=None, timeout=60):
    """Runs `command` as `count` ranks. Raises TimeoutError, with their output, if they hang."""
    arguments = ["mpiexec", "-n", str(count), *map(str, command)]
    with subprocess.Popen(
        arguments,
        cwd=cwd,
        env={**os.environ, **LOCAL_JOB, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            stdout, stderr = job.communicate(timeout=timeout)
        except BaseException as error:
            for pid in reversed(family(job.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                output = (error.stdout or b"") + (error.stderr or b"")
                raise TimeoutError(f"{error}\n{output.decode(errors='replace')}") from None
            raise
    return subprocess.CompletedProcess(arguments, job.returncode, stdout, stderr)


def run_file(count, script, *arguments, **options):
    """`mpiexec -n count flowstone run script arguments`, with the options of `mpiexec` above."""
    return mpiexec(count, sys.executable, "-m", "flowstone", "run", script, *arguments, **options)


def run_ranks(count, folder, source, *arguments, **options):
    """Runs `source` in `folder`. The ranks' output is interleaved, so results belong in files."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    return run_file(count, script, *arguments, cwd=folder, **options)
