"""Caps on what the test's own process may use."""

import contextlib
import resource
from pathlib import Path


def status(field):
    """A figure of /proc/self/status. Sizes are in KiB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


@contextlib.contextmanager
def _capped(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def files_limited_to(size):
    return _capped(resource.RLIMIT_FSIZE, size)


def memory_to_spare(mebibytes):
    return _capped(resource.RLIMIT_AS, (status("VmSize") << 10) + (mebibytes << 20))
