"""Ends the whole job when this rank fails. MPI would have it wait for the others instead."""

import builtins
import contextlib
import os
import sys
import threading
import time
from typing import Any, NoReturn

_FORWARDING_SECONDS = 0.1  # for the launcher to pass on what was printed


def abort(mpi: Any, status: int, reason: str) -> None:
    if mpi.Is_finalized():
        return
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(f"flowstone: rank {mpi.COMM_WORLD.Get_rank()} {reason}; ending the job\n")
        sys.stderr.flush()
    time.sleep(_FORWARDING_SECONDS)
    mpi.COMM_WORLD.Abort(status)


def end_job_on_failure(mpi: Any) -> None:
    process = os.getpid()
    show = sys.excepthook

    def show_and_abort(kind: Any, error: BaseException, frames: Any) -> None:
        try:
            show(kind, error, frames)
        finally:
            if os.getpid() == process:
                abort(mpi, 1, f"raised {kind.__name__}")

    # Exit handlers are not told the status. But when nothing has caught a SystemExit, the
    # interpreter itself asks for its code, with no frame below.
    class Exit(SystemExit):
        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            if name == "code" and sys._getframe().f_back is None and os.getpid() == process:
                if not isinstance(value, (int, type(None))):
                    print(value, file=sys.stderr)
                    abort(mpi, 1, "exited with status 1")
                elif value and value % 256:
                    abort(mpi, value % 256, f"exited with status {value}")
            return value

    def leave(code: Any = None) -> NoReturn:
        is_main = threading.current_thread() is threading.main_thread()
        raise Exit(code) if is_main else SystemExit(code)

    sys.excepthook = show_and_abort
    sys.exit = leave
    vars(builtins).update(exit=leave, quit=leave)
