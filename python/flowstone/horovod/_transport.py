"""The engine's transport on mpi4py. src/ops/collectives/transport.h says what each call does."""

import hashlib
import itertools
import os
import struct
import time
from typing import Any

from flowstone import errors

_MOST_BYTES = 1 << 30  # in one call, because MPI counts in 32 bits
_NOTE = struct.Struct("<16sq")  # a description's hash, and a number
_FINISHED = "has finished"
_SPIN_SECONDS = 0.02
_HEAR_SECONDS = 0.05


def _starts(counts: list[int]) -> list[int]:
    return [0, *itertools.accumulate(counts[:-1])]


def _disagreement(descriptions: list[str]) -> errors.OpError:
    """A description has a line for the collective, and then one for each of its tensors."""
    if _FINISHED in descriptions:
        waiting = next(r for r, text in enumerate(descriptions) if text != _FINISHED)
        collective = descriptions[waiting].partition("\n")[0]
        message = (
            f"rank {descriptions.index(_FINISHED)} has finished, but rank {waiting} runs "
            f"{collective}. Every rank must take the same number of steps"
        )
        return errors.UnknownError(None, None, message)
    other = next(r for r, text in enumerate(descriptions) if text != descriptions[0])
    (ours, *our_tensors), (theirs, *their_tensors) = (
        descriptions[r].split("\n") for r in (0, other)
    )
    pairs = itertools.zip_longest(our_tensors, their_tensors, fillvalue="no further tensor")
    if pair := next((pair for pair in pairs if pair[0] != pair[1]), None):
        ours, theirs = f"{ours} with {pair[0]}", f"{theirs} with {pair[1]}"
    message = f"the ranks disagree: rank 0 runs {ours}, but rank {other} runs {theirs}"
    return errors.FailedPreconditionError(None, None, message)


class Transport:
    def __init__(self, mpi: Any, comm: Any) -> None:
        self._mpi = mpi
        self._comm = comm
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self._notes = bytearray(_NOTE.size * self.size)
        self._description = ""
        self._request: Any = None
        self._announced_at = 0.0
        self.is_abandoned = False  # set by the engine

    @property
    def was_interrupted(self) -> bool:
        """Whether a timeout, a signal or an error has left the others alone in a collective."""
        return self._request is not None or self.is_abandoned

    def announce(self, description: str, number: int) -> None:
        if self.was_interrupted:
            collective = self._description.partition("\n")[0]
            message = f"{collective} was interrupted, so the ranks are out of step for good"
            raise errors.FailedPreconditionError(None, None, message)
        digest = hashlib.blake2b(description.encode(), digest_size=16).digest()
        _NOTE.pack_into(self._notes, _NOTE.size * self.rank, digest, number)
        self._description = description
        self._announced_at = time.monotonic()
        self._request = self._comm.Iallgather(self._mpi.IN_PLACE, self._notes)

    def hear(self) -> list[int] | None:
        # MPI's own wait would keep a core from the rank that it waits for, and ignore signals.
        until = time.monotonic() + _HEAR_SECONDS
        while not self._request.Test():
            now = time.monotonic()
            if now > until:
                return None
            if now < self._announced_at + _SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min((now - self._announced_at) / 500, 0.002))
        self._request = None
        digests, numbers = zip(*_NOTE.iter_unpack(self._notes), strict=True)
        if len(set(digests)) > 1:
            raise _disagreement(self._comm.allgather(self._description))
        return list(numbers)

    def scatter(self, parts: memoryview, counts: list[int], received: memoryview) -> None:
        own = counts[self.rank]
        sent, expected = list(counts), [own] * self.size
        sent[self.rank] = expected[self.rank] = 0
        self._comm.Alltoallv(
            [parts, sent, _starts(counts), self._mpi.BYTE],
            [received, expected, _starts([own] * self.size), self._mpi.BYTE],
        )

    def gather(self, parts: memoryview, counts: list[int]) -> None:
        starts = _starts(counts)
        if len(parts) <= _MOST_BYTES:
            self._comm.Allgatherv(self._mpi.IN_PLACE, [parts, counts, starts, self._mpi.BYTE])
            return
        for root, (start, count) in enumerate(zip(starts, counts, strict=True)):
            self.broadcast(parts[start : start + count], root)

    def broadcast(self, data: memoryview, root: int) -> None:
        for start in range(0, len(data), _MOST_BYTES):
            self._comm.Bcast([data[start : start + _MOST_BYTES], self._mpi.BYTE], root)

    def finish(self) -> None:
        """Answers each collective of the others with an error, until they have finished too."""
        while True:
            self.announce(_FINISHED, 0)
            try:
                while self.hear() is None:
                    pass
            except errors.UnknownError:
                continue
            return


class Closed:
    """Takes the place of a transport that has been shut down."""

    def __init__(self, transport: Transport) -> None:
        self.rank, self.size = transport.rank, transport.size

    def announce(self, description: str, number: int) -> None:
        raise errors.FailedPreconditionError(None, None, "hvd.shutdown() has been called")
