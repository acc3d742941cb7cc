"""Finding, listing and removing checkpoints."""

from __future__ import annotations

import contextlib
import os
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from flowstone import _engine, _messages

__all__ = [
    "checkpoint_exists",
    "checkpoints_iterator",
    "generate_checkpoint_state_proto",
    "get_checkpoint_mtimes",
    "get_checkpoint_state",
    "latest_checkpoint",
    "remove_checkpoint",
    "update_checkpoint_state",
]

Path: TypeAlias = "str | bytes | os.PathLike[str]"

STATE_FILE = "checkpoint"


def _state(latest: str, paths: list[str], timestamps: list[float], last_preserved: float) -> Any:
    fields = {
        "model_checkpoint_path": latest,
        "all_model_checkpoint_paths": paths,
        "all_model_checkpoint_timestamps": timestamps,
        "last_preserved_timestamp": last_preserved,
    }
    try:
        "".join([latest, *paths]).encode()
    except UnicodeEncodeError:  # a message cannot hold a path that is not UTF-8
        return types.SimpleNamespace(**fields)
    return _messages.CheckpointState(**fields)


def get_checkpoint_state(checkpoint_dir: Path, latest_filename: Path | None = None) -> Any:
    """The folder's CheckpointState, with relative paths joined to the folder, or None."""
    name = os.fsencode(latest_filename or STATE_FILE)
    state = _engine.read_checkpoint_state(os.fsencode(checkpoint_dir), name)
    if state is None:
        return None
    return _state(os.fsdecode(state[0]), [*map(os.fsdecode, state[1])], state[2], state[3])


def latest_checkpoint(checkpoint_dir: Path, latest_filename: Path | None = None) -> str | None:
    """The prefix of the folder's newest checkpoint, even if the folder has moved, or None."""
    name = os.fsencode(latest_filename or STATE_FILE)
    prefix = _engine.latest_checkpoint(os.fsencode(checkpoint_dir), name)
    return None if prefix is None else os.fsdecode(prefix)


def generate_checkpoint_state_proto(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """A CheckpointState whose relative paths start at `save_dir`."""
    paths = [*map(os.fsdecode, all_model_checkpoint_paths or ())]
    if paths[-1:] != [os.fsdecode(model_checkpoint_path)]:
        paths.append(os.fsdecode(model_checkpoint_path))
    if not os.path.isabs(save_dir):
        start = os.fsdecode(save_dir) or os.curdir
        paths = [path if os.path.isabs(path) else os.path.relpath(path, start) for path in paths]
    timestamps = list(all_model_checkpoint_timestamps or ())
    if timestamps and len(timestamps) != len(paths):
        raise ValueError(f"There are {len(timestamps)} timestamps for {len(paths)} checkpoints.")
    return _state(paths[-1], paths, timestamps, last_preserved_timestamp or 0.0)


def state_file_beside(prefix: Path, directory: Path, latest_filename: Path | None) -> str:
    file = os.path.join(os.fsdecode(directory), os.fsdecode(latest_filename or STATE_FILE))
    if file == os.fsdecode(prefix):
        raise ValueError(f"'latest_filename' collides with 'save_path': both are {file}")
    return file


def write_state(file: str, state: Any) -> None:
    _engine.write_checkpoint_state(
        os.fsencode(file),
        os.fsencode(state.model_checkpoint_path),
        [*map(os.fsencode, state.all_model_checkpoint_paths)],
        list(state.all_model_checkpoint_timestamps),
        state.last_preserved_timestamp,
    )


def update_checkpoint_state(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    latest_filename: Path | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces the folder's state file."""
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    write_state(state_file_beside(model_checkpoint_path, save_dir, latest_filename), state)


def checkpoint_exists(checkpoint_prefix: Path) -> bool:
    return bool(_engine.checkpoint_tables(os.fsencode(checkpoint_prefix)))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Path]) -> list[float]:
    """When each was written. Those that do not exist are left out."""
    found = (_engine.checkpoint_tables(os.fsencode(prefix)) for prefix in checkpoint_prefixes)
    return [os.path.getmtime(tables[0]) for tables in found if tables]


def meta_graph_path(prefix: Path, suffix: str) -> str:
    stem, shards, count = os.fsdecode(prefix).rpartition("-?????-of-")
    return f"{stem if shards and count.isdigit() else os.fsdecode(prefix)}.{suffix}"


def remove_checkpoint(
    checkpoint_prefix: Path, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Deletes a checkpoint of either format, and its MetaGraph."""
    _engine.remove_checkpoint(os.fsencode(checkpoint_prefix))
    with contextlib.suppress(FileNotFoundError):
        os.remove(meta_graph_path(checkpoint_prefix, meta_graph_suffix))


def checkpoints_iterator(
    checkpoint_dir: Path,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yields the latest checkpoint whenever there is a new one.

    It ends when none has come for `timeout` seconds, unless `timeout_fn` then returns False.
    """
    last = None
    waiting_since = time.monotonic()
    while True:
        latest = latest_checkpoint(checkpoint_dir)
        now = time.monotonic()
        if latest is not None and latest != last:
            yield (last := latest)
            time.sleep(max(0, now + min_interval_secs - time.monotonic()))
            waiting_since = time.monotonic()
        elif timeout is None or now - waiting_since < timeout:
            time.sleep(0.25)
        elif timeout_fn is None or timeout_fn():
            return
        else:
            waiting_since = now
