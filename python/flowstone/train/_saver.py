"""`tf.train.Saver`."""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
import time
from collections.abc import Iterable
from typing import Any

import flowstone as tf
from flowstone import _messages, errors
from flowstone._meta_graph.files import sync_folder
from flowstone.train import _checkpoint_files as files
from flowstone.train import _saver_graph as nodes
from flowstone.train._checkpoint_files import Path
from flowstone.train._saveables import saveables_of

__all__ = ["Saver", "SaverDef"]  # noqa: F822

_NODE_FIELDS = ("filename_tensor_name", "save_tensor_name", "restore_op_name")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return _messages.message_class(name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def _remove_unmerged_shards(prefix: str) -> None:
    import glob
    import shutil

    for folder in glob.glob(f"{glob.escape(prefix)}_temp_{'[0-9a-f]' * 32}"):
        shutil.rmtree(folder, ignore_errors=True)


class Saver:
    """Saves variables to checkpoints and restores them.

    `var_list` is a list, or a dict from names in the checkpoint; the default is every global
    variable. A save leaves the old or the new checkpoint whole however it ends, and a restore that
    fails changes no variable.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = nodes.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if defer_build and var_list:
            raise ValueError("With a var_list, the build cannot be deferred.")
        if builder is not None:
            raise NotImplementedError("flowstone's Saver takes no builder.")
        if write_version not in (nodes.V1, nodes.V2):
            raise ValueError(f"write_version must be SaverDef.V1 or V2, not {write_version!r}.")
        self.saver_def = saver_def
        self._var_list = var_list
        self._reshape = reshape
        self._sharded = sharded
        self._max_to_keep = max_to_keep
        self._keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self._name = name
        self._allow_empty = allow_empty
        self._write_version = write_version
        self._pad_step_number = pad_step_number
        self._save_relative_paths = save_relative_paths
        self._filename = filename
        self._is_built = False
        self._last_checkpoints: list[tuple[str, float]] = []
        self._saving = threading.RLock()
        if not defer_build:
            self.build()

    def build(self) -> None:
        """Adds the nodes, for a Saver made with `defer_build`."""
        if self._is_built:
            return
        if self.saver_def is None:
            self.saver_def = self._add_nodes()
        if self.saver_def is not None:
            if not isinstance(self.saver_def, _messages.SaverDef):
                raise ValueError(f"saver_def must be a SaverDef, not {self.saver_def!r}.")
            if not self.saver_def.save_tensor_name or not self.saver_def.restore_op_name:
                raise ValueError("saver_def must have a save_tensor_name and a restore_op_name.")
            self._next_kept_time = time.time() + self.saver_def.keep_checkpoint_every_n_hours * 3600
        self._is_built = True

    def _add_nodes(self) -> Any:
        if self._var_list is None:
            objects = tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
            self._var_list = tf.global_variables() + objects
        saveables = saveables_of(self._var_list)
        if not saveables:
            if self._allow_empty:
                return None
            raise ValueError("No variables to save")
        tensors = [spec.tensor for saveable in saveables for spec in saveable.specs]
        with tf.name_scope(self._name, "save", tensors):
            filename = nodes.add_filename(self._filename or "model")
            if self._sharded:
                shards = nodes.by_device(saveables)
                save = nodes.add_sharded_save(filename, shards, self._write_version)
                restore = nodes.add_sharded_restore(filename, shards, self._reshape)
            else:
                save = nodes.add_save(filename, saveables, self._write_version)
                restore = nodes.add_restore(filename, saveables, self._reshape)
        return _messages.SaverDef(
            filename_tensor_name=filename.name,
            save_tensor_name=save.name,
            restore_op_name=restore.name,
            max_to_keep=self._max_to_keep,
            sharded=self._sharded,
            keep_checkpoint_every_n_hours=self._keep_checkpoint_every_n_hours,
            version=self._write_version,
        )

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The SaverDef with names relative to `export_scope`; None if the nodes are outside it."""
        if not export_scope:
            return self.saver_def
        scope = export_scope.rstrip("/") + "/"
        message = _messages.SaverDef.FromString(self.saver_def.SerializeToString())
        for field in _NODE_FIELDS:
            if not getattr(message, field).startswith(scope):
                return None
            setattr(message, field, getattr(message, field).removeprefix(scope))
        return message

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        """A Saver of nodes that were imported under `import_scope`."""
        message = _messages.SaverDef.FromString(saver_def.SerializeToString())
        for field in _NODE_FIELDS if import_scope else ():
            setattr(message, field, f"{str(import_scope).rstrip('/')}/{getattr(message, field)}")
        return Saver(saver_def=message)

    @property
    def last_checkpoints(self) -> list[str]:
        """Those that this Saver will prune, oldest first."""
        return [prefix for prefix, _ in self._last_checkpoints]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        self._last_checkpoints = [(prefix, float("inf")) for prefix in last_checkpoints]

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Iterable[tuple[str, float]]
    ) -> None:
        self._last_checkpoints = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """Takes over those of an earlier process's checkpoints that still exist."""
        self._last_checkpoints = [
            (prefix, written)
            for prefix in checkpoint_paths
            for written in files.get_checkpoint_mtimes([prefix])
        ]

    def save(
        self,
        sess: Any,
        save_path: Path,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Writes a checkpoint and returns its prefix, which ends in `global_step` if given."""
        if not self._is_built:
            raise RuntimeError("`build()` should be called before save if defer_build==True")
        if latest_filename and os.path.dirname(latest_filename):
            raise ValueError("'latest_filename' must not contain path components")
        if not isinstance(sess, tf.Session):
            raise TypeError(f"'sess' must be a Session; {sess}")
        # Otherwise a thread's earlier save could finish last, and be recorded as the latest.
        with self._saving:
            prefix = os.fsdecode(save_path)
            if global_step is not None:
                is_node = isinstance(global_step, tf.Variable | tf.Tensor | str)
                step = int(sess.run(global_step) if is_node else global_step)
                prefix += f"-{step:08}" if self._pad_step_number else f"-{step}"
            folder = os.path.dirname(prefix)
            state_file = files.state_file_beside(prefix, folder, latest_filename)
            if self.saver_def is not None:
                prefix = self._write_variables(sess, prefix)
            if write_meta_graph:
                with sess.graph.as_default():
                    self.export_meta_graph(
                        files.meta_graph_path(prefix, meta_graph_suffix),
                        strip_default_attrs=strip_default_attrs,
                        save_debug_info=save_debug_info,
                    )
            if self.saver_def is None:
                return None
            if write_state:
                self._record(prefix, state_file, meta_graph_suffix)
            return prefix

    def _write_variables(self, sess: Any, prefix: str) -> str:
        folder = os.path.dirname(prefix)
        if folder and not os.path.isdir(folder):
            try:
                os.mkdir(folder)
                sync_folder(folder)
            except FileNotFoundError:
                message = f"Parent directory of {prefix} doesn't exist, can't save."
                raise ValueError(message) from None
            except OSError:
                pass  # the save names the cause
        feeds = {self.saver_def.filename_tensor_name: os.fsencode(prefix)}
        try:
            written = sess.run(self.saver_def.save_tensor_name, feeds)
        except BaseException:
            _remove_unmerged_shards(prefix)
            raise
        return os.fsdecode(written)

    def _record(self, prefix: str, state_file: str, meta_graph_suffix: str) -> None:
        """Names the new checkpoint in the state file, and only then deletes the oldest."""
        kept, expired = self._last_checkpoints, []
        if self.saver_def.max_to_keep > 0:
            real_path = os.path.realpath(prefix)
            kept = [each for each in kept if os.path.realpath(each[0]) != real_path]
            kept.append((prefix, time.time()))
            if len(kept) > self.saver_def.max_to_keep:
                expired.append(kept.pop(0))
        folder, paths = os.path.dirname(prefix), [path for path, _ in kept]
        latest = prefix
        if self._save_relative_paths:
            folder = os.path.relpath(folder or os.curdir)
            latest, *paths = map(os.path.relpath, [prefix, *paths])
        files.write_state(state_file, files.generate_checkpoint_state_proto(folder, latest, paths))
        self._last_checkpoints = kept
        for path, written in expired:
            if written > self._next_kept_time:
                self._next_kept_time += self.saver_def.keep_checkpoint_every_n_hours * 3600
                continue
            # The save has succeeded, and training goes on even if an old file cannot be deleted.
            with contextlib.suppress(errors.OpError, OSError):
                files.remove_checkpoint(path, meta_graph_suffix=meta_graph_suffix)

    def restore(self, sess: Any, save_path: Path | None) -> None:
        """Sets the variables from the checkpoint with this prefix."""
        if not self._is_built:
            raise RuntimeError("`build()` should be called before restore if defer_build==True")
        if self.saver_def is None:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not files.checkpoint_exists(prefix):
            if not os.path.isdir(os.path.dirname(prefix) or os.curdir):
                raise errors.NotFoundError(None, None, f"The folder of {prefix} does not exist.")
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        feeds = {self.saver_def.filename_tensor_name: os.fsencode(prefix)}
        try:
            sess.run(self.saver_def.restore_op_name, feeds)
        except (errors.NotFoundError, errors.InvalidArgumentError) as error:
            message = f"Cannot restore {prefix}, and no variable has changed: {error.message}"
            raise type(error)(None, error.op, message) from None

    def export_meta_graph(
        self,
        filename: Path | None = None,
        collection_list: Iterable[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """The default graph with this Saver, as a MetaGraphDef. Also written to `filename`."""
        return importlib.import_module("flowstone._meta_graph").export_meta_graph(
            filename=filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
            save_debug_info=save_debug_info,
        )
